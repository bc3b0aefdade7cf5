"""Encryption at rest, while a probe writes and reads Secrets through every API server."""

import base64
import os
import signal

OLD, NEW = (
    {"name": n, "secret": base64.b64encode(n.encode().ljust(32, b"!")).decode()}
    for n in ("old", "new")
)


def test_it_is_turned_on(site, stored, kubectl, configmaps, secrets_probe):
    kubectl("create", "secret", "generic", "untouched", "--from-literal=a=b")
    assert stored() == {"clear"}
    done = site("--diff", lockstep_encryption_keys=[OLD])
    assert stored() == {"old"}
    assert "a token from before works on 3 of the API servers" in done.text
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
