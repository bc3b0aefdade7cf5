"""Faults that last, and the operator's way out of each. The sweep has those that pass."""

import errno
import json
import os
from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.network.pod_traffic import (
    Reach,
)
from simulation import judge
from simulation.host import API, ETCD, KUBELET, PKI, PROXY, manifest, names_in
from simulation.network import KILLED, Fault
from simulation.procedures import (
    CRASHING,
    GATE,
    PROCEDURES,
    SHAPES,
    WITH_GATES,
    processes,
    running,
)
from simulation.sweep import requests_of, start_of

ON = {"feature_gates": {GATE: True}}


@pytest.fixture
def cluster():
    """It must be well again at the end, with no harm done."""
    made = running(SHAPES["three"], ("w2",))
    before = made.copy()
    yield made
    assert [*judge.is_well(made, before), *judge.nothing_is_left(made), *made.world.harm] == []


def with_gate(cluster):
    return [
        (host.name, name)
        for host in cluster.members
        for name, process in host.processes.items()
        if process.gates.get(GATE)
    ]


def restarted(cluster, since):
    return [
        (host.name, name)
        for host in cluster.members
        for name, process in host.processes.items()
        if process.started > since
    ]


def test_a_health_check_that_fails_stops_the_roll_and_the_old_inventory_undoes_it(
    cluster, tmp_path
):
    passes_once = f'test -z "$LOCKSTEP_NODES" || mkdir {tmp_path}/once'
    stopped = cluster.run("site", health_check=passes_once, settle_seconds=3, **ON)
    assert "lockstep_health_check passed, and then failed" in stopped.text
    assert f"cp1: new ({API}); old (" in stopped.text
    assert with_gate(cluster) == [("cp1", API)]

    since = cluster.world.now
    cluster.succeed("site")
    assert restarted(cluster, since) == [("cp1", API)]
    assert with_gate(cluster) == []


def test_a_node_that_is_not_well_after_its_rollback_does_not_block_the_revert(cluster):
    """cp2's API server cannot start again without its key, whichever manifest it has."""
    files = cluster.world.hosts["cp2"].files
    files.move(f"{PKI}/apiserver.key", "/root/apiserver.key")
    cluster.variables["allow"] = ["file-missing"]
    stopped = cluster.run("site", extra_args={API: {"event-ttl": "2h"}})
    assert f"cp2: rolled back, and not well ({API})" in stopped.text
    assert f"cp1: new ({API})" in stopped.text

    reverted = cluster.run("site")
    assert f"cp2: restarted, and not well ({API}" in reverted.text
    assert not cluster.world.hosts["cp1"].processes[API].flag("event-ttl")
    # The one case of a second API server that stops: cp3 carries the cluster meanwhile.
    assert cluster.world.harm == [
        f"{API} on cp1 was stopped while the API server on [cp2] was down."
    ]
    cluster.world.harm.clear()

    files.move("/root/apiserver.key", f"{PKI}/apiserver.key")
    cluster.succeed("site")


def test_a_worker_that_joins_as_a_killed_roll_is_finished_has_the_gate(cluster):
    second_node = requests_of("gate", "three").index(("cp2", "RunJob"))
    assert cluster.run("site", Fault(KILLED, second_node), **ON).killed
    cluster.world.rest()
    assert with_gate(cluster) == [("cp1", API), ("cp2", API)]

    cluster.hosts.append("w2")
    finished = cluster.succeed("site", **ON)
    assert f"1. Restart {API} on cp3." in finished.text
    assert len(with_gate(cluster)) == len(processes(cluster, WITH_GATES)) == 19
    assert "/etc/kubernetes/patches" not in cluster.world.hosts["w2"].files


def test_a_control_plane_node_that_joins_later_has_the_gate():
    cluster = running(SHAPES["one"], ("cp2",))
    cluster.succeed("site", **ON)
    cluster.hosts.insert(1, "cp2")
    cluster.succeed("site", **ON)
    assert {name for host, name in with_gate(cluster) if host == "cp2"} == set(WITH_GATES)


def test_a_kube_proxy_that_has_got_the_former_configmap_is_started_again(cluster):
    """A kubelet's cache stays behind for a while after its API server was away."""
    host = cluster.world.hosts["cp3"]
    host.cached_configmap = host.processes[PROXY].config
    cluster.succeed("site", **ON)
    assert not host.cached_configmap
    assert ("cp3", PROXY) in with_gate(cluster)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("playbook", ["certificates", "restart"])
def test_an_etcd_in_a_back_off_is_not_held_up_by_its_api_server(shape, playbook):
    """The job restarts the kubelet then, with etcd down and the API server up."""
    cluster = running(SHAPES[shape])
    host = cluster.world.hosts["cp1"]
    before = host.processes[ETCD]
    host.backing_off.add(ETCD)
    cluster.succeed(playbook, restart=[ETCD])
    assert host.processes[ETCD].started > before.started
    assert host in cluster.serving
    assert cluster.world.harm == []


def test_a_new_name_is_rolled_back_with_an_api_server_that_will_not_start(cluster):
    files = cluster.world.hosts["cp1"].files
    pair = (f"{PKI}/apiserver.crt", f"{PKI}/apiserver.key")
    before = list(map(files.text, pair))
    named = {"cluster_configuration": {"apiServer": {"certSANs": ["a.example.com"]}}}
    stopped = cluster.run("site", **named, **CRASHING)
    assert f"cp1: rolled back ({API})" in stopped.text
    assert list(map(files.text, pair)) == before

    cluster.succeed("site", **named)
    assert "a.example.com" in names_in(files.text(pair[0]))


def test_a_node_that_has_lost_its_record_is_taken_over_with_no_restart(cluster):
    files = cluster.world.hosts["w1"].files
    files.delete("/var/lib/lockstep")
    since = cluster.world.now
    assert "Adopt w1" in cluster.succeed("site").text
    assert json.loads(files.text("/var/lib/lockstep/node.json"))["joined"]
    assert restarted(cluster, since) == []


def test_the_inventory_is_reverted_while_the_only_api_server_is_down():
    cluster = running(SHAPES["one"])
    host = cluster.world.hosts["cp1"]
    tokens = f"{PKI}/tokens.csv"
    host.files.put(tokens, "")
    cluster.succeed("site", extra_args={API: {"token-auth-file": tokens}})
    host.files.delete(tokens)
    host.end(API, by_lockstep=False)
    cluster.world.rest()
    assert cluster.serving == []

    assert "The API is down" in cluster.succeed("site").text
    assert cluster.serving == [host]
    assert tokens not in host.files.text(manifest(API))
    assert tokens not in json.dumps(cluster.store.all("configmaps"))


@pytest.mark.parametrize("playbook", ["site", "backup", "upgrade", "reboot"])
def test_after_a_killed_restore_only_a_restore_may_run(playbook):
    cluster = start_of("restore", "three").copy()
    cluster.world.may_stop_all = True
    extra = PROCEDURES["restore"].extra(cluster)
    with_new_data = requests_of("restore", "three").index(("cp1", "Replace"))
    assert cluster.run("restore", Fault(KILLED, with_new_data), **extra).killed
    cluster.world.rest()
    assert "error[restore-unfinished]" in cluster.run(playbook).text
    cluster.succeed("restore", **extra)
    assert cluster.world.hosts["w1"].is_ready(KUBELET)


def test_a_second_removal_of_a_worker_changes_nothing():
    cluster = running(SHAPES["three"])
    cluster.succeed("remove_node", remove=["w1"])
    before = judge.state_of(cluster.world)
    cluster.succeed("remove_node", remove=["w1"])
    assert judge.state_of(cluster.world) == before


def test_services_that_are_gone_stop_an_upgrade_before_any_drain(monkeypatch):
    cluster = running(SHAPES["three"])
    later = PROCEDURES["upgrade"].inventory
    with monkeypatch.context() as cut:
        cut.setattr(
            Reach, "serve", lambda self, _: [replace(t, error="dropped") for t in self.targets]
        )
        stopped = cluster.run("upgrade", **later)
    assert "A pod here does not reach a Service" in stopped.text
    assert "Drain" not in [name for _host, name in stopped.requests]
    assert {host.processes[KUBELET].version for host in cluster.members} == {"1.32.3"}
    cluster.succeed("upgrade", **later)


def test_a_full_disk_on_the_controller_is_not_blamed_on_a_host(cluster, monkeypatch):
    def fail(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fail)
        assert "on the controller: No space left on device" in cluster.run("backup").text
        del cluster.world.controller_files["admin.conf"]
        assert "On the controller: [Errno 28]" in cluster.run("site").text
    cluster.succeed("site")
