"""Which components a step waits for, though it does not restart them."""

import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import STATIC_PODS
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import NOT_RUNNING
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster.model import Edit, Member
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Identity
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling import jobs
from facts import member
from support import inventory

API, MANAGER, SCHEDULER = "kube-apiserver", "kube-controller-manager", "kube-scheduler"


@pytest.mark.parametrize(
    ("restarted", "down", "expected"),
    [
        ([API], None, [MANAGER, SCHEDULER]),
        (["etcd"], None, [MANAGER, SCHEDULER]),
        (["kubelet", MANAGER], None, [SCHEDULER]),
        ([MANAGER], None, []),
        ([API], MANAGER, [SCHEDULER]),
        ([API], API, []),
    ],
)
def test_a_step_that_can_take_the_api_away_waits_for_those_that_were_well(
    restarted, down, expected
):
    model = inventory()
    facts = member(model, "cp1", api_fault="refused" if down == API else "")
    for pod in STATIC_PODS:
        facts.files.texts[pod] = json.dumps({"spec": {"containers": [{"command": [pod]}]}})
    if down:
        facts.processes[down].error = NOT_RUNNING
    node = Member(model.hosts["cp1"], Identity("cp1", tuple(facts.addresses)), "init", facts)
    edits = [Edit(component, {}, {}) for component in restarted]
    assert jobs.job(model.cluster, node, edits, "one").job.followers == expected
