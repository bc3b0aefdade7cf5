"""The playbook restart."""

import pytest

pytestmark = pytest.mark.usefixtures("probe")
CONTROL_PLANE = ("cp1", "cp2", "cp3")
NODES = (*CONTROL_PLANE, "w1")


def restarted(before, after):
    """In the order of their starts."""
    return sorted((key for key in after if after[key] != before.get(key)), key=after.get)


def test_it_needs_a_component_and_check_mode_restarts_nothing(play, started):
    before = started(*NODES)
    assert "No component is named" in play("restart").text
    run = play("restart", "--check", lockstep_restart="etcd")
    assert (run.ok, "3. Restart etcd on cp3" in run.text) == (True, True), str(run)
    assert started(*NODES) == before


def test_only_the_named_components_restart_one_node_after_the_other(play, started):
    before = started(*NODES)
    run = play("restart", lockstep_restart="kube-proxy,kube-apiserver")
    assert run.ok, str(run)
    # These two exit by themselves when their API server is away.
    followers = ("kube-controller-manager", "kube-scheduler")
    assert [key for key in restarted(before, started(*NODES)) if key[1] not in followers] == [
        *((name, "kube-apiserver") for name in CONTROL_PLANE),
        *((name, "kube-proxy") for name in NODES),
    ]


def test_a_kubelet_that_is_down_is_started(play, node):
    node("w1").check_output("systemctl stop kubelet")
    run = play("restart", "--limit=w1", lockstep_restart="kubelet")
    assert run.ok, str(run)
    assert node("w1").service("kubelet").is_running
