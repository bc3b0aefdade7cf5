"""The one comparison, as the audit and import use it. tests/conformance has it as the plan does."""

import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import (
    Instance,
    Node,
    Observed,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import result
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import live, process
from facts import audit_of
from support import PROJECT, found, inventory

API = "kube-apiserver"
OWN = [f"--{flag}={value}" for flag, value in process.KUBEADMS_OWN[API].items() if value]


class Cluster:
    """As much of a client as import needs."""

    server = ca = ""

    def __init__(self, flags):
        self.flags = flags

    def list(self, path, **query):
        address = {"type": "InternalIP", "address": "192.0.2.1"}
        spec = {"nodeName": "cp1", "containers": [{"command": [API, *self.flags]}]}
        return {
            ("configmaps", "metadata.name=kubeadm-config"): [{"data": {"ClusterConfiguration": "kind: ClusterConfiguration"}}],
            ("pods", None): [{"metadata": {"labels": {"component": API}}, "spec": spec}],
            ("nodes", None): [{"metadata": {"name": "cp1"}, "status": {"addresses": [address]}}],
        }.get((path.rpartition("/")[2], query.get("fieldSelector")), [])  # fmt: skip


@pytest.mark.parametrize(
    "added", ["--authorization-mode=AlwaysAllow", "--allow-privileged=false", "--v=2"]
)
def test_import_sees_a_flag_that_was_added_by_hand_also_one_that_kubeadm_writes(added):
    assert live.read(Cluster(OWN))[1].findings == []
    (finding,) = live.read(Cluster([*OWN, added]))[1].findings
    assert (finding.code, added.partition("=")[0] in finding.message) == ("hand-edit", True)


def audited(instance, maps=None, on_host=None, **variables):
    observed = Observed("server", [Node("cp1")], [instance], config_maps=maps or {})
    hosts = inventory({"cp1": {}}, **variables).nodes
    seen = audit_of(
        hosts[0], facts={"processes": {"kubelet": Instance("", "kubelet")} | (on_host or {})}
    )
    findings = result.judge(observed, hosts, seen=[seen]).findings
    return found(findings, "error", "warning")


def test_the_audit_judges_kube_proxy_by_what_it_reports():
    (shown,) = json.loads(
        (PROJECT / "tests/cases/configz/kube-proxy-1.32.json").read_text()
    ).values()
    proxy = Instance("cp1", "kube-proxy", settings=shown | {"FeatureGates": {}})

    def with_masquerading(on):
        wanted = {"mode": "nftables", "nftables": {"masqueradeAll": on}}
        return audited(proxy, {"kube-proxy": json.dumps(wanted)}, kube_proxy_configuration=wanted)

    assert with_masquerading(True) - with_masquerading(False) == {
        ("drift", "nftables.masqueradeAll"),
        ("restart-pending", "kube-proxy"),
    }


def test_the_audit_believes_a_process_before_its_pod_and_sees_its_age():
    def server(**more):
        return Instance(
            "cp1", API, flags={f: [v] for f, v in process.KUBEADMS_OWN[API].items() if v} | more
        )

    on_host = {API: server(v=["9"]), "kubelet": Instance("", "kubelet", newer_files=["/its/file"])}
    assert audited(server(), on_host=on_host) - audited(server()) == {
        ("drift", "v"),
        ("restart-pending", "kubelet"),
    }
