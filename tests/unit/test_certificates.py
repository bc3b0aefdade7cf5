"""The plans of a renewal, of new names and of a new endpoint. The scenario lifetime carries them out."""

import time
from dataclasses import replace

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import certificates as actions
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.endpoint import pointed
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.configmaps import ConfigMaps
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import EtcdMember
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.certificates import (
    AUTHORITIES,
    ISSUED,
    KUBELET_CLIENT,
    PKI,
    Certificates,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import NodeFiles
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    KUBELET_CONF,
    STATIC_PODS,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    EtcdState,
    Overview,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import server_names as names
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster.needs import Needs
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import Guard
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.certificates import (
    planner as certificates,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.endpoint import (
    planner as endpoint,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.site import planner as site
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.upgrade import refusals
from ansible_collections.lockstep.kubeadm.tools import pki
from control_plane import encoded
from facts import answering, member, site_of
from support import found, inventory, write_tree

HOSTS, API = ("cp1", "cp2", "cp3", "w1"), "kube-apiserver"
FOLLOWERS = ["kube-controller-manager", "kube-scheduler"]
CAS = {name: pki.issue(f"CN={name}", days=3000) for name in AUTHORITIES}
POD = yaml.dump({"spec": {"containers": [{"command": ["x"]}]}})


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def held(name, days=200, has=("lb",), **changes):
    pems = {
        f"{PKI}/ca.crt": CAS["ca"].pem,
        KUBELET_CLIENT: pki.issue("CN=node", CAS["ca"], days=days).pem,
    }
    if name.startswith("w"):
        return Certificates(pems=pems)
    pems |= {f"{PKI}/{name}.crt": ca.pem for name, ca in CAS.items()}
    for kind, issued in ISSUED.items():
        own = has if kind == "apiserver" else ()
        pems[issued.path(PKI)] = pki.issue(f"CN={kind}", CAS[issued.authority], own, days).pem
    return replace(Certificates(PKI, pems, AUTHORITIES), **changes)


def cluster(certificates=(), overview=None, hosts=HOSTS, live=None, endpoints=(), **variables):
    model = inventory({name: {} for name in hosts}, **{"control_plane_endpoint": "lb"} | variables)
    texts = {
        "kubeadm-config": yaml.dump({"controlPlaneEndpoint": "lb"} | (live or {})),
        "kubelet-config": "{}",
        "kube-proxy": None,
    }
    overview = overview or Overview(configmaps=ConfigMaps(texts, endpoints=endpoints))
    files = NodeFiles(dict.fromkeys(STATIC_PODS, POD) | {"kubelet": "{}"})
    own = {name: held(name) for name in hosts} | dict(certificates)
    facts = {
        name: member(
            model, name, certificates=own[name], cluster=overview, files=files, time=time.time()
        )
        for name in hosts
    }
    return site_of(model, facts)


def restarts(plan):
    assert not found(plan.findings), plan.findings
    return [(list(s.hosts), list(s.restarts)) for s in plan.summaries if s.restarts]


def test_a_renewal_takes_one_node_at_a_time_behind_the_guard():
    plan = certificates.plan(cluster(), answering())
    assert restarts(plan) == [([h], c) for h in HOSTS[:3] for c in (["etcd"], [API], FOLLOWERS)]
    assert {step.guard for step in plan.steps if hasattr(step, "jobs")} == {Guard.HEALTHY}


def test_only_what_has_too_few_days_left():
    plan = certificates.plan(cluster({"cp2": held("cp2", 59)}, renew_days=60), answering())
    assert {host for hosts, _ in restarts(plan) for host in hosts} == {"cp2"}


def test_a_renewal_by_hand_gets_its_restart():
    behind = {"cp3": held("cp3", behind=["kube-scheduler"])}
    assert restarts(certificates.plan(cluster(behind, renew_days=60), answering())) == [
        (["cp3"], ["kube-scheduler"])
    ]


def test_one_of_two_members_of_etcd_does_not_restart():
    overview = Overview(etcd=EtcdState(True, [EtcdMember("cp1"), EtcdMember("cp2")]))
    plan = certificates.plan(cluster(overview=overview, hosts=("cp1", "cp2")), answering())
    assert not any("etcd" in components for _, components in restarts(plan))
    assert {"etcd-server", "etcd-peer"} <= set(plan.steps[1].requests["cp2"].names)


def test_a_revival_begins_with_the_workers_and_needs_no_api():
    dead = cluster({name: held(name, -1) for name in HOSTS}, Overview("401"))
    plan, planes = certificates.plan(dead, answering()), list(HOSTS[:3])
    assert restarts(plan) == [
        (["w1"], ["kubelet"]),
        (planes, ["etcd", API, "kubelet"]),
        (planes, FOLLOWERS),
    ]
    assert {step.guard for step in plan.steps} == {Guard.OFFLINE}
    (refusal,) = [f for f in site.plan(dead, answering()).findings if f.severity == "error"]
    assert "lockstep.kubeadm.certificates" in refusal.fix
    assert "401" not in refusal.message


def test_one_expired_kubeconfig_does_not_take_a_healthy_node_past_the_guard():
    own, path = held("cp2"), ISSUED["scheduler.conf"].path(PKI)
    own = replace(own, pems=own.pems | {path: pki.issue("CN=s", CAS["ca"], days=-1).pem})
    steps = [
        step
        for step in certificates.plan(cluster({"cp2": own}), answering()).steps
        if hasattr(step, "jobs")
    ]
    assert [s.describe().restarts for s in steps if s.guard is Guard.OFFLINE] == [
        ["kube-scheduler"]
    ]
    assert len(steps) == 10


def test_site_warns_once_a_node_before_the_end():
    findings = site.plan(
        cluster({"cp2": held("cp2", 29), "cp3": held("cp3", 31)}), answering()
    ).findings
    (warning,) = [f for f in findings if f.code == "certificate-expiry"]
    assert (warning.severity, warning.host) == ("warning", "cp2")
    assert "lockstep.kubeadm.certificates" in warning.fix


def test_an_api_that_is_down_for_another_reason_restarts_nothing():
    plan = certificates.plan(cluster(overview=Overview("refused")), answering())
    assert (found(plan.findings), plan.steps) == ({("cluster-unhealthy", API)}, [])


def test_an_expired_ca_is_refused():
    own = held("cp1")
    own = replace(own, pems=own.pems | {f"{PKI}/ca.crt": pki.issue("CN=ca", days=-1).pem})
    assert found(certificates.plan(cluster({"cp1": own}), answering()).findings) == {
        ("certificate-expiry", f"{PKI}/ca.crt")
    }


@pytest.mark.parametrize(("days", "severity"), [(200, "warning"), (5, "error")])
def test_the_certificate_for_an_external_etcd_stops_a_renewal_only_near_its_end(days, severity):
    own = {"cp1": held("cp1", days, signers=["ca", "front-proxy-ca"])}
    findings = certificates.plan(cluster(own), answering()).findings
    assert [f.severity for f in findings if f.code == "certificate-external"] == [severity]


def new_names(has, live=(), stated=(), recorded=None, **more):
    made = cluster(
        {"cp1": held("cp1", has=has)},
        live={"apiServer": {"certSANs": list(live)}},
        cluster_configuration={"apiServer": {"certSANs": list(stated)}},
        **more,
    )
    own = made.members["cp1"]
    record = replace(own.record, names=recorded and {"apiserver": recorded})
    own = own._replace(
        facts=replace(own.facts, membership=replace(own.facts.membership, record=record))
    )
    for edit in names.with_new_names(made, own, [], []):
        return set(
            list(yaml.safe_load_all(edit.actions[0].signer.config))[1]["apiServer"]["certSANs"]
        )
    return None


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"has": ["lb", "by-hand"]}, None),
        ({"has": ["lb", "by-hand"], "stated": ["a"]}, {"lb", "by-hand", "a"}),
        ({"has": ["lb", "a"], "live": ["a"]}, {"lb"}),
        ({"has": ["lb", "a"], "recorded": ["a"]}, {"lb"}),
        ({"has": ["lb"], "live": ["a"], "stated": ["a"]}, {"lb", "a"}),
        ({"has": ["lb", "2001:db8::1"], "stated": ["2001:0DB8:0::1"]}, None),
        ({"has": ["lb"], "live": ["lb"]}, None),
        ({"has": ["lb"], "control_plane_endpoint": "new:8443"}, {"lb", "new"}),
    ],
)
def test_names(options, wanted):
    assert new_names(**options) == wanted


@pytest.mark.parametrize(
    ("wanted", "noted", "move"),
    [
        ("lb", (), None),
        ("lb:6443", (), None),
        ("lb:8443", (), ("https://lb:8443", ["https://lb:6443"])),
        ("lb", ["https://lb:6443", "https://new:1"], ("https://lb:6443", ["https://new:1"])),
        ("third", ["https://new:1"], ("https://third:6443", ["https://lb:6443", "https://new:1"])),
    ],
)
def test_a_move_is_begun_finished_or_undone(wanted, noted, move):
    assert cluster(control_plane_endpoint=wanted, endpoints=noted).move == move


def test_kube_proxy_moves_only_after_every_kubelet():
    known = cluster(control_plane_endpoint="new", hosts=("cp1", "w1"))
    for name, facts in known.facts.items():
        files = replace(facts.files, servers={KUBELET_CONF: "https://lb:6443"})
        known.facts[name] = replace(facts, files=files)
    steps = endpoint.finish(known, Needs(proxy="{}"), known.move, []).steps
    summaries = filter(None, (step.describe() for step in steps))
    assert [(*s.hosts, *s.restarts) for s in summaries if s.restarts] == [
        (host, component) for component in ("kubelet", "kube-proxy") for host in ("cp1", "w1")
    ]


def test_an_upgrade_changes_no_name_and_no_endpoint():
    made = cluster(
        control_plane_endpoint="new", cluster_configuration={"apiServer": {"certSANs": ["a"]}}
    )
    assert found(refusals.of_addresses(made)) == {
        ("change-refused", "controlPlaneEndpoint"),
        ("change-refused", "apiServer.certSANs"),
    }


@pytest.mark.parametrize(
    "form", ["    server: {}\n", '{{"server": "{}", "a": 1}}', "server: '{}'\r\n"]
)
def test_only_a_former_server_is_pointed_elsewhere(form):
    old, new, other = "https://old:6443", "https://[2001:db8::1]:1", "https://old:64430"
    assert pointed(form.format(old) + form.format(other), [old], new) == form.format(
        new
    ) + form.format(other)


@pytest.mark.parametrize("rotates", [True, False])
def test_a_kubelet_with_its_pair_in_its_kubeconfig_gets_the_new_one(tmp_path, rotates):
    text = "users:\n- user:\n    client-certificate-data: b2xk\n    client-key-data: b2xk\n"
    write_tree(tmp_path, {KUBELET_CONF: text} | ({KUBELET_CLIENT: "old"} if rotates else {}))
    pair = [encoded("certificate\n"), encoded("key\n")]
    written = {a.path: a.text for a in actions.GiveKubeletPair(pair).bound(Machine(str(tmp_path)))}
    user = yaml.safe_load(written.pop(KUBELET_CONF))["users"][0]["user"]
    if rotates:
        assert user == dict.fromkeys(("client-certificate", "client-key"), KUBELET_CLIENT)
        assert written == {KUBELET_CLIENT: "certificate\nkey\n"}
    else:
        assert (user, written) == (
            {"client-certificate-data": pair[0], "client-key-data": pair[1]},
            {},
        )
