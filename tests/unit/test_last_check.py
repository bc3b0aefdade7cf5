"""The last check of a run says ok only of what it has read, and found well."""

from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply.guards import SaveSnapshot
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.network.probe_pods import (
    EndProbes,
    ProbePod,
    Probes,
    StartProbes,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.configmaps import ConfigMaps
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import EtcdMember
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import overview
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import NodeFiles
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.inspection import (
    Inspection,
    Manifest,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import Instance
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    EtcdState,
    Overview,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import Plan, Procedure
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.run import Run
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.network import (
    planner as pod_network,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.network.steps import (
    ProveTraffic,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling import plans
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling.steps import Snapshot
from facts import member, site_of
from support import found, inventory

MODEL = inventory()
POD = "spec: {containers: [{command: [program, --v=2]}]}"
PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
SETTINGS = {"mode": "iptables"}


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def node(annotations=(), **spec):
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"annotations": dict.fromkeys(annotations, "true")}
    return overview.registered({"metadata": metadata, "spec": spec, "status": status})


def site(w1=None, kubelet=SETTINGS, proxy=SETTINGS, texts=(), api_fault="", **cluster):
    """A healthy cluster of cp1 and w1, but for what is given."""
    healthy = {
        "nodes": {"cp1": node(["lockstep.kubeadm/network-proved"]), "w1": w1 or node()},
        "configmaps": ConfigMaps({"kube-proxy": "mode: iptables"}),
        "etcd": EtcdState(True, [EtcdMember("cp1")]),
    }
    files = NodeFiles({**dict.fromkeys(PODS, POD), "kubelet": "mode: iptables", **dict(texts)})
    facts = {
        "cp1": member(MODEL, "cp1", files=files, cluster=Overview(**healthy | cluster), api_fault=api_fault),
        "w1": member(MODEL, "w1", files=files),
    }  # fmt: skip
    facts["cp1"].processes["kube-proxy"].settings = SETTINGS
    facts["w1"].processes["kube-proxy"].settings = proxy
    kubelets = {
        "cp1": Instance("cp1", "kubelet", settings=SETTINGS),
        "w1": Instance("w1", "kubelet", settings=kubelet),
    }
    return site_of(MODEL, facts, inspection=Inspection(kubelets))


def said(**state):
    findings = plans.judged_as_it_is(site(**state), Plan("site")).verification.findings
    return {(finding.severity, finding.code, finding.subject) for finding in findings}


def test_a_healthy_cluster_has_no_finding():
    assert said() == set()


@pytest.mark.parametrize(
    ("state", "subject"),
    [
        ({"kubelet": None}, "kubelet-configuration"),
        ({"proxy": None}, "kube-proxy-configuration"),
        ({"texts": {"kubelet": None}}, "kubelet"),
        ({"texts": {"kube-scheduler": None}}, "kube-scheduler"),
        ({"configmaps": ConfigMaps({"kube-proxy": None})}, "kube-proxy"),
        ({"etcd": EtcdState(fault="no answer")}, "etcd"),
    ],
)
def test_what_cannot_be_read_fails(state, subject):
    assert said(**state) == {("error", "unverified", subject)}


def test_an_api_server_that_answers_and_is_not_ready_fails():
    assert said(api_fault="etcd failed") == {("error", "cluster-unhealthy", "kube-apiserver")}


def test_a_member_that_is_down_fails_its_own_node_and_is_a_warning_elsewhere():
    etcd = EtcdState(True, [EtcdMember("cp1", "down"), EtcdMember("cp2", "down")])
    assert said(etcd=etcd) == {
        ("error", "cluster-unhealthy", "cp1"),
        ("warning", "cluster-unhealthy", "cp2"),
    }


@pytest.mark.parametrize(("fault", "alarm"), [("", "NOSPACE"), ("ALARM CORRUPT", "CORRUPT")])
def test_an_alarm_fails_and_refuses_a_plan_that_must_write(fault, alarm):
    etcd = EtcdState(True, [EtcdMember("cp1", fault, alarm=alarm)])
    assert said(etcd=etcd) == {("error", "cluster-unhealthy", "etcd")}

    def refusals(step, **options):
        return found(
            plans.plan("site", site(etcd=etcd), [Procedure([step])], [], **options).findings
        )

    assert refusals(Snapshot("cp1", SaveSnapshot(1))) == {("cluster-unhealthy", "etcd")}
    assert refusals(Snapshot("cp1", SaveSnapshot(1)), needs_writes=False) == set()
    assert refusals(plans.last_check(site())) == set()


@pytest.mark.parametrize("annotations", [[], [overview.CORDONED]])
def test_a_cordon_is_a_warning_whoever_has_set_it(annotations):
    cordoned = node(annotations, unschedulable=True)
    assert said(w1=cordoned) == {("warning", "node-cordoned", "w1")}


def tried_hosts(w1, **record):
    with_plugin = site(w1=w1)
    with_plugin.layout.manifests = [Manifest("plugin", "")]
    facts = with_plugin.facts["w1"]
    membership = replace(facts.membership, record=replace(facts.membership.record, **record))
    with_plugin.facts["w1"] = replace(facts, membership=membership)
    steps = pod_network.steps(with_plugin)
    return [host for step in steps if isinstance(step, ProveTraffic) for host in step.hosts]


def test_a_node_whose_run_ended_right_after_its_join_is_tried_by_the_next():
    assert tried_hosts(node()) == ["w1"]


def test_a_node_that_is_proved_adopted_or_of_an_earlier_release_is_not_tried():
    assert tried_hosts(node([overview.PROVED])) == []
    assert tried_hosts(node(), adopted=True) == []
    assert tried_hosts(node(), needs_network_proof=False) == []


@pytest.mark.parametrize(("allowed", "settled"), [([], []), (["pod-network:untried"], ["w1"])])
def test_a_node_that_could_not_be_tried_is_tried_again_unless_that_is_accepted(allowed, settled):
    ended = []

    def send(_host, request):
        if isinstance(request, EndProbes):
            ended.append(request.settled)
        return Probes([ProbePod("cp1"), ProbePod("w1", fault="refused", excused=True)])

    run = Run(Plan("site", leader_host="cp1", hosts={"cp1": "cp1", "w1": "w1"}), send)
    ProveTraffic(["w1"], StartProbes(["cp1", "w1"], "1.32.3", "", 1), "", allowed).perform(run)
    assert ended == [settled]
