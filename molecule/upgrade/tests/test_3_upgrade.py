"""From 1.32 to 1.34 in one run. These run in order."""

import json
import re

import pytest

pytestmark = pytest.mark.usefixtures("later_versions", "web")
CONTROL_PLANE = ("cp1", "cp2", "cp3")
NODES = (*CONTROL_PLANE, "w1")
DROPPED, ADDED = "VolumeCapacityPriority", "EnvFiles"
TARGET = {
    "lockstep_kubernetes_version": "1.34.3",
    "lockstep_upgrade_via": ["1.33.4"],
    "lockstep_feature_gates": {ADDED: True},
}
CACHE = "/var/cache/lockstep"
SCHEDULER = "/etc/kubernetes/manifests/kube-scheduler.yaml"


def errors(plan):
    return {(f["code"], f["subject"]) for f in plan["findings"] if f["severity"] == "error"}


def test_site_names_the_playbook(play):
    run = play("site", **TARGET)
    assert (run.ok, "run the playbook lockstep.kubeadm.upgrade" in run.text) == (False, True)


def test_all_that_would_fail_later_is_refused_together(plan, node, kubectl, pod, state):
    pod("bare", "w1", "trap exit TERM; busybox sleep 999 & wait")
    kubectl("patch", "pdb/web", '-p{"spec": {"minAvailable": 2}}')
    node("cp2").check_output(
        f"cp {SCHEDULER} /root/; sed -i 's/^    - kube-scheduler/&\\n    - --v=3/' {SCHEDULER}"
    )
    node("cp3").check_output(
        f"echo KUBELET_EXTRA_ARGS=--feature-gates={DROPPED}=true > /etc/default/kubelet"
    )
    node("w1").check_output(f"mkdir -p {CACHE}; mount -t tmpfs -o size=20m tmpfs {CACHE}")
    before = state(*NODES)
    found = plan(
        "--playbook=upgrade",
        **TARGET | {"lockstep_upgrade_via": ["1.32.7"]},
        # With kubeadm's own etcd.
        lockstep_cluster_configuration={},
    )
    after = state(*NODES)
    kubectl("delete", "pod/bare")
    kubectl("patch", "pdb/web", '-p{"spec": {"minAvailable": 1}}')
    node("cp2").check_output(f"cp /root/kube-scheduler.yaml {SCHEDULER}")
    node("cp3").check_output("rm /etc/default/kubelet")
    node("w1").check_output(f"umount {CACHE}")
    blocked = ("skipped-minor", "packages", "etcd", "disk", "default/web", DROPPED)
    assert errors(found) == {
        *(("upgrade-blocked", subject) for subject in blocked),
        ("drain-loses-data", "default/bare"),
        ("hand-edit", "cp2/kube-scheduler"),
    }, json.dumps(found["findings"], indent=1)
    assert after == before


def test_an_image_that_no_registry_has_is_refused(plan):
    found = plan(
        "--playbook=upgrade",
        **TARGET,
        lockstep_cluster_configuration={"etcd": {"local": {"imageTag": "3.5.99-0"}}},
    )
    assert errors(found) == {("upgrade-blocked", "registry.k8s.io/etcd:3.5.99-0")}


def test_the_plan_says_what_changes_and_what_cannot_be_undone(plan, node):
    steps = plan("--playbook=upgrade", **TARGET)["steps"]
    kinds = [step["kind"] for step in steps]
    assert kinds.index("fetch") < kinds.index("snapshot") < kinds.index("upgrade")
    upgrades = [step for step in steps if step["kind"] == "upgrade"]
    one_version = [
        *(([name], False) for name in CONTROL_PLANE),
        *(([name], True) for name in NODES),
    ]
    assert [(step["hosts"], step["reversible"]) for step in upgrades] == one_version * 2
    gates = [
        {(c["setting"], c["after"]) for c in step["changes"] if c["component"] != "Kubernetes"}
        for step in upgrades
    ]
    assert gates == [{(DROPPED, None)}] * 7 + [{(ADDED, "true")}] * 7
    notes = " ".join(note for step in steps for note in step["notes"])
    assert "InPlacePodVerticalScaling (on)" in notes
    assert not node("w1").run("ls /var/cache/lockstep/upgrade/*").stdout


def test_it_is_upgraded_with_no_outage(
    play, node, probe, probe_of, versions, gate_values, configmaps
):
    node("cp1").check_output(
        "mkdir -p /etc/kubernetes/patches; echo %s > /etc/kubernetes/patches/kube-scheduler.json",
        json.dumps({"metadata": {"annotations": {"example.com/patched": "yes"}}}),
    )
    service = probe_of(*(f"http://192.0.2.{number}:30080/" for number in (11, 12, 13, 14)))
    run = play("upgrade", **TARGET)
    rounds = service.stop()
    assert run.ok, str(run)
    assert rounds
    assert [(when, said) for when, said in rounds.items() if any(said)][:5] == []
    assert (len(found := versions(*NODES)), set(found.values())) == (17, {"1.34.3"})
    assert set(gate_values(ADDED, *NODES).values()) == {True}
    assert all(ADDED in text and DROPPED not in text for text in configmaps().values())
    assert "example.com/patched" in node("cp1").file(SCHEDULER).content_string


def test_no_component_has_met_a_gate_that_it_refuses(node):
    for name in NODES:
        logs = "journalctl -u kubelet -o cat; cat /var/log/pods/kube-system_*/*/*.log"
        found = node(name).run(
            f"({logs}) | grep -aoE 'Starting kubelet|unrecognized feature gate.*' | sort -u"
        )
        assert found.stdout.split("\n")[:-1] == ["Starting kubelet"]


def test_it_has_kept_all_else_and_left_nothing_behind(node, kubectl):
    settings = {
        name: json.loads(kubectl("get", "--raw", f"/api/v1/nodes/{name}/proxy/configz"))[
            "kubeletconfig"
        ]
        for name in NODES
    }
    assert [own["maxPods"] for own in settings.values()] == [110, 110, 110, 77]
    for host in map(node, NODES):
        assert host.check_output("apt-mark showhold").split() == ["kubeadm", "kubectl", "kubelet"]
        assert "/v1.34/" in host.check_output("cat /etc/apt/sources.list.d/*; apt-get update")
        assert not host.run("ls /var/cache/lockstep/upgrade /etc/kubernetes/tmp/*").stdout
    assert not re.search(
        "unschedulable|lockstep.kubeadm/(evicted|cordoned)", kubectl("get", "nodes", "-oyaml")
    )


def test_site_and_upgrade_then_change_nothing_and_the_audit_passes(play, started):
    before = started(*NODES)
    for playbook in ("site", "upgrade", "audit"):
        run = play(playbook, "--diff", **TARGET)
        assert (run.ok, run.changed) == (True, 0), str(run)
        assert run.warnings <= {"runtime-version", *["backup-missing"] * (playbook == "audit")}, (
            str(run)
        )
    assert started(*NODES) == before


def test_the_old_inventory_is_a_downgrade(plan):
    assert ("change-refused", "downgrade") in errors(plan("--playbook=upgrade"))
