"""What `defragment` plans and refuses, on the simulated cluster."""

import pytest
from simulation.etcd import QUOTA
from simulation.host import API, manifest
from simulation.procedures import SHAPES, running


@pytest.fixture
def cluster():
    return running(SHAPES["three"])


def defragmented(result):
    return [host for host, request in result.requests if request == "DefragmentMember"]


def test_a_small_etcd_is_left_alone(cluster):
    assert cluster.succeed("defragment").titles == []


def test_the_leader_comes_last_and_a_second_run_has_nothing_to_do(cluster):
    cluster.store.fill(QUOTA // 2)
    assert defragmented(cluster.succeed("defragment")) == ["cp2", "cp3", "cp1"]
    assert cluster.succeed("defragment").titles == []


def test_a_member_with_little_unused_space_is_not_paused(cluster):
    store = cluster.store
    store.data = QUOTA // 2
    store.fill(store.data + (100 << 20))
    assert "etcd on cp2 is left as it is, since only 100 MiB" in cluster.succeed("defragment").text
    assert set(store.sizes.values()) == {store.data + (100 << 20)}


def test_near_the_quota_a_small_gain_pays(cluster):
    store = cluster.store
    store.data = int(0.8 * QUOTA)
    store.fill(store.data + (100 << 20))
    cluster.succeed("defragment")
    assert set(store.sizes.values()) == {store.data}


def test_no_member_pauses_while_another_is_down(cluster):
    cluster.store.fill(QUOTA // 2)
    cluster.world.hosts["cp3"].power_off()
    result = cluster.run("defragment")
    assert "etcd's member cp3 is not well, so no other may pause" in result.text
    assert (result.ok, defragmented(result)) == (False, [])


def test_the_alarm_is_cleared_with_no_api_server(cluster):
    store = cluster.store
    store.fill(QUOTA)
    for host in cluster.serving:
        text = host.files.text(manifest(API))
        crashing = "- --token-auth-file=/etc/kubernetes/pki/absent\n    - --etcd-servers"
        host.files.put(manifest(API), text.replace("- --etcd-servers", crashing))
    cluster.world.may_stop_all = True
    cluster.world.stir()
    cluster.world.rest()
    assert cluster.serving == []
    assert "takes writes again" not in cluster.succeed("defragment").text
    assert not store.is_full


def test_the_alarm_stays_while_the_data_itself_fills_the_quota(cluster):
    cluster.store.data = QUOTA
    cluster.store.fill(QUOTA)
    result = cluster.run("defragment")
    assert "fix: delete what has filled it" in result.text
    assert (result.ok, cluster.store.is_full) == (False, True)


def test_the_fix_of_a_run_that_meets_the_alarm_ends_it(cluster):
    cluster.store.fill(QUOTA)
    assert "fix: run the playbook lockstep.kubeadm.defragment" in cluster.run("site").text
    cluster.succeed("defragment")
    cluster.succeed("site")
