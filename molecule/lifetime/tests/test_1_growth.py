"""One node with no endpoint becomes three behind a virtual address."""

import base64
import json
import os
from functools import partial

import pytest

CONTROL_PLANE = ("cp1", "cp2", "cp3")
NODES = (*CONTROL_PLANE, "w1")
ALONE = {"lockstep_control_plane_endpoint": None, "lockstep_virtual_address": False}
# It grows behind this one, and then moves to the inventory's.
FIRST = {"lockstep_control_plane_endpoint": "192.0.2.101:9443"}
KEY = {"name": "first", "secret": base64.b64encode(os.urandom(32)).decode()}
ENCRYPTION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "EncryptionConfiguration",
    "resources": [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": [KEY]}}]}],
}


@pytest.fixture
def play(play):
    """The certificates have another name than the inventory's, until a later test."""
    former = ["former.example.com"]
    return partial(play, api_names=former, etcd_names=former, peer_names=former)


def servers(node, kubectl, names):
    """Of all that is to follow the endpoint."""
    command = "grep -hs server: /etc/kubernetes/{admin,super-admin,kubelet}.conf; true"
    texts = [node(name).check_output("bash -c %s", command) for name in names]
    texts.append(
        kubectl("-nkube-public", "get", "configmap/cluster-info", "-ojsonpath={.data.kubeconfig}")
    )
    texts.append(kubectl("config", "view"))
    for name in names:
        inside = "/proc/$(pgrep -x kube-proxy)/root/var/lib/kube-proxy/kubeconfig.conf"
        texts.append(node(name).check_output(f"cat {inside}"))
    return {line.split()[-1] for text in texts for line in text.splitlines() if "server:" in line}


def test_one_node_is_made(play, only, node, pod):
    for name in CONTROL_PLANE:
        script = "umask 077; mkdir -p /srv/secrets; echo %s > /srv/secrets/encryption.yaml"
        node(name).check_output(script, json.dumps(ENCRYPTION))
    run = play("site", inventory=only("cp1"), **ALONE)
    assert run.ok, str(run)
    pod("witness", "w1", "exec busybox sleep 86400")


def test_an_endpoint_that_leads_nowhere_moves_nothing_and_can_be_taken_back(
    play, only, node, kubectl, converged
):
    inventory = only("cp1")
    nowhere = ALONE | {"lockstep_control_plane_endpoint": "192.0.2.12:7443", "lockstep_timeout": 40}
    run = play("site", inventory=inventory, **nowhere)
    assert "does not lead to this cluster" in run.text, str(run)
    assert servers(node, kubectl, ("cp1", "w1")) == {"https://192.0.2.11:6443"}

    run = play("site", inventory=inventory, **ALONE)
    assert run.ok, str(run)
    converged(inventory=inventory, **ALONE)


def test_it_grows_to_three_in_one_run(play, node, kubectl, configmaps, witness, converged):
    before = witness()
    run = play("site", **FIRST)
    assert run.ok, str(run)
    assert servers(node, kubectl, NODES) == {"https://192.0.2.101:9443"}
    assert "controlPlaneEndpoint: 192.0.2.101:9443" in configmaps()["kubeadm-config"]
    assert kubectl("get", "nodes", "--no-headers").count(" Ready ") == 4
    assert witness() == before
    converged(**FIRST)


def test_the_former_virtual_address_works_until_all_have_moved(
    play, node, kubectl, probe_of, converged
):
    former = probe_of("https://192.0.2.101:9443/readyz")
    running = play("site", wait=False)
    lines = []
    for line in running.stdout:
        lines.append(line.decode())
        if b"] Restart kube-proxy on w1" in line:
            rounds = former.stop()
    assert running.wait() == 0, "".join(lines[-25:])
    failed = [when for when, said in rounds.items() if any(said)]
    print(f"The former address failed in {len(failed)} of {len(rounds)} rounds")
    assert len(failed) < len(rounds) / 20
    assert servers(node, kubectl, NODES) == {"https://192.0.2.100:8443"}
    addresses = "".join(node(name).check_output("ip -o address") for name in CONTROL_PLANE)
    assert [addresses.count(address) for address in ("192.0.2.101", "192.0.2.100")] == [0, 1]
    converged()
