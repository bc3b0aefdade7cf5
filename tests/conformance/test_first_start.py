"""The rehearsal before kubeadm init, with the real kubeadm and control plane in place of their images."""

import contextlib
import os
from types import SimpleNamespace

import named_files
import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.membership import (
    first_start,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import pack, unpack
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import rehearsal
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.membership import create
from ansible_collections.lockstep.kubeadm.tools import pki
from facts import fresh, site_of
from support import inventory

API, MANAGER, SCHEDULER = "kube-apiserver", "kube-controller-manager", "kube-scheduler"


def steps(**variables):
    return list(create.steps(site_of(inventory({"cp1": {}}, **variables), {"cp1": fresh("cp1")})))


@pytest.fixture
def rehearse(version, programs, tmp_path, monkeypatch):
    """Gives each verdict. The kubelet and kube-proxy run only on nodes, so theirs is their file."""
    judge = rehearsal.verdict

    def verdict(machine, component, trial, binary):
        verdicts[component] = trial["config"] or judge(machine, component, trial, binary)
        return "" if trial["config"] else verdicts[component]

    def ask(host, request):
        return unpack(pack(unpack(pack(request)).serve(Machine(str(tmp_path)))))

    def perform(**variables):
        step, _init = steps(kubernetes_version=version, **variables)
        step.perform(SimpleNamespace(ask=ask))
        return verdicts

    verdicts = {}
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setattr(rehearsal, "verdict", verdict)
    monkeypatch.setattr(first_start.RehearseFirstStart, "_stored_images", lambda self, machine: {})
    monkeypatch.setattr(
        first_start,
        "binary_in",
        lambda _machine, _image, name, _snapshotter: contextlib.nullcontext(str(programs / name)),
    )
    return perform


def scheduler(plugin):
    document = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"},
        "profiles": [{"plugins": {"filter": {"enabled": [{"name": plugin}]}}}],
    }
    return {"config": {"content": document}}


def test_a_cluster_with_kubeadms_defaults_is_not_rehearsed():
    assert [type(step).__name__ for step in steps()] == ["Init"]


@pytest.mark.parametrize("version", ["1.29.4", "1.34.3"])
def test_good_settings_pass_with_no_certificate_on_the_host(rehearse):
    verdicts = rehearse(
        hardening="cis",
        encryption_keys=[{"name": "a", "secret": named_files.key(32)}],
        extra_args={SCHEDULER: scheduler("NodePorts")},
        kube_proxy_configuration={"mode": "ipvs"},
    )
    assert "mode: ipvs" in verdicts.pop("kube-proxy")
    assert "kind: KubeletConfiguration" in verdicts.pop("kubelet")
    assert [verdicts[name] for name in (API, MANAGER, SCHEDULER)] == ["", "", ""]


@pytest.mark.parametrize("version", ["1.32.3"])
def test_a_stand_in_that_does_not_fit_the_users_certificate_refuses_nothing(rehearse):
    flags = {"tls-cert-file": {"content": pki.issue("CN=own").pem}}
    assert "does not match" in rehearse(extra_args={API: flags})[API]


@pytest.mark.parametrize("version", ["1.32.3"])
def test_each_binarys_complaint_stops_the_run(rehearse, tmp_path):
    authentication = named_files.valid("authentication", (1, 32), tmp_path)
    authentication["jwt"][0]["claimMappings"]["groups"]["expression"] = "lowered(claims.roles)"
    flags = {
        API: {"authentication-config": {"content": authentication}},
        MANAGER: {"concurrent-job-syncs": 0},
        SCHEDULER: scheduler("NoSuchPlugin"),
    }
    with pytest.raises(Refusal, match="kubeadm init has not run") as refusal:
        rehearse(extra_args=flags, allow=["value-invalid"])
    said = {finding.subject: finding.message for finding in refusal.value.findings}
    assert "undeclared reference to 'lowered'" in said[API]
    assert "concurrent-job-syncs" in said[MANAGER]
    assert "NoSuchPlugin" in said[SCHEDULER]
