"""Backups, and restores from a deleted namespace to a control plane that has burnt."""

import base64
import io
import json
import os
import tarfile
import time

import pytest
from lab import control
from lab.home import RUNNING
from pyrage import passphrase

CONTROL_PLANE = ("cp1", "cp2", "cp3")
BACKUPS, ADDRESS, PASSWORD = RUNNING / "backups", "192.0.2.100:8443", "only-in-the-secret"


def newest():
    return max(BACKUPS.iterdir())


@pytest.fixture
def vault(tmp_path):
    (tmp_path / "password").write_text("open sesame\n")
    return f"--vault-password-file={tmp_path}/password"


@pytest.fixture
def restore(play, vault):
    def call(*options, archive=None, **more):
        variables = {"lockstep_restore": str(archive or newest()), "lockstep_confirm": ADDRESS}
        return play("restore", vault, *options, **variables | more)

    return call


@pytest.fixture
def is_back(kubectl, witness):
    before = witness()

    def check(nodes=4):
        secret = kubectl("-nshop", "get", "secret/database", "-ojson")
        assert base64.b64decode(secret["data"]["password"]).decode() == PASSWORD
        assert kubectl("get", "nodes", "--no-headers").count(" Ready ") == nodes
        assert witness() == before
        assert (
            kubectl("get", "pod/witness", "-ojson")["status"]["containerStatuses"][0][
                "restartCount"
            ]
            == 0
        )

    return check


def test_a_backup_is_one_private_archive(play, kubectl, vault, node, audit, tmp_path):
    kubectl("create", "namespace", "shop")
    kubectl(
        "-nshop", "create", "secret", "generic", "database", f"--from-literal=password={PASSWORD}"
    )
    # More than one request carries.
    for number in range(12):
        noise = {"noise": base64.b64encode(os.urandom(900_000)).decode()}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"noise{number}"}}
        kubectl("create", "-f-", stdin=json.dumps(body | {"binaryData": noise}))
    assert "error[backup-unencrypted]" in play("backup").text
    assert play("backup", vault, "--check").ok
    assert not BACKUPS.exists()

    for options in ((vault,), ("-elockstep_backup_encrypt=false",), (vault,)):
        run = play("backup", "-vvv", *options, lockstep_backup_keep=2)
        assert run.ok, str(run)
        assert "PRIVATE KEY" not in run.text
    plain, encrypted = sorted(BACKUPS.iterdir())
    assert {path.stat().st_mode & 0o777 for path in (plain, encrypted)} == {0o600}
    assert plain.stat().st_size > 10_000_000
    (tmp_path / "clear").write_bytes(passphrase.decrypt(encrypted.read_bytes(), "open sesame"))
    for path in (plain, tmp_path / "clear"):
        with tarfile.open(path) as tar:
            pairs = [
                f"{name}.{end}"
                for name in ("ca", "etcd/ca", "front-proxy-ca")
                for end in ("crt", "key")
            ]
            files = [f"files/etc/kubernetes/pki/{name}" for name in (*pairs, "sa.key", "sa.pub")]
            assert set(tar.getnames()) == {
                "backup.json",
                "etcd.db",
                "files/srv/secrets/encryption.yaml",
                *files,
            }
            data = tar.extractfile("etcd.db").read()
        assert b"/registry/secrets/shop/database" in data
        assert PASSWORD.encode() not in data
    assert node("cp1").check_output("ls -A /var/lib/lockstep/backup") == ""
    assert audit()[1]["last backup"].endswith(" min ago")


def of_another_cluster(source, target):
    with tarfile.open(source) as old, tarfile.open(target, "w:gz") as new:
        for member in old:
            data = old.extractfile(member).read()
            if member.name == "backup.json":
                data = json.dumps(json.loads(data) | {"ca": "sha256:" + "0" * 64}).encode()
            member.size = len(data)
            new.addfile(member, io.BytesIO(data))


def test_what_is_refused_changes_nothing(play, restore, state, started, tmp_path):
    plain, encrypted = sorted(BACKUPS.iterdir())
    (tmp_path / "short").write_bytes(plain.read_bytes()[:-5])
    (tmp_path / "short.age").write_bytes(encrypted.read_bytes()[:-500])
    of_another_cluster(plain, tmp_path / "other")

    def seen():
        own = [
            [line for line in text.splitlines() if "/snapshots" not in line]
            for text in state(*CONTROL_PLANE)
        ]
        return own, started(*CONTROL_PLANE, "w1")

    before = seen()
    for run, cause in (
        (restore(archive=tmp_path / "short"), "cut short"),
        (restore(archive=tmp_path / "short.age"), "cut short"),
        (restore(archive=tmp_path / "other"), "a backup of another cluster"),
        (play("restore", lockstep_restore=str(encrypted)), "It is encrypted"),
        (restore(lockstep_confirm="192.0.2.11"), f"add -e lockstep_confirm={ADDRESS}"),
        (
            restore("--limit=cp1"),
            "cp2 has the cluster's control plane, and is not part of this run",
        ),
    ):
        assert (run.ok, run.changed) == (False, 0), str(run)
        assert cause in run.text, str(run)
    run = restore("--check")
    assert (run.ok, run.changed) == (True, 1), str(run)
    assert seen() == before


def test_a_member_that_still_runs_is_not_left_behind(restore, only):
    run = restore(inventory=only("cp1"))
    assert "cp2 is not to be restored, and its etcd still answers" in run.text, str(run)
    assert (run.ok, run.changed) == (False, 0)


def test_a_deleted_namespace_comes_back(restore, kubectl, node, is_back, converged):
    kubectl("delete", "namespace", "shop")
    kubectl("create", "configmap", "later")
    revision = int(kubectl("get", "configmap/later", "-ojson")["metadata"]["resourceVersion"])
    node("cp2").check_output("echo '# changed since' >> /srv/secrets/encryption.yaml")

    run = restore()
    assert run.ok, str(run)
    is_back()
    assert "later" not in kubectl("get", "configmaps")
    assert (
        int(kubectl("create", "configmap", "after", "-ojson")["metadata"]["resourceVersion"])
        > revision
    )
    for name in CONTROL_PLANE:
        assert (
            node(name)
            .run("grep -q configmaps/default/later /var/lib/lockstep/replaced/*/member/snap/db")
            .rc
            == 0
        )
    assert "changed since" in node("cp2").check_output(
        "cat /var/lib/lockstep/replaced/*/files/srv/secrets/*"
    )
    converged()


def test_the_survivor_of_a_lost_quorum_takes_a_snapshot_of_the_timer(
    play, restore, kubectl, node, only, is_back, tmp_path
):
    node("cp3").check_output("systemctl start lockstep-snapshot")
    path = node("cp3").check_output("ls /var/lib/lockstep/snapshots/* | tail -1")
    snapshot = tmp_path / path.rpartition("/")[2]
    snapshot.write_bytes(node("cp3").file(path).content)
    kubectl("-nshop", "delete", "secret/database")
    for name in ("cp1", "cp3"):
        control.destroy(name)
    run = restore("--timeout=5", archive=snapshot)
    assert "add --limit '!cp1,!cp3'" in run.text, str(run)

    run = restore("--timeout=5", "--limit=!cp1,!cp3", archive=snapshot)
    assert run.ok, str(run)
    is_back(nodes=2)
    run = play("site", inventory=only("cp2"))
    assert run.ok, str(run)


def test_the_whole_control_plane_comes_back_on_fresh_hosts(
    restore, node, pod, kubectl, is_back, converged, audit, only, taints
):
    identity = "cat /var/lib/kubelet/pki/kubelet-client-current.pem /var/lib/lockstep/node.json"
    joined = node("w1").check_output(identity)
    # The third has another name and address than the backup knows.
    control.replace(CONTROL_PLANE[:2])
    control.add(["cp4"])
    (RUNNING / "admin.conf").unlink()
    # Or Ansible would try the connections to the hosts that are gone.
    sockets = {"ANSIBLE_SSH_CONTROL_PATH_DIR": str(RUNNING / "sockets")}
    fresh = {"env": sockets, "inventory": only("cp1", "cp2", "cp4")}

    began = time.monotonic()
    run = restore(**fresh)
    assert run.ok, str(run)
    print(f"The restore onto fresh hosts took {time.monotonic() - began:.0f} s")
    is_back()
    assert node("w1").check_output(identity) == joined
    assert kubectl("get", "nodes", "-lnode-role.kubernetes.io/control-plane", "-oname").split() == [
        "node/cp1",
        "node/cp2",
        "node/cp4",
    ]
    assert taints("cp4")[0]["effect"] == "NoSchedule"
    pod("after", "w1", "exec busybox sleep 600")
    assert kubectl("exec", "witness", "--", "busybox", "echo", "there") == "there\n"
    converged(**fresh)
    assert audit(**fresh)[0] == set()
