"""`restart` and `reboot` go on where a run has stopped."""

import pytest
from simulation import judge
from simulation.host import KUBELET
from simulation.network import FAILS, KILLED, Fault
from simulation.procedures import SHAPES, running

KUBELETS = {"restart": [KUBELET]}
HOSTS = list(SHAPES["three"])
ROLLS = [("restart", KUBELETS, judge.process_id), ("reboot", {}, judge.boots)]
every_roll = pytest.mark.parametrize(("playbook", "variables", "mark"), ROLLS)


def stopped_at_cp3(playbook, variables, kind=KILLED):
    """Return a cluster whose roll has done cp1 and cp2."""
    requests = running(SHAPES["three"]).run(playbook, **variables).requests
    notes = [number for number, (_host, name) in enumerate(requests) if name == "SetBookmark"]
    cluster = running(SHAPES["three"])
    assert not cluster.run(playbook, Fault(kind, notes[1] + 1), **variables).ok
    cluster.world.rest()
    return cluster


def visited(cluster, mark, playbook, **variables):
    """Return the hosts that a run restarts, and what it says."""
    before = {host.name: mark(host, KUBELET) for host in cluster.members}
    text = cluster.succeed(playbook, **variables).text
    assert list(judge.nothing_is_left(cluster)) == []
    return [host.name for host in cluster.members if mark(host, KUBELET) != before[host.name]], text


@pytest.mark.parametrize("kind", [KILLED, FAILS])
@every_roll
def test_the_same_command_does_only_the_rest_and_the_next_one_does_all(
    playbook, variables, mark, kind
):
    cluster = stopped_at_cp3(playbook, variables, kind)
    hosts, text = visited(cluster, mark, playbook, **variables)
    assert hosts == ["cp3", "w1"]
    assert "warning[roll-resumed]" in text
    assert "passes over what that has done on cp1 and cp2" in text

    hosts, text = visited(cluster, mark, playbook, **variables)
    assert hosts == HOSTS
    assert "roll-resumed" not in text


@every_roll
def test_the_same_command_on_the_next_day_does_all(playbook, variables, mark):
    cluster = stopped_at_cp3(playbook, variables)
    cluster.world.clock.now += 13 * 3600
    assert visited(cluster, mark, playbook, **variables)[0] == HOSTS


def test_a_restart_of_other_components_begins_anew():
    cluster = stopped_at_cp3("restart", KUBELETS)
    hosts, _text = visited(cluster, judge.process_id, "restart", restart=[KUBELET, "kube-proxy"])
    assert hosts == HOSTS


def test_a_node_that_asks_for_another_reboot_gets_it():
    cluster = stopped_at_cp3("reboot", {})
    cluster.world.hosts["cp1"].files.put("/run/reboot-required", "")
    assert visited(cluster, judge.boots, "reboot")[0] == ["cp1", "cp3", "w1"]
