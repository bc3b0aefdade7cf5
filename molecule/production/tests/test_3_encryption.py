"""Encryption at rest, while a probe writes and reads Secrets through every API server."""

import base64
import os
import signal
import time

from lab import control
from lab.home import wait_for

OLD, NEW = (
    {"name": n, "secret": base64.b64encode(n.encode().ljust(32, b"!")).decode()}
    for n in ("old", "new")
)


def test_it_is_turned_on(site, stored, kubectl, configmaps, secrets_probe):
    kubectl("create", "secret", "generic", "untouched", "--from-literal=a=b")
    assert stored() == {"clear"}
    done = site("--diff", lockstep_encryption_keys=[OLD])
    assert stored() == {"old"}
    assert OLD["secret"] not in done.text + str(configmaps())


def test_a_key_that_the_data_needs_cannot_be_dropped(refused):
    assert "Secrets are stored with the key old" in refused(lockstep_encryption_keys=[NEW])


def test_a_rotation_that_is_killed_half_way_is_finished_by_the_next_run(
    play, site, stored, through, converged, secrets_probe
):
    running, lines = play("site", wait=False, lockstep_encryption_keys=[NEW, OLD]), []
    for line in running.stdout:
        lines.append(line.decode())
        # cp1 writes with the new key by now, and the others do not.
        if b"[5/7] Restart kube-apiserver on cp2" in line:
            os.killpg(running.pid, signal.SIGKILL)
    assert running.wait() == -signal.SIGKILL, "".join(lines[-25:])
    assert "old" in stored()
    site(lockstep_encryption_keys=[NEW, OLD])
    assert stored() == {"new"}
    assert through("get", "secret/untouched", "-ojsonpath={.data.a}") == ["Yg=="] * 3
    converged()


def await_steady_nodes(kubectl):
    """A controller manager that outlives quick restarts of its API server sees no leases for a while.

    After its grace period it takes healthy nodes for silent, and an upgrade refuses those.
    """
    time.sleep(55)
    wait_for(lambda: "NotReady" not in kubectl("get", "nodes"), "Ready nodes", 120)


def test_an_upgrade_keeps_the_key_the_other_files_and_the_hardening(
    play, versions, stored, through, try_privileged, kubectl, audit, converged, probe
):
    control.serve("1.33.4")
    await_steady_nodes(kubectl)
    done = play("upgrade", keep=True, lockstep_kubernetes_version="1.33.4")
    assert done.ok, str(done)
    assert set(versions("cp1", "cp2", "cp3", "w1", "w2-resolved").values()) == {"1.33.4"}

    assert through("get", "secret/untouched", "-ojsonpath={.data.a}") == ["Yg=="] * 3
    kubectl("create", "secret", "generic", "upgraded", "--from-literal=a=b")
    assert stored() == {"new"}
    assert all("violates PodSecurity" in answer for answer in try_privileged())
    report = audit()
    assert report["found"] == set()
    assert {check["result"] for check in report["hardening"]} == {"pass"}
    converged()


def test_a_forgotten_file_of_secrets_takes_nothing_away(refused, stored):
    text = refused(
        lockstep_encryption_keys=[], lockstep_registry_logins={}, lockstep_hardening="none"
    )
    for subject in ("encryption", "audit-log", "hardening", "registry-login"):
        assert f"protection-removed:{subject} " in text
    assert stored() == {"new"}


def test_it_is_turned_off(site, stored, through, node, secrets_probe):
    run = site(lockstep_encryption_keys=[], consent=["encryption"])
    assert run.warnings == set()
    assert stored() == {"clear"}
    assert through("get", "secret/untouched", "-ojsonpath={.data.a}") == ["Yg=="] * 3
    assert not node("cp3").file("/etc/kubernetes/lockstep/encryption.yaml").exists
