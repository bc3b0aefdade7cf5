"""Plans that would take a node's running state or a protection away, on files that real kubeadm has written."""

import base64
import json
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import installed
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import RECORD
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import (
    NOT_RUNNING,
    Instance,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import disruptions
from facts import site_of
from scratch_cluster import API, FLAGS, MANIFEST
from support import found, inventory

CONFIG = installed.KUBELET_CONFIG
CRI = "io.containerd.grpc.v1.cri"
DROP_IN = "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf"
KUBEADMS_UNIT = f"""[Service]
Environment="KUBELET_CONFIG_ARGS=--config={CONFIG} --kubeconfig=/etc/kubernetes/kubelet.conf"
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"""
USUAL_FLAGS = {"config": [CONFIG], "kubeconfig": ["/etc/kubernetes/kubelet.conf"]}
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}
KEY = {"name": "a", "secret": base64.b64encode(b"a" * 32).decode()}


def refused(result, code="change-refused"):
    return {subject for name, subject in found(result.findings) if name == code}


def removed(result):
    return refused(result, "protection-removed")


def test_the_kubelets_state_stays_however_the_inventory_states_it(cluster):
    running = cluster()
    flags = {
        "cpu-manager-policy": "static",
        "reserved-cpus": "0",
        "cgroup-root": "/pods",
        "container-runtime-endpoint": "unix:///run/other.sock",
    }
    assert refused(running.plan(extra_args={"kubelet": flags})) == {
        "cpuManagerPolicy",
        "cgroupRoot",
        "containerRuntimeEndpoint",
    }
    assert refused(running.plan(kubelet_configuration=STATIC)) == {"cpuManagerPolicy"}
    passed = {"kubeletExtraArgs": [{"name": "cgroup-root", "value": "/pods"}]}
    result = running.plan(join_configuration={"nodeRegistration": passed})
    assert refused(result) == {"cgroupRoot"}
    assert "remove_node" in result.findings[-1].fix


def test_a_policy_cannot_be_dropped_or_given_other_cpus_but_may_be_spelt_otherwise(cluster):
    running = cluster(kubelet_configuration=STATIC)
    assert refused(running.plan(kubelet_configuration={})) == {"cpuManagerPolicy"}
    other_cpus = running.plan(kubelet_configuration=STATIC | {"reservedSystemCPUs": "0"})
    assert refused(other_cpus) == {"reservedSystemCPUs"}
    flags = {
        "cpu-manager-policy": "static",
        "reserved-cpus": "0,1",
        "root-dir": "/var/lib/kubelet/",
    }
    as_flags = running.plan(kubelet_configuration={}, extra_args={"kubelet": flags})
    assert (as_flags.changing, refused(as_flags)) == (True, set())


def test_a_fresh_host_may_have_any_of_them(cluster):
    own = {"kubelet_configuration": STATIC, "containerd_configuration": {"root": "/other"}}
    assert not found(cluster().plan({"cp1": {}, "w1": {}, "w3": own}).findings)


def test_etcds_log_cannot_move(cluster):
    assert refused(cluster().plan(extra_args={"etcd": {"wal-dir": "/fast"}})) == {"wal-dir"}


def test_containerds_state_stays(cluster):
    running = cluster()
    running.facts["w1"].containerd["joined"] = True
    settings = {"root": "/other", "plugins": {CRI: {"containerd": {"snapshotter": "native"}}}}
    result = running.plan({"cp1": {}, "w1": {"containerd_configuration": settings}})
    assert refused(result) == {"root", "snapshotter"}


@pytest.mark.parametrize(
    ("files", "subject"),
    [
        ({"/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--root-dir=/data"}, "root-dir"),
        ({"/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--config-dir=/etc/k", "/etc/k/1.conf": "cgroupDriver: cgroupfs"}, "cgroupDriver"),
    ],
)  # fmt: skip
def test_an_edit_by_hand_does_not_come_along_with_another_change(cluster, files, subject):
    running = cluster()
    running.write("w1", {DROP_IN: KUBEADMS_UNIT, **files})
    running.runs("w1", "kubelet", flags=USUAL_FLAGS, touched=True)
    assert refused(running.plan()) == set()
    assert refused(running.plan(kubelet_configuration={"maxPods": 9})) == {subject}


def test_a_kubelet_that_an_edit_has_stopped_gets_the_policy_of_its_checkpoint_back(cluster):
    running = cluster(kubelet_configuration={"cpuManagerPolicy": "none"})
    running.edit("w1", CONFIG, "cpuManagerPolicy: none", "cpuManagerPolicy: static")
    running.write("w1", {"/var/lib/kubelet/cpu_manager_state": '{"policyName":"none"}'})
    running.runs("w1", "kubelet", error=NOT_RUNNING)
    result = running.plan()
    assert (result.steps, refused(result)) == (["kubelet on w1"], set())
    own = {"cp1": {}, "w1": {"kubelet_configuration": STATIC}}
    assert refused(running.plan(own)) == {"cpuManagerPolicy"}


def of_other_playbook(running, kind, restarts, **changes):
    """The findings for a playbook with one step on cp1. `site` has had kubeadm's survey made."""
    running.plan(**changes)
    model = inventory(running.hosts, **running.variables | changes)
    facts = {name: running._facts(host, (), False) for name, host in model.hosts.items()}
    site = site_of(model, facts)
    step = SimpleNamespace(kind=kind, hosts=["cp1"], restarts=restarts)
    return found(disruptions.of_restarts(site, [step], {}))


def test_an_upgrade_is_judged_by_the_inventory_and_a_restart_by_the_nodes_files(cluster):
    running = cluster(hardening="cis", encryption_keys=[KEY])
    changes = {"hardening": "none", "encryption_keys": [], "kubelet_configuration": STATIC}
    assert of_other_playbook(running, "upgrade", [API, "kubelet"], **changes) == {
        ("change-refused", "cpuManagerPolicy"),
        *(("protection-removed", name) for name in ("encryption", "audit-log", "hardening")),
    }
    assert of_other_playbook(running, "reboot", [], **changes) == set()
    running.write("cp1", {"/var/lib/kubelet/cpu_manager_state": '{"policyName":"static"}'})
    assert of_other_playbook(running, "reconfigure", [API]) == set()
    assert of_other_playbook(running, "reboot", []) == {("change-refused", "cpuManagerPolicy")}


def test_an_upgrade_does_not_take_etcd_from_the_folder_that_a_hand_has_given_it(cluster):
    running = cluster()
    running.edit("cp1", installed.PATHS["etcd"], "path: /var/lib/etcd", "path: /data/etcd")
    assert of_other_playbook(running, "upgrade", ["etcd"]) == {
        ("change-refused", "volumes.etcd-data")
    }


def test_a_kubelet_whose_edited_file_lets_anyone_in_is_not_restarted(cluster):
    running = cluster()
    loaded = yaml.safe_load(running.tree("w1").read(CONFIG))
    running.kubelets["w1"] = Instance("w1", "kubelet", settings=loaded)
    running.write("w1", {DROP_IN: KUBEADMS_UNIT})
    running.write("w1", {"/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--anonymous-auth"})
    running.runs("w1", "kubelet", flags=USUAL_FLAGS, touched=True)
    assert removed(running.plan(kubelet_configuration={"maxPods": 9})) == {"authentication"}


KUBESPRAY = {
    "/etc/systemd/system/kubelet.service": (
        "[Service]\nEnvironmentFile=-/etc/kubernetes/kubelet.env\n"
        "ExecStart=/usr/local/bin/kubelet \\\n\t\t$KUBE_LOG_LEVEL \\\n\t\t$KUBELET_ARGS\n"
    ),
    "/etc/kubernetes/kubelet.env": (
        'KUBE_LOG_LEVEL="--v=2"\nKUBELET_ARGS="--config=/etc/kubernetes/kubelet-config.yaml \\\n'
        '--kubeconfig=/etc/kubernetes/kubelet.conf \\\n "\n'
    ),
}


def test_a_node_whose_kubelet_reads_other_files_is_not_adopted(cluster):
    running = cluster(adopted=True)
    running.write("w1", {DROP_IN: KUBEADMS_UNIT})
    assert running.plan().findings == []
    running.write("cp1", KUBESPRAY)
    result = running.plan()
    assert (result.plan.steps, refused(result)) == ([], {"kubelet-config", "kubelet-flags"})
    assert {(f.host, f.file, f.line) for f in result.findings} == {
        ("cp1", "/etc/systemd/system/kubelet.service", 3)
    }


def test_a_link_to_kubeadms_file_is_that_file(cluster):
    running = cluster()
    unit = KUBEADMS_UNIT.replace(CONFIG, "/etc/kubelet.yaml")
    running.write("w1", {DROP_IN: unit, "/etc/kubelet.yaml": {"symlink": CONFIG}})
    assert running.plan().findings == []


def test_a_script_that_starts_the_kubelet_is_judged_by_the_process(cluster):
    running = cluster()
    running.write("w1", {DROP_IN: "[Service]\nExecStart=/opt/start-kubelet.sh\n"})
    running.runs("w1", "kubelet", flags=USUAL_FLAGS)
    assert refused(running.plan()) == {"kubelet-flags"}
    assert "node-ip" in running.tree("w1").read(FLAGS)
    running.runs("w1", "kubelet", flags=USUAL_FLAGS | {"node-ip": ["192.0.2.12"]})
    assert running.plan().findings == []


def test_the_control_planes_static_pods_stay_in_their_folder(cluster):
    running = cluster()
    flags = {"kubelet": {"pod-manifest-path": "/etc/pods"}}
    assert refused(running.plan({"cp1": {"extra_args": flags}, "w1": {}})) == {"staticPodPath"}
    assert refused(running.plan({"cp1": {}, "w1": {"extra_args": flags}})) == set()
    running.edit("cp1", CONFIG, "/etc/kubernetes/manifests", "/etc/pods")
    assert refused(running.plan()) == {"staticPodPath"}


def test_a_containerd_that_reads_another_file_is_refused(cluster):
    running = cluster()
    running.facts["w1"].containerd["command"] = {"next": ["-c", "/etc/own.toml"]}
    assert refused(running.plan()) == {"containerd-config"}


def admission(*plugins):
    document = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
    own = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
    }
    entries = [{"name": name, "configuration": own} for name in plugins]
    return {"admission-control-config-file": {"content": document | {"plugins": entries}}}


OIDC = {"oidc-issuer-url": "https://login.example", "oidc-client-id": "k"}
GUARDED = {
    "hardening": "cis",
    "encryption_keys": [KEY],
    "extra_args": {API: admission("PodSecurity") | OIDC},
    "registry_logins": {"r.example": {"username": "a", "password": "hush"}},
}
FORGOTTEN = {"hardening": "none", "encryption_keys": [], "extra_args": {}, "registry_logins": {}}


@pytest.mark.parametrize("early_record", [False, True])
def test_a_forgotten_file_of_variables_takes_no_protection_away(cluster, early_record):
    running = cluster(**GUARDED)
    for name in running.facts if early_record else ():
        stored = json.loads(running.tree(name).read(RECORD))
        early = {key: stored[key] for key in ("format", "joined", "mode", "settings", "ca")}
        running.write(name, {RECORD: json.dumps(early)})
    result = running.plan(**FORGOTTEN)
    assert removed(result) == {
        "encryption",
        "audit-log",
        "admission",
        "authentication",
        "hardening",
        "registry-login",
    }
    assert "hush" not in result.shown


def test_an_empty_list_in_a_file_is_no_consent_and_a_replacement_needs_none(cluster):
    running = cluster(**GUARDED)
    assert removed(running.plan(extra_args={API: admission() | OIDC})) == {"admission"}
    issuer = {"issuer": {"url": "https://other.example", "audiences": ["k"]}}
    structured = {
        "apiVersion": "apiserver.config.k8s.io/v1beta1",
        "kind": "AuthenticationConfiguration",
        "jwt": [issuer | {"claimMappings": {"username": {"claim": "sub", "prefix": ""}}}],
    }
    flags = admission("PodSecurity") | {"authentication-config": {"content": structured}}
    result = running.plan(
        extra_args={API: flags},
        encryption_keys=[{"name": "b", "secret": base64.b64encode(b"b" * 32).decode()}, KEY],
        registry_logins={"r.example": {"username": "b", "password": "new"}},
    )
    assert (result.changing, removed(result)) == (True, set())


def test_the_keys_do_not_go_while_the_api_is_down(cluster):
    result = cluster(encryption_keys=[KEY]).plan(encryption_keys=[], offline=True, down={"cp1"})
    assert found(result.findings) == {
        ("protection-removed", "encryption"),
        ("change-unsafe", "encryption"),
    }


def test_a_protection_that_was_added_by_hand_is_one_too(cluster):
    running = cluster()
    running.edit("cp1", MANIFEST, "    - --allow", "    - --profiling=false\n    - --allow")
    assert removed(running.plan(extra_args={API: {"event-ttl": "2h"}})) == {"hardening"}
