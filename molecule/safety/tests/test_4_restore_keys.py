"""A host's snapshot that needs an encryption key which the nodes have since dropped."""

import base64

import pytest

SNAPSHOTS = "/var/lib/lockstep/snapshots"
# The inventory's own key, and the one that takes its place.
OLD = {"name": "lab", "secret": "bGFiIGtleSwgYW5kIG5vdCBhIHJlYWwgc2VjcmV0ISE="}
NEW = {"name": "next", "secret": base64.b64encode(b"n" * 32).decode()}


@pytest.fixture
def site(play):
    def converge(*keys):
        run = play("site", lockstep_encryption_keys=keys)
        assert run.ok, str(run)

    return converge


@pytest.fixture
def snapshot_of_a_retired_key(site, kubectl, node, tmp_path):
    kubectl("create", "secret", "generic", "sealed", "--from-literal=a=b")
    earlier = node("cp1").run(f"ls {SNAPSHOTS}").stdout.split()
    site(NEW, OLD)
    name = min(set(node("cp1").file(SNAPSHOTS).listdir()) - set(earlier))
    (tmp_path / name).write_bytes(node("cp1").file(f"{SNAPSHOTS}/{name}").content)
    site(NEW)
    yield tmp_path / name
    kubectl("delete", "secret/sealed", "--ignore-not-found", "--request-timeout=20s")
    site(OLD, NEW)
    site(OLD)
    node("cp1").check_output("rm -rf /var/lib/lockstep/replaced")


@pytest.mark.long
def test_the_key_is_checked_first_and_taken_from_the_inventory(
    snapshot_of_a_retired_key, play, kubectl, started
):
    def restore(*keys):
        return play(
            "restore",
            lockstep_restore=str(snapshot_of_a_retired_key),
            lockstep_confirm="192.0.2.11",
            lockstep_encryption_keys=keys,
            lockstep_timeout=90,
        )

    kubectl("delete", "secret/sealed")
    before = started("cp1", "w1")
    for keys in ([NEW], [NEW, {"name": "lab", "secret": base64.b64encode(b"x" * 32).decode()}]):
        run = restore(*keys)
        assert started("cp1", "w1") == before, str(run)
        assert not run.ok
        assert "error[restore-refused]" in run.text, str(run)
        assert "the key lab" in run.text, str(run)

    run = restore(OLD, NEW)
    assert run.ok, str(run)
    assert kubectl("get", "secret/sealed", "-ojson")["data"] == {"a": "Yg=="}
