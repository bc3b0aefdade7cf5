"""The top of an audit, for states that the lab does not stage."""

from datetime import UTC, datetime

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.gather import observe
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import EtcdPod
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import (
    page,
    prometheus,
    result,
    vitals,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.client import connect
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.config import Config
from ansible_collections.lockstep.kubeadm.tools import pki
from facts import audit_of
from prometheus_client.parser import text_string_to_metric_families
from simulation.loopback import Loopback
from support import inventory

NOW, PLANES = datetime.now(UTC), ("cp1", "cp2", "cp3")


def read(tmp_path, **settings):
    with Loopback.of(**settings).running(tmp_path) as path, connect(str(path)) as client:
        return observe(client, 60)


@pytest.fixture
def observed(tmp_path):
    found = read(tmp_path, control_planes=3)
    found.etcd = [EtcdPod(name, size=10 << 20, quota=100 << 20) for name in PLANES]
    return found


def said(observed):
    return {(f.severity, f.code, f.host) for f in result.judge(observed, now=NOW).findings}


def test_a_whole_cluster_has_no_finding(observed):
    assert said(observed) == set()
    assert [v.text for v in result.judge(observed).vitals][:2] == ["3 of 3 ready", "3 of 3 healthy"]


def test_an_api_server_that_is_not_ready(tmp_path):
    found = read(tmp_path, refused={"^/readyz": (500, "[-]etcd failed")})
    assert said(found) == {("error", "cluster-unhealthy", "cp1")}


def test_a_node_with_no_member_and_a_member_with_no_node(observed):
    del observed.etcd[2]
    observed.etcd_members = {"cp1": "", "old": "no answer"}
    assert said(observed) == {("error", "cluster-unhealthy", name) for name in ("cp3", "old")}


def test_a_member_that_only_the_others_know_to_be_unwell(observed):
    observed.etcd_members = {"cp1": "", "cp2": "it is still a learner", "cp3": ""}
    assert said(observed) == {("error", "cluster-unhealthy", "cp2")}


@pytest.mark.parametrize(
    ("size", "findings"), [(79, set()), (80, {("warning", "etcd-full", "cp2")})]
)
def test_the_quota(observed, size, findings):
    observed.etcd[1].size = size << 20
    assert said(observed) == findings


@pytest.mark.parametrize(
    ("days", "findings"), [(6.9, set()), (7.1, {("warning", "backup-old", None)})]
)
def test_the_age_of_the_backup(observed, days, findings):
    observed.backed_up = int(NOW.timestamp() - days * 86400)
    assert said(observed) == findings


def test_a_cluster_that_was_never_backed_up(tmp_path):
    loopback = Loopback.of()
    loopback.cluster.store.all("configmaps")["kube-system/kubeadm-config"]["metadata"].pop(
        "annotations"
    )
    with loopback.running(tmp_path) as path, connect(str(path)) as client:
        assert said(observe(client, 60)) == {("warning", "backup-missing", None)}


def test_a_cordoned_node(tmp_path):
    def cordon(item):
        if item["metadata"]["name"] == "w2":
            item["spec"]["unschedulable"] = True

    assert said(read(tmp_path, tweak=cordon)) == {("warning", "node-cordoned", "w2")}


@pytest.mark.parametrize("component", ["kubelet", "kube-proxy"])
def test_a_configuration_that_was_not_read(observed, component):
    instance = next(i for i in observed.instances if (i.node, i.component) == ("w1", component))
    instance.settings = None
    assert said(observed) == {("error", "unverified", "w1")}


def test_an_alarm_of_an_external_etcd(observed):
    observed.etcd = []
    observed.etcd_members = {"https://192.0.2.5:2379": "ALARM NOSPACE"}
    assert said(observed) == {("error", "cluster-unhealthy", None)}


def test_a_served_certificate_near_its_end(observed):
    observed.etcd[0].certificate = pki.issue("CN=etcd", days=5).pem
    assert said(observed) == {("warning", "certificate-expiry", "cp1")}


@pytest.mark.parametrize(
    ("holders", "asked", "wrong"),
    [
        (["cp1"], PLANES, False),
        (PLANES[:2], PLANES, True),
        ([], PLANES, True),
        ([], PLANES[:2], False),
    ],
)
def test_the_virtual_address_is_on_just_one_host(observed, holders, asked, wrong):
    model = inventory(
        {n: {} for n in PLANES}, control_plane_endpoint="192.0.2.100:8443", virtual_address=True
    )
    seen = [
        audit_of(model.hosts[n], facts={"addresses": ["192.0.2.100"] * (n in holders)})
        for n in asked
    ]
    found = [
        f.subject
        for v in vitals.judge(observed, Config(None), model.nodes, seen, NOW)
        for f in v.findings
    ]
    assert found == ["virtual-address"] * wrong


@pytest.mark.parametrize(("age", "late"), [(3600, False), (9000, True), (None, True)])
def test_a_timer_that_has_stopped(observed, age, late):
    model = inventory(backup_seconds=3600)
    seen = [audit_of(model.hosts["cp1"], snapshot_age=age)]
    found = [
        f.code
        for v in vitals.judge(observed, Config(None), model.nodes, seen, NOW)
        for f in v.findings
    ]
    assert found == ["backup-old"] * late


def test_names_stay_text_for_prometheus_and_in_the_page(observed):
    observed.etcd_members = {(name := '<b>"a\\n"\n'): "down"}
    audit = result.judge(observed)
    families = {f.name: f.samples for f in text_string_to_metric_families(prometheus.text(audit))}
    healthy = {s.labels["member"]: s.value for s in families["lockstep_etcd_member_healthy"]}
    assert healthy == dict.fromkeys(PLANES, 1) | {name: 0}
    assert [s.value for s in families["lockstep_audit_findings"]] == [1, 0, 0]
    html = page.html(audit)
    assert html.index("3 of 4 healthy") < html.index('id="map"')
    assert "<b>" not in html
