"""Encrypted backups, and what a killed restore leaves behind."""

import os
import signal
import subprocess

from lab.home import wait_for

ARCHIVE = "/var/lib/lockstep/restore/archive"


def test_a_backup_with_nothing_to_encrypt_it_is_refused(play, tmp_path):
    run = play("backup", lockstep_backup_dir=f"{tmp_path}/backups")
    assert not (tmp_path / "backups").exists()
    assert "error[backup-unencrypted]" in run.text, str(run)
    assert not run.ok


def test_age_opens_a_backup_and_a_killed_restore_leaves_nothing(play, node, started, tmp_path):
    key = tmp_path / "key"
    subprocess.run(["age-keygen", "-o", key], check=True, capture_output=True)
    recipient = subprocess.check_output(["age-keygen", "-y", key], text=True)
    run = play(
        "backup",
        ansible_pipelining=False,
        lockstep_backup_dir=f"{tmp_path}/backups",
        lockstep_backup_recipients=[recipient],
    )
    assert run.ok, str(run)
    (archive,) = (tmp_path / "backups").iterdir()
    names = subprocess.check_output(f"age -d -i {key} {archive} | tar -tz", shell=True, text=True)
    assert {"etcd.db", "files/etc/kubernetes/pki/ca.key"} <= set(names.split())
    assert node("cp1").check_output("ls -A /var/lib/lockstep/backup") == ""
    assert node("cp1").check_output("systemctl list-units --no-legend 'lockstep-backup-*'") == ""

    before = started("cp1")
    running = play(
        "restore",
        wait=False,
        env={"ANSIBLE_LOCAL_TEMP": f"{tmp_path}/temporary"},
        lockstep_restore=str(archive),
        lockstep_backup_identity=str(key),
        lockstep_confirm="192.0.2.11",
    )
    hold = f"until test -s {ARCHIVE}; do sleep 0.02; done"
    node("cp1").check_output("timeout 120 sh -c %s", hold)
    os.killpg(running.pid, signal.SIGKILL)
    running.communicate()
    # The process of its task ends once the node has answered.
    task = ["pgrep", "-f", str(archive)]
    wait_for(
        lambda: subprocess.run(task, capture_output=True, check=False).returncode, "its end", 120
    )
    left = [path.read_bytes() for path in (tmp_path / "temporary").rglob("*") if path.is_file()]
    assert left
    assert not any(data.startswith(b"\x1f\x8b\x08") for data in left), "a tar.gz is left"
    for secret in (b"PRIVATE KEY", b"bGFiIGtleSwg"):
        assert not any(secret in data for data in left)

    # The unit ends like this when its time is up.
    node("cp1").check_output("systemctl stop lockstep-restore")
    assert not node("cp1").file(ARCHIVE).exists
    assert node("cp1").check_output("ls -A /var/lib/etcd") == "member"
    assert started("cp1") == before
