"""In a new cluster, the workers join while the other control-plane nodes do."""

from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.membership.bootstrap import (
    Bootstrap,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from simulation.cluster import Cluster
from simulation.procedures import running

HOSTS = ["cp1", "cp2", "cp3", "w1"]


def joins(result):
    return [host for host, name in result.requests if name == "Bootstrap"]


def test_a_worker_joins_once_and_before_the_last_control_plane_node():
    assert joins(Cluster.of_fresh_hosts(HOSTS).succeed("site")) == ["cp1", "cp2", "w1", "cp3"]


def test_its_fault_comes_at_its_own_step_and_leaves_a_whole_control_plane(monkeypatch):
    serve = Bootstrap.serve

    def fail_on_the_worker(request, machine):
        if machine.hostname() == "w1":
            raise Refusal("Its kubelet does not start.")
        serve(request, machine)

    cluster = Cluster.of_fresh_hosts(HOSTS)
    with monkeypatch.context() as broken:
        broken.setattr(Bootstrap, "serve", fail_on_the_worker)
        stopped = cluster.run("site")
    assert (stopped.ok, joins(stopped).count("w1")) == (False, 1)
    assert "On w1: Its kubelet does not start." in stopped.text
    assert [host.name for host in cluster.serving] == HOSTS[:3]
    assert joins(cluster.succeed("site")) == ["w1"]


def test_a_running_control_plane_is_first_made_whole():
    cluster = running(("cp1",), ("cp2", "cp3", "w1"))
    cluster.hosts = HOSTS
    assert joins(cluster.succeed("site")) == ["cp2", "cp3", "w1"]
