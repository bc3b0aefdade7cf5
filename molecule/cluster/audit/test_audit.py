"""The audit on a real cluster, healthy and then broken by hand. These run in order, and put it back."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest
import webhook
import yaml
from ansible_collections.lockstep.kubeadm.tools import pki
from control_plane import encoded
from lab import network
from lab.home import RUNNING, wait_for

INVENTORY = Path(__file__).parents[1] / "inventory"
RESIZE = "InPlacePodVerticalScaling"
MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml"


def lockstep(*words, kubeconfig=RUNNING / "admin.conf", stdin=""):
    done = subprocess.run(
        [*network.INSIDE, "lockstep", *words, "--kubeconfig", kubeconfig, "--format=json", "--timeout=30"],
        input=stdin, capture_output=True, text=True, check=False,
    )  # fmt: skip
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout or '{"findings": [], "instances": []}') | {
        "exit": done.returncode
    }


def found(report):
    return {(f["code"], f["subject"], f["host"]) for f in report["findings"]}


def is_clean():
    return lockstep("audit", "--strict")["exit"] == 0


@pytest.fixture
def audit_playbook(play, tmp_path):
    def call(*options):
        run = play(
            "audit", *options, lockstep_audit_reports=[f"{tmp_path}/a.json", f"{tmp_path}/a.html"]
        )
        assert run.changed == 0
        assert (tmp_path / "a.html").exists(), str(run)
        return run, json.loads((tmp_path / "a.json").read_text())

    return call


def test_a_cluster_has_a_warning_until_it_is_backed_up(play, kubectl, tmp_path):
    kubectl("-nkube-system", "annotate", "configmap/kubeadm-config", "lockstep.kubeadm/backed-up-")
    report = lockstep("audit")
    assert (found(report), report["exit"]) == ({("backup-missing", "backup", None)}, 0)
    run = play("backup", lockstep_backup_dir=str(tmp_path), lockstep_backup_encrypt=False)
    assert run.ok, str(run)
    assert is_clean()


def test_a_healthy_cluster_has_no_finding_and_each_gate_is_read_from_its_process():
    report = lockstep("audit", "-i", INVENTORY, "--strict")
    assert (report["findings"], report["exit"]) == ([], 0)
    assert {
        (i["node"], i["component"], i["source"], i["gates"][RESIZE]) for i in report["instances"]
    } == {
        ("cp1", "kube-apiserver", "metrics", True),
        ("cp1", "kube-controller-manager", "port-forward", True),
        ("cp1", "kube-scheduler", "port-forward", True),
        *((name, "kubelet", "metrics", True) for name in ("cp1", "w1")),
        *((name, "kube-proxy", "port-forward", True) for name in ("cp1", "w1")),
    }


def test_the_playbook_finds_nothing_and_changes_nothing(audit_playbook, state):
    before = state("cp1", "w1")
    run, report = audit_playbook("-vvv")
    assert (run.ok, report["findings"]) == (True, []), str(run)
    assert "PRIVATE KEY" not in run.text + json.dumps(report)
    assert state("cp1", "w1") == before
    for host in report["hosts"]:
        assert (host["cgroup_drivers"], bool(host["containerd"])) == (["systemd"], True)
        assert "/var/lib/kubelet/pki/kubelet-client-current.pem" in host["certificates"]
    assert "/etc/kubernetes/admin.conf" in report["hosts"][0]["certificates"]


@pytest.fixture
def spark(kubectl):
    """The webhook in a pod on the worker, behind a Service. The pod borrows its host's Python."""
    ca = pki.issue("CN=spark-ca")
    serving = pki.issue("CN=spark", ca, ["spark.default.svc"])
    container = {
        "name": "webhook",
        "image": "lab.test/busybox:1",
        "command": ["busybox", "chroot", "/host", "/usr/bin/python3", "-c", Path(webhook.__file__).read_text(), "8443"],
        "env": [{"name": "PAIR", "value": serving.pem + serving.key}],
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
        "readinessProbe": {"tcpSocket": {"port": 8443}, "periodSeconds": 1},
    }  # fmt: skip
    spec = {"nodeName": "w1", "terminationGracePeriodSeconds": 0, "containers": [container], "volumes": [{"name": "host", "hostPath": {"path": "/"}}]}  # fmt: skip
    named = {"apiVersion": "v1", "metadata": {"name": "spark", "labels": {"app": "spark"}}}
    target = {"caBundle": encoded(ca.pem), "service": {"namespace": "default", "name": "spark", "path": "/mutate"}}  # fmt: skip
    objects = [
        named | {"kind": "Pod", "spec": spec},
        named | {"kind": "Service", "spec": {"selector": {"app": "spark"}, "ports": [{"port": 443, "targetPort": 8443}]}},
        webhook.configuration("spark", target),
    ]  # fmt: skip
    kubectl("create", "-f-", stdin=yaml.dump_all(objects))
    yield
    kubectl("delete", "--ignore-not-found", "-f-", stdin=yaml.dump_all(objects))


@pytest.fixture
def auditor(kubectl, tmp_path):
    """A kubeconfig with a token, and no rights but those that --rbac prints."""
    roles = subprocess.check_output(["lockstep", "audit", "--rbac"], text=True)
    roles = roles.replace("lockstep:auditors", "system:serviceaccounts:default")
    kubectl("create", "-f-", stdin=roles)
    config = yaml.safe_load((RUNNING / "admin.conf").read_text())
    config["users"][0]["user"] = {"token": kubectl("create", "token", "default").strip()}
    (tmp_path / "auditor.conf").write_text(yaml.dump(config))
    yield tmp_path / "auditor.conf"
    kubectl("delete", "-f-", stdin=roles)


def test_a_webhook_in_a_pod_is_followed_with_the_shipped_role_and_probed(spark, auditor, kubectl):
    def probe():
        return lockstep("webhooks", "--probe=-", stdin=json.dumps(webhook.pod("spark")))

    def added(report):
        return [c["after"] for c in report["probes"][0]["changes"] if not c["default"]]

    kubectl("wait", "--for=condition=Ready", "pod/spark", "--timeout=120s")
    wait_for(lambda: added(probe()), "kube-proxy to route to the webhook", 60)
    assert added(probe()) == [webhook.INIT]
    # The probes above may have failed open while the Service had no route yet.
    report = lockstep("audit", "--allow=webhook-failed", "--strict", kubeconfig=auditor)
    assert report["exit"] == 0, report["findings"]
    assert [(w["name"], w["state"] in ("ok", "at-risk")) for w in report["webhooks"]] == [
        ("spark.example.com", True)
    ]

    kubectl(
        "patch", "service/spark", "-p", '{"spec": {"ports": [{"port": 443, "targetPort": 9443}]}}'
    )
    wait_for(lambda: not added(probe()), "the wrong port to take effect", 60)
    report = probe()
    assert report["probes"][0]["admitted"]
    (fault,) = (f["message"] for f in report["findings"] if f["code"] == "webhook-unreachable")
    assert (
        "nothing listens on port 9443 of the pod spark.\nSo pods are admitted unchanged." in fault
    )


# The same end as without it, two minutes sooner: the old API server would linger for 30 s, and a
# new kubelet has no back-off to wait out before it starts pods and publishes the static ones.
HURRY = """
old=$(ps -C kube-apiserver -o pid=)
api="kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes"
timeout 60 sh -c "while $api; do sleep 0.2; done"
kill -9 $old
systemctl restart kubelet
timeout 120 sh -c "until $api; do sleep 0.5; done" && systemctl restart kubelet
"""


@contextlib.contextmanager
def edited(host, path, change, then):
    """The edit arrives whole, and nothing else is ever in the file's folder."""
    put = f"cp -p /run/audit-new /etc/.audit && mv /etc/.audit {path}"
    host.check_output(f"cp -p {path} /run/audit-old && cp -p {path} /run/audit-new")
    try:
        host.check_output(f"sed -i %s /run/audit-new && {put}", change)
        host.check_output(then)
        yield
    finally:
        host.check_output(f"mv /run/audit-old /run/audit-new && {put}")
        host.check_output(then)


def test_what_is_done_by_hand_is_named_with_its_node(node, audit_playbook):
    cp1, w1 = node("cp1"), node("w1")

    def all_read_and(condition):
        report = lockstep("audit")
        return (
            report["instances"]
            and all(i["verified"] for i in report["instances"])
            and condition(report)
            and report
        )

    with contextlib.ExitStack() as undo:
        undo.callback(wait_for, is_clean, "the cluster to be as it was", 240)
        undo.enter_context(
            edited(w1, "/var/lib/kubelet/config.yaml", f"/{RESIZE}/d", "systemctl restart kubelet")
        )
        undo.enter_context(edited(cp1, MANIFEST, "s/--feature-gates=/&ImageVolume=true,/", HURRY))
        undo.callback(cp1.check_output, "chmod 600 /etc/kubernetes/pki/ca.key")
        cp1.check_output("chmod 644 /etc/kubernetes/pki/ca.key")
        undo.callback(w1.check_output, "rm -f /etc/sysctl.d/zzz-rival.conf")
        w1.check_output("echo net.ipv4.tcp_keepalive_time=7200 > /etc/sysctl.d/zzz-rival.conf")

        wanted = {
            ("gate-gap", "ImageVolume", "cp1"),
            ("hand-edit", "cp1/kube-apiserver", "cp1"),
            ("gate-conflict", RESIZE, "w1"),
            ("hand-edit", "w1/kubelet", "w1"),
        }
        wait_for(
            lambda: all_read_and(lambda report: found(report) == wanted),
            "the edits to be found",
            240,
        )

        w1.check_output("systemctl stop kubelet")
        run, report = audit_playbook()
        assert not run.ok
        assert found(report) - {("node-not-ready", "w1", "w1")} == {
            ("drift", "ImageVolume", "cp1"),
            ("gate-gap", "ImageVolume", "cp1"),
            ("hand-edit", "cp1/kube-apiserver", "cp1"),
            ("file-permissions", "/etc/kubernetes/pki/ca.key", "cp1"),
            ("sysctl-overridden", "net.ipv4.tcp_keepalive_time", "w1"),
            ("drift", "kubelet", "w1"),
            ("unverified", "kubelet", "w1"),
            ("unverified", "kube-proxy", "w1"),
        }, str(run)
        assert "/etc/sysctl.d/zzz-rival.conf:1" in run.text
