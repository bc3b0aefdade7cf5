"""Nodes in maintenance, and changes while a node is down, on the simulated cluster."""

from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.network.pod_traffic import (
    Reach,
)
from ansible_collections.lockstep.kubeadm.tools import pki
from simulation import judge
from simulation.host import API, KUBELET, PKI
from simulation.procedures import (
    AWAY,
    GATE,
    OTHER_ENDPOINT,
    SHAPES,
    WITH_GATES,
    key,
    processes,
    running,
)

FLAG = {"extra_args": {API: {"event-ttl": "2h"}}}
KUBELETS_CLIENT = "/var/lib/kubelet/pki/kubelet-client-current.pem"
KUBELETS_OWN = "/var/lib/kubelet/pki/kubelet.crt"


@pytest.fixture
def cluster():
    return running(SHAPES["three"])


def switch_off(cluster, name):
    cluster.world.hosts[name].power_off()
    cluster.world.clock.sleep(60)
    cluster.world.rest()


def send_away(cluster, name):
    cluster.host_variables[name] = AWAY
    cluster.succeed("site")
    switch_off(cluster, name)


def bring_back(cluster, name, **variables):
    cluster.world.hosts[name].boot()
    cluster.world.rest()
    del cluster.host_variables[name]
    return cluster.run("site", **variables)


def is_cordoned(cluster, name):
    return bool(cluster.store.all("nodes")[f"/{name}"]["spec"].get("unschedulable"))


def web_pods_on(cluster, name):
    pods = cluster.store.all("pods").items()
    return [own for own, pod in pods if "/web-" in own and pod["spec"]["nodeName"] == name]


def complaints(cluster):
    cluster.world.rest()
    return [*judge.is_well(cluster, cluster), *judge.nothing_is_left(cluster), *cluster.world.harm]


def test_a_worker_is_drained_once_and_then_never_asked(cluster):
    assert web_pods_on(cluster, "w1")
    send_away(cluster, "w1")
    assert (web_pods_on(cluster, "w1"), is_cordoned(cluster, "w1")) == ([], True)
    assert cluster.succeed("site").titles == []
    for playbook in ("site", "restart", "reboot", "certificates", "upgrade"):
        result = cluster.succeed(playbook, restart=[KUBELET])
        assert "The host is in maintenance, so this run passes over it" in result.text
        assert "w1" not in dict(result.requests)
    assert is_cordoned(cluster, "w1")


def test_a_node_that_has_died_is_held_with_no_drain(cluster):
    switch_off(cluster, "w1")
    assert "lockstep_in_maintenance" in cluster.run("site", feature_gates={GATE: True}).text
    cluster.host_variables["w1"] = AWAY
    result = cluster.succeed("site", feature_gates={GATE: True})
    assert "Cordon w1, and hold it for maintenance" in result.titles
    assert "out-of-service" in result.text
    assert is_cordoned(cluster, "w1")


def test_a_cordon_that_was_lifted_by_hand_comes_back(cluster):
    cluster.host_variables["w1"] = AWAY
    cluster.succeed("site")
    del cluster.store.all("nodes")["/w1"]["spec"]["unschedulable"]
    cluster.succeed("site")
    assert is_cordoned(cluster, "w1")


def test_one_run_catches_up_on_settings_certificates_and_two_versions(cluster):
    send_away(cluster, "w1")
    own = cluster.world.hosts["w1"]
    certificate = own.files.text(KUBELETS_OWN)
    cluster.succeed("certificates")
    cluster.variables |= {"kubernetes_version": "1.34.3", "upgrade_via": ["1.33.4"]}
    cluster.succeed("upgrade")
    cluster.variables["feature_gates"] = {GATE: False}
    cluster.variables["containerd_configuration"] = {"debug": {"level": "warn"}}
    cluster.succeed("site")

    result = bring_back(cluster, "w1")
    assert result.ok, result.text
    assert complaints(cluster) == []
    everywhere = {(one.version, one.gates[GATE]) for one in processes(cluster, WITH_GATES)}
    assert everywhere == {("1.34.3", False)}
    assert "debug" in own.files.text("/etc/containerd/config.toml")
    assert own.files.text(KUBELETS_OWN) != certificate
    assert cluster.succeed("site").titles == []


def test_a_node_stays_cordoned_until_site_has_proved_it(cluster, monkeypatch):
    send_away(cluster, "w1")
    with monkeypatch.context() as patch:
        patch.setattr(
            Reach, "serve", lambda self, _: [replace(t, error="dropped") for t in self.targets]
        )
        result = bring_back(cluster, "w1")
    assert "w1 stays cordoned" in result.text
    assert "still held for maintenance" in cluster.succeed("restart", restart=[KUBELET]).text
    assert is_cordoned(cluster, "w1")
    assert "still held" not in cluster.succeed("site").text
    assert complaints(cluster) == []


def test_a_control_plane_node_catches_up_on_a_flag(cluster):
    send_away(cluster, "cp1")
    cluster.variables |= FLAG
    # Two API servers are down at a time, which the operator has asked for.
    cluster.succeed("site")
    assert all("while the API server on [cp1] was down" in harm for harm in cluster.world.harm)
    cluster.world.harm.clear()
    assert bring_back(cluster, "cp1").ok
    assert complaints(cluster) == []
    assert all("--event-ttl=2h" in one.argv for one in processes(cluster, [API]))


ISSUERS = ["https://other.example", "https://kubernetes.default.svc.cluster.local"]


@pytest.mark.parametrize(
    ("away", "playbook", "variables", "refusal"),
    [
        ("w1", "site", {"control_plane_endpoint": OTHER_ENDPOINT}, "could lock out w1"),
        ("w1", "site", {"extra_args": {API: {"client-ca-file": f"{PKI}/other.crt"}}}, "could lock out w1"),
        ("cp3", "site", {"encryption_keys": [key("first")]}, "could lock out cp3"),
        ("cp3", "site", {"extra_args": {API: {"service-account-issuer": ISSUERS}}}, "could lock out cp3"),
        ("cp3", "site", {"extra_args": {"etcd": {"snapshot-count": "5000"}}}, "etcd needs all of its other"),
        ("cp3", "reboot", {}, "etcd needs all of its other"),
        ("cp3", "certificates", {}, "etcd needs all of its other"),
        ("cp3", "upgrade", {"kubernetes_version": "1.33.4"}, "cp3 is in maintenance"),
    ],
)  # fmt: skip
def test_what_would_lock_it_out_or_cost_the_quorum_is_refused(
    cluster, away, playbook, variables, refusal
):
    send_away(cluster, away)
    result = cluster.run(playbook, **variables)
    assert refusal in result.text
    assert (result.ok, result.plans) == (False, [])


def test_a_second_member_of_three_is_refused(cluster):
    send_away(cluster, "cp3")
    cluster.host_variables["cp2"] = AWAY
    assert "1 healthy of its 3 members, and no quorum" in cluster.run("site").text
    assert not is_cordoned(cluster, "cp2")


def test_the_only_control_plane_node_is_refused():
    cluster = running(SHAPES["one"])
    cluster.host_variables["cp1"] = AWAY
    result = cluster.run("site")
    assert "Every control-plane host is in maintenance" in result.text
    assert result.requests == []


def test_a_host_that_has_no_node_is_not_taken_for_drained():
    cluster = running(SHAPES["one"], ("w2",))
    cluster.hosts.append("w2")
    cluster.host_variables["w2"] = AWAY
    assert "no node with this host's name" in cluster.run("site").text
    assert cluster.succeed("site", allow=["node-in-maintenance:w2"]).titles == []


def test_a_node_in_maintenance_can_be_removed(cluster):
    send_away(cluster, "w1")
    cluster.succeed("remove_node", remove=["w1"])
    assert "/w1" not in cluster.store.all("nodes")


def test_a_flag_of_the_api_server_does_not_wait_for_a_worker_that_is_down(cluster):
    switch_off(cluster, "w1")
    result = cluster.run("site", **FLAG)
    assert "w1 is unreachable" in result.text
    assert all("--event-ttl=2h" in one.argv for one in processes(cluster, [API]))


def test_a_node_returns_before_another_goes(cluster):
    send_away(cluster, "w1")
    cluster.host_variables["cp3"] = AWAY
    assert bring_back(cluster, "w1").titles[-2:] == [
        "End the maintenance of w1, and uncordon it",
        "Drain cp3, and hold it for maintenance",
    ]
    assert (is_cordoned(cluster, "w1"), is_cordoned(cluster, "cp3")) == (False, True)


def test_a_node_that_is_still_out_of_service_is_refused(cluster):
    send_away(cluster, "w1")
    taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
    cluster.store.all("nodes")["/w1"]["spec"]["taints"].append(taint)
    assert (
        "kubectl taint node w1 node.kubernetes.io/out-of-service-" in bring_back(cluster, "w1").text
    )
    cluster.store.all("nodes")["/w1"]["spec"]["taints"].remove(taint)
    cluster.succeed("site")
    assert complaints(cluster) == []


def test_a_kubelet_whose_certificate_has_expired_gets_a_new_one(cluster):
    send_away(cluster, "w1")
    expired = pki.issue("CN=system:node:w1", pki.issue("CN=ca"), days=-1)
    files = cluster.world.hosts["w1"].files
    files.put(KUBELETS_CLIENT, expired.pem + expired.key)
    result = bring_back(cluster, "w1")
    assert result.ok, result.text
    assert expired.pem not in files.text(KUBELETS_CLIENT)
    assert complaints(cluster) == []
