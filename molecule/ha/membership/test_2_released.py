"""A cluster that an earlier release makes on two fresh hosts. These run in order."""

import subprocess
from pathlib import Path

import pytest
from lab import control
from lab.home import RUNNING, wait_for

PROJECT = Path(__file__).parents[3]
# By the commit of each release.
JOURNAL_FORMATS = {"803ab90": 1, "a12a566": 2}
NODES = ("cp7", "w7")
GATE = "ImageVolume"
ON = {"lockstep_feature_gates": {GATE: True}}


def collection(top, commit):
    """The environment in which Ansible finds that release's collection."""
    (folder := top / "ansible_collections/lockstep/kubeadm").mkdir(parents=True)
    archive = subprocess.check_output(["git", "-C", PROJECT, "archive", commit])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return {"ANSIBLE_COLLECTIONS_PATH": str(top), "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "false"}


@pytest.fixture(scope="module", params=JOURNAL_FORMATS)
def commit(request):
    return request.param


@pytest.fixture(scope="module")
def released(tmp_path_factory, commit, hosts):
    """Each release gets fresh hosts."""
    control.replace(NODES)
    (RUNNING / "admin.conf").unlink(missing_ok=True)
    return collection(tmp_path_factory.mktemp("released"), commit)


@pytest.fixture(scope="module")
def hosts():
    control.add(NODES)
    yield
    for name in NODES:
        control.destroy(name)
    (RUNNING / "admin.conf").unlink(missing_ok=True)


@pytest.fixture
def small(play, request, hosts):
    groups = {
        group: {"hosts": {name: {"ansible_host": f"lab-{name}"}}}
        for group, name in zip(("kube_control_plane", "kube_node"), NODES, strict=True)
    }
    grace = {"kube-apiserver": {"shutdown-watch-termination-grace-period": "2s"}}
    options = {
        "inventory": request.path.parents[1] / "inventory/lab.yml",
        "more": groups,
        "lockstep_settle_seconds": 3,
        "lockstep_network_manifests": [str(PROJECT / "molecule/shared/network.yml")],
        "lockstep_extra_args": grace,
    }
    return lambda name, **variables: play(name, **options, **variables)


@pytest.mark.long
def test_it_is_taken_over_with_no_restart(small, released, started):
    run = small("site", env=released)
    # No release has this task.
    assert (run.ok, "Look at the hosts, and plan" in run.text) == (True, False), str(run)
    before = started(*NODES)
    run = small("site")
    assert (run.ok, "Verified:   10 processes" in run.text, run.warnings) == (True, True, set()), str(run)  # fmt: skip
    assert started(*NODES) == before


@pytest.mark.long
def test_a_roll_that_it_left_half_done_is_finished(
    small, commit, released, cut_off, node, gate_values, configmaps
):
    cp7 = node("cp7")
    running = small("site", env=released, wait=False, **ON)
    wait_for(
        lambda: GATE in cp7.file("/var/lib/kubelet/config.yaml").content_string,
        "the second step",
        240,
    )
    assert cut_off(running, cp7)["format"] == JOURNAL_FORMATS[commit]

    run = small("site", **ON)
    assert run.ok, str(run)
    assert "1. Restart kubelet and kube-proxy on w7." in run.text
    assert set(gate_values(GATE, *NODES).values()) == {True}
    assert all(GATE in text for text in configmaps().values())
