"""What running pods are bound to does not move, and a node that reads other files is not taken over."""

import contextlib
import json

import pytest
from lab.home import wait_for

CONTAINERD, KUBELET = "/etc/containerd/config.toml", "/var/lib/kubelet/config.yaml"
CRI = "io.containerd.grpc.v1.cri"
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}


def on_w1(**variables):
    return {"all": {"hosts": {"w1": variables}}}


def assert_refused(run, *texts):
    assert (run.ok, run.changed) == (False, 0), str(run)
    assert [text for text in texts if text not in run.text] == [], str(run)


@pytest.fixture
def edited(node):
    """Edits a file on w1 by hand. Afterwards the file has its text and its time again."""

    @contextlib.contextmanager
    def edit(path, script):
        node("w1").check_output("cp -p %s /root/unedited && sed -i %s %s", path, script, path)
        try:
            yield
        finally:
            node("w1").check_output("mv /root/unedited %s", path)

    return edit


@pytest.fixture
def role_alone(tmp_path):
    path = tmp_path / "containerd.yml"
    path.write_text("- {hosts: w1, become: true, roles: [lockstep.kubeadm.containerd]}")
    return path


def test_site_refuses_every_setting_that_running_pods_are_bound_to(play):
    containerd = {"root": "/other", "plugins": {CRI: {"containerd": {"snapshotter": "native"}}}}
    more = on_w1(
        lockstep_containerd_configuration=containerd,
        lockstep_kubelet_configuration__own=STATIC,
        lockstep_extra_args={"kubelet": {"cgroup-root": "/pods"}},
    )
    assert_refused(
        play("site", "--limit=w1", "--check", more=more),
        "containerd runs with root /var/lib/containerd, and this run would start it with /other",
        "snapshotter overlayfs",
        "cpuManagerPolicy none",
        "cgroupRoot /",
        "remove_node",
    )


def test_the_role_alone_refuses_a_new_state_also_from_an_imported_file(play, node, role_alone):
    run = play(role_alone, "--check", lockstep_containerd_configuration={"state": "/run/other"})
    assert_refused(run, "state /run/containerd")
    node("w1").check_output("echo %s > /root/more.toml", 'version = 2\nroot = "/other"')
    imports = {"imports": ["/root/more.toml"]}
    run = play(role_alone, "--check", lockstep_containerd_configuration=imports)
    node("w1").check_output("rm /root/more.toml")
    assert_refused(run, "root /var/lib/containerd")


def test_no_restart_puts_an_edit_by_hand_into_effect(play, edited):
    script = (
        '1i root = "/other"\n1i state = "/run/other"\ns/SystemdCgroup = true/SystemdCgroup = false/'
    )
    script += '\n$a [plugins."io.containerd.grpc.v1.cri".containerd]\\nsnapshotter = "native"'
    with edited(CONTAINERD, script):
        run = play("restart", "--limit=w1", "--check", lockstep_restart="containerd")
    assert_refused(
        run,
        "root /var/lib/containerd",
        "state /run/containerd",
        "SystemdCgroup true",
        "snapshotter overlayfs",
    )
    with edited(
        KUBELET, "s/^cgroupDriver.*/cgroupDriver: cgroupfs/\n$a memoryManagerPolicy: Static"
    ):
        run = play("reboot", "--limit=w1", "--check")
    assert_refused(run, "cgroupDriver systemd", "memoryManagerPolicy None")


def test_the_undone_edits_stop_no_restart(play):
    run = play("restart", "--limit=w1", "--check", lockstep_restart="kubelet,containerd")
    assert run.ok, str(run)


def audited(play, tmp_path):
    run = play("audit", lockstep_audit_reports=[f"{tmp_path}/audit.json"])
    assert (tmp_path / "audit.json").exists(), str(run)
    findings = json.loads((tmp_path / "audit.json").read_text())["findings"]
    return {(f["code"], f["host"]): f["message"] for f in findings if f["severity"] == "error"}


@pytest.fixture
def like_kubespray(node, kubectl):
    """w1's kubelet runs with a configuration file and flags of its own."""
    w1 = node("w1")
    drop_in = "/etc/systemd/system/kubelet.service.d/20-own.conf"
    unit = (
        "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --config=/root/kubelet-config.yaml "
        "--kubeconfig=/etc/kubernetes/kubelet.conf"
    )

    def has_its_pods():
        with contextlib.suppress(AssertionError):
            return "kube-proxy" in kubectl("get", "--raw", "/api/v1/nodes/w1/proxy/pods")

    def restart():
        w1.check_output("systemctl daemon-reload && systemctl restart kubelet")
        wait_for(has_its_pods, "the kubelet", 120)

    w1.check_output(f"cp {KUBELET} /root/kubelet-config.yaml; mkdir -p $(dirname {drop_in})")
    w1.check_output("echo %s > %s", unit, drop_in)
    restart()
    yield
    w1.check_output(f"rm {drop_in} /root/kubelet-config.yaml")
    restart()


def test_a_kubelet_that_reads_other_files_is_refused_and_still_audited(
    play, like_kubespray, tmp_path
):
    assert_refused(
        play("site", "--limit=w1"),
        "20-own.conf:3: error[change-refused] on w1",
        "--config=/root/kubelet-config.yaml, and Lockstep writes /var/lib/kubelet/config.yaml",
        "does not pass on $KUBELET_KUBEADM_ARGS",
    )
    assert audited(play, tmp_path) == {}


def test_the_audit_finds_a_container_that_containerd_does_not_know(play, node, tmp_path):
    """It has the cgroup of a pod's container, as those do that a new root leaves behind."""
    scope = f"cri-containerd-{'0' * 64}"
    node("w1").check_output(
        f"systemd-run --scope --slice=kubepods.slice --unit={scope} sleep 600 >/dev/null 2>&1 &"
    )
    try:
        findings = audited(play, tmp_path)
    finally:
        node("w1").check_output(f"systemctl stop {scope}.scope")
    assert "sleep (process" in findings.get(("container-orphaned", "w1"), ""), findings


def test_a_new_root_of_containerd_restarts_nothing(play, started):
    before = started("w1")
    run = play("site", "--limit=w1", lockstep_containerd_configuration={"root": "/other"})
    assert_refused(run, "every pod would run twice")
    assert started("w1") == before


@pytest.mark.long
def test_a_node_that_joins_again_gets_the_new_root_and_then_keeps_it(play, node):
    def join_again(**variables):
        # Earlier tests may have left pods with no controller.
        run = play(
            "remove_node", lockstep_remove="w1", lockstep_allow=["drain-loses-data:default/*"]
        )
        assert run.ok, str(run)
        run = play("site", more=on_w1(**variables))
        assert run.ok, str(run)

    root = "/var/lib/containerd/moved"
    try:
        join_again(lockstep_containerd_configuration={"root": root})
        assert node("w1").file(f"{root}/io.containerd.runtime.v2.task/k8s.io").listdir()
        assert_refused(play("site", "--limit=w1"), f"containerd runs with root {root}")
    finally:
        join_again()
