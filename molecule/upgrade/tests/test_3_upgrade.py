"""From 1.32 to 1.34: the control plane in one run, and then a worker that meets faults. In order."""

import json
import re

import pytest
from lab.home import wait_for

pytestmark = pytest.mark.usefixtures("later_versions", "web")
CONTROL_PLANE = ("cp1", "cp2", "cp3")
NODES = (*CONTROL_PLANE, "w1")
DROPPED, ADDED = "VolumeCapacityPriority", "EnvFiles"
TARGET = {
    "lockstep_kubernetes_version": "1.34.3",
    "lockstep_upgrade_via": ["1.33.4"],
    "lockstep_feature_gates": {ADDED: True},
}
FILES = (
    "cat /etc/kubernetes/manifests/* /var/lib/kubelet/config.yaml /var/lib/kubelet/*.env "
    "/etc/kubernetes/kubelet.conf /var/lib/lockstep/node.json /etc/apt/sources.list.d/*; "
    "dpkg-query -W -f '${Package} ${Status} ${Version}\\n' 'kube*'"
)
CACHE = "/var/cache/lockstep"
SCHEDULER = "/etc/kubernetes/manifests/kube-scheduler.yaml"


def errors(plan):
    return {(f["code"], f["subject"]) for f in plan["findings"] if f["severity"] == "error"}


@pytest.fixture
def worker(kubectl):
    """Reads w1's version, and whether it takes pods."""

    def read():
        found = kubectl("get", "node/w1", "-ojson")
        version = found["status"]["nodeInfo"]["kubeletVersion"][1:]
        return version, not found["spec"].get("unschedulable")

    return read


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


def test_an_api_server_that_will_not_start_is_rolled_back(play, node, versions, configmaps, probe):
    before = node("cp1").check_output(FILES), configmaps()
    flags = {
        "shutdown-watch-termination-grace-period": "2s",
        "token-auth-file": "/etc/kubernetes/pki/absent",
    }
    run = play(
        "upgrade",
        **TARGET,
        lockstep_extra_args={"kube-apiserver": flags},
        lockstep_allow=["file-missing"],
    )
    assert "absent: no such file" in run.text, str(run)
    assert "cp1: rolled back to 1.32.3" in run.text, str(run)
    assert (node("cp1").check_output(FILES), configmaps()) == before
    assert set(versions(*NODES).values()) == {"1.32.3"}


def test_the_control_plane_is_upgraded_with_no_outage(
    play, node, probe, probe_of, versions, gate_values, configmaps
):
    node("cp1").check_output(
        "mkdir -p /etc/kubernetes/patches; echo %s > /etc/kubernetes/patches/kube-scheduler.json",
        json.dumps({"metadata": {"annotations": {"example.com/patched": "yes"}}}),
    )
    service = probe_of(*(f"http://192.0.2.{number}:30080/" for number in (11, 12, 13, 14)))
    run = play("upgrade", "--limit=kube_control_plane", **TARGET)
    rounds = service.stop()
    assert run.ok, str(run)
    assert rounds
    assert [(when, said) for when, said in rounds.items() if any(said)][:5] == []
    assert "still to be upgraded: w1 (1.32.3)" in run.text
    assert (len(found := versions(*CONTROL_PLANE)), set(found.values())) == (15, {"1.34.3"})
    assert set(gate_values(ADDED, *CONTROL_PLANE).values()) == {True}
    assert all(ADDED in text and DROPPED not in text for text in configmaps().values())
    assert "example.com/patched" in node("cp1").file(SCHEDULER).content_string


def test_no_component_has_met_a_gate_that_it_refuses(node):
    for name in CONTROL_PLANE:
        logs = "journalctl -u kubelet -o cat; cat /var/log/pods/kube-system_*/*/*.log"
        found = node(name).run(
            f"({logs}) | grep -aoE 'Starting kubelet|unrecognized feature gate.*' | sort -u"
        )
        assert found.stdout.split("\n")[:-1] == ["Starting kubelet"]


def test_site_and_the_audit_say_what_remains(play):
    run = play("site", **TARGET)
    assert re.search(r"error\[change-refused\] on w1\s+The node has kubelet 1.32.3", run.text), str(
        run
    )
    run = play("audit", **TARGET)
    assert "kubelet is 1.32.3, and the API server is 1.34.3" in run.text, str(run)
    assert "lockstep.kubeadm.upgrade" in run.text


def test_a_kubelet_that_will_not_start_is_rolled_back(play, node, worker, pod, kubectl):
    w1 = node("w1")
    w1.check_output(
        f"echo KUBELET_EXTRA_ARGS=--feature-gates={DROPPED}=true > /etc/default/kubelet"
    )
    before = w1.check_output(FILES)
    run = play(
        "upgrade", **TARGET, lockstep_allow=[f"upgrade-blocked:{DROPPED}", f"drift:{DROPPED}"]
    )
    w1.check_output("rm /etc/default/kubelet")
    assert f"unrecognized feature gate: {DROPPED}" in run.text, str(run)
    assert "w1: rolled back to 1.32.3" in run.text, str(run)
    assert (w1.check_output(FILES), worker()) == (before, ("1.32.3", True))
    pod("after", "w1", "trap exit TERM; busybox sleep 999 & wait")
    kubectl("delete", "pod/after")


def test_a_kubeadm_that_hangs_does_not_keep_the_kubelet_down(play, node, worker):
    w1 = node("w1")
    before = w1.check_output(FILES)
    running = play("upgrade", "--limit=w1", wait=False, lockstep_timeout=30, **TARGET)
    hold = "until pkill -STOP -f '^kubeadm upgrade node'; do :; done"
    w1.check_output("timeout 240 sh -c %s", hold)
    output = running.communicate(timeout=240)[0].decode()
    assert "It did not end within 30 s" in output, output[-3000:]
    assert "w1: rolled back to 1.32.3" in output
    assert (w1.check_output(FILES), worker()) == (before, ("1.32.3", True))


def test_a_run_that_is_killed_is_finished_and_present_asks_for_the_next_binaries(
    play, node, worker, cut_off, versions, gate_values
):
    w1 = node("w1")
    running = play("upgrade", "--limit=w1", wait=False, **TARGET)
    wait_for(lambda: "v1.33.4" in w1.run("kubeadm version").stdout, "w1's turn", 300)
    cut_off(running, w1)
    assert not worker()[1]

    present = {"all": {"hosts": {"w1": {"lockstep_packages": "present"}}}}
    run = play("upgrade", more=present, **TARGET)
    assert "put kubeadm and kubelet 1.34.3 in place on w1" in run.text, str(run)
    assert not run.ok
    assert "v1.33.4" in w1.check_output("kubelet --version")

    packages = ("kubeadm", "kubelet", "kubectl")
    w1.check_output(
        "set -e; sed -i s/v1.33/v1.34/ /etc/apt/sources.list.d/*.list; apt-get update; "
        f"apt-get install -y --allow-change-held-packages {' '.join(f'{p}=1.34.3-1.1' for p in packages)}; "
        f"apt-mark hold {' '.join(packages)}"
    )
    run = play("upgrade", more=present, **TARGET)
    assert (run.ok, worker()) == (True, ("1.34.3", True)), str(run)
    assert set(versions("w1").values()) == {"1.34.3"}
    assert set(gate_values(ADDED, "w1").values()) == {True}
    assert f"unrecognized feature gate: {ADDED}" not in w1.check_output(
        "journalctl -u kubelet -o cat"
    )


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
