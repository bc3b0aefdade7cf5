"""Matching, differences, manifests and proxies, and what prevents a silent webhook."""

import copy
import json
import time

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import (
    Instance,
    Observed,
    Webhook,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import result
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube import kubeconfig
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.proxy import proxy_for
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render import containerd as runtime
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.webhooks import (
    changes,
    manifest,
    matching,
)
from ansible_collections.lockstep.kubeadm.tools import pki
from control_plane import encoded
from hypothesis import given
from hypothesis import strategies as st
from support import cluster, flags, found, inventory, lint
from webhook import configuration, pod

PROXY = "http://proxy.example.com:3128"


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "a.b.svc", False), ("*", "a.b.svc", True), (" x, .SVC ", "a.b.svc", True), ("svc", "a.b.svc", True),
        ("*.svc", "a.b.svc", True), (".svc.cluster.local,10.96.0.0/12", "a.b.svc", False), ("vc", "a.b.svc", False),
        (".a.b.svc", "a.b.svc", False), (".svc:443", "a.b.svc", True), (".svc:80", "a.b.svc", False),
        ("10.96.0.0/12", "10.111.0.1", True), ("10.96.0.0/12", "10.112.0.1", False), ("0.1", "10.0.0.1", False),
        ("[fd00::1]:443", "fd00:0::1", True), ("fd00::/8", "10.0.0.1", False), ("", "127.0.0.2", True), ("", "localhost", True),
    ],
)  # fmt: skip
def test_no_proxy_is_read_as_go_reads_it(no_proxy, host, direct):
    assert proxy_for({"https_proxy": PROXY, "NO_PROXY": no_proxy}, host, 443) == (
        "" if direct else PROXY
    )


def test_the_no_proxy_that_site_writes_covers_the_clusters_names_and_subnets():
    model = inventory(
        http_proxy=PROXY,
        control_plane_endpoint="api.example.com:6443",
        pod_subnet="10.8.0.0/16,fd00:1::/56",
        service_subnet="10.9.0.0/16,fd00:2::/112",
        cluster_configuration={"networking": {"dnsDomain": "k8s.internal"}},
    )
    environment = runtime.proxy_environment(model.cluster, model.hosts["cp1"])
    inside = ("hook.spark.svc", "hook.spark.svc.k8s.internal", "api.example.com", "10.8.3.4", "10.9.0.1", "fd00:1::5", "fd00:2::1")  # fmt: skip
    assert {proxy_for(environment, host, 443) for host in inside} == {""}
    assert proxy_for(environment, "registry.k8s.io", 443) == PROXY


@pytest.mark.parametrize(
    ("given", "off"),
    [
        ({"disable_admission_plugins": "Priority, MutatingAdmissionWebhook"}, ["Mutating"]),
        ({"admission_control": "MutatingAdmissionWebhook"}, ["Validating"]),
        ({"runtime_config": "admissionregistration.k8s.io/v1=false"}, ["Mutating", "Validating"]),
        ({"runtime_config": "api/all=false,admissionregistration.k8s.io/v1"}, []),
        ({"enable_admission_plugins": "NodeRestriction"}, []),
    ],
)
def test_arguments_that_switch_webhooks_off_get_a_warning(tmp_path, given, off):
    arguments = {"kube-apiserver": {name.replace("_", "-"): value for name, value in given.items()}}
    for findings in (
        lint(tmp_path, cluster(body=flags("apiServer", **given))),
        inventory(extra_args=arguments).findings,
    ):
        assert found(findings, "warning") == {
            ("webhook-disabled", f"{kind}AdmissionWebhook") for kind in off
        }


@pytest.mark.parametrize(("no_proxy", "warned"), [("10.96.0.0/12", True), (".svc", False)])
def test_a_proxy_in_the_api_servers_variables_gets_a_warning(tmp_path, no_proxy, warned):
    variables = [{"name": "HTTPS_PROXY", "value": PROXY}, {"name": "NO_PROXY", "value": no_proxy}]
    findings = lint(tmp_path, cluster(body=f"apiServer: {json.dumps({'extraEnvs': variables})}"))
    assert [f.code for f in findings] == ["webhook-proxy"] * warned


@pytest.mark.parametrize(
    ("backend", "environment", "codes"),
    [
        ({}, {}, []),
        ({"route": "dial tcp: i/o timeout"}, {}, ["webhook-unreachable"]),
        ({"route": "proxyconnect tcp"}, {"HTTPS_PROXY": PROXY, "NO_PROXY": ".svc"}, []),
        ({"route": "not allowed"}, {}, ["unverified"]),
        # It listens on the pod's address alone, where a port-forward does not reach.
        ({"state": "closed"}, {}, ["unverified"]),
    ],
)
def test_the_route_from_the_api_server(backend, environment, codes):
    target = {
        "caBundle": encoded(pki.issue("CN=ca").pem),
        "service": {"namespace": "n", "name": "s"},
    }
    sound = {"place": "p", "state": "trusted", "detail": "", "certificate": "", "address": "10.244.1.1", "port": "1", "route": "reached"}  # fmt: skip
    webhook = Webhook("mutating", "c", configuration("a", target)["webhooks"][0], "", {"ports": [{"port": 443}]}, 1, 1, [sound | backend])  # fmt: skip
    server = Instance(
        "cp1", "kube-apiserver", source="metrics", flags={}, environment=environment, admission={}
    )
    observed = Observed("", instances=[server], webhooks=[webhook], backed_up=int(time.time()))
    assert [finding.code for finding in result.judge(observed).findings] == codes


HPA = matching.Request(
    "autoscaling", "v2", "hpas", "n", {"a": "1"}, {"b": "2"}, frozenset({"v1", "v2"})
)
ALL = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}


def selector(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("rule", "fields", "why"),
    [
        ({}, {}, None),
        ({"resources": ["*/*"], "scope": "Namespaced"}, {}, None),
        ({"apiVersions": ["v1"]}, {}, None),
        ({"apiVersions": ["v1"]}, {"matchPolicy": "Exact"}, "has apiVersions v1"),
        ({"resources": ["hpas/status", "*/scale"]}, {}, "has resources hpas/status and */scale"),
        ({"apiGroups": [""]}, {}, "has apiGroups core"),
        ({"operations": ["UPDATE"]}, {}, "has operations UPDATE"),
        ({"scope": "Cluster"}, {}, "has scope Cluster"),
        ({}, {"rules": None}, "no rules"),
        ({}, {"namespaceSelector": selector("x", "NotIn", "1"), "objectSelector": selector("b", "In", "1", "2")}, None),
        ({}, {"namespaceSelector": selector("a", "NotIn", "1")}, "wants a notin (1), and the namespace n has a=1"),
        ({}, {"objectSelector": selector("b", "DoesNotExist")}, "wants !b, and the object has b=2"),
    ],
)  # fmt: skip
def test_matching(rule, fields, why):
    excluded = matching.exclusion({"rules": [ALL | rule], **fields}, HPA)
    assert why in excluded.why if why else excluded is None


NAMES = st.sampled_from(["name", "a", "b"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=12,
)


def slots(tree):
    for key, child in (
        tree.items()
        if isinstance(tree, dict)
        else enumerate(tree)
        if isinstance(tree, list)
        else ()
    ):
        yield tree, key
        yield from slots(child)


@given(DATA, st.data())
def test_any_change_shows_and_nothing_else(value, data):
    sent = {"spec": value}
    got = copy.deepcopy(sent)
    assert list(changes.between(sent, got)) == []
    holder, key = data.draw(st.sampled_from(list(slots(got))))
    holder[key] = "changed"
    assert "changed" in str([change for change in changes.between(sent, got) if not change.default])


def test_a_webhooks_value_in_a_defaulted_field_is_no_default():
    got = {
        "spec": {
            "schedulerName": "volcano",
            "dnsPolicy": "ClusterFirst",
            "containers": [{"name": "b"}, {"name": "a"}],
        }
    }
    listed = changes.between({"spec": {"containers": [{"name": "a"}, {"name": "b"}]}}, got)
    assert [c.path for c in listed if not c.default] == [
        "spec.containers (order)",
        "spec.schedulerName",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_as_people_save_it(encoding):
    text = f"```yaml\n---\n{yaml.dump(pod('a'))}---\n```".replace("\n", "\r\n").replace(
        ": ", ":\xa0"
    )
    assert [subject.body for subject in manifest.read(text.encode(encoding), "m")] == [pod("a")]


def test_a_stateful_sets_pod_has_its_claims():
    spec = {
        "template": {"spec": pod("a")["spec"]},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
    }
    _, its_pod = manifest.read(
        json.dumps({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": spec}).encode(), "m"
    )
    assert [volume["name"] for volume in its_pod.body["spec"]["volumes"]] == ["data"]


@pytest.mark.parametrize(
    ("text", "said"),
    [("", "has 0 objects"), ("a: 1\n\tb: 2", "m:2: This is not valid YAML"), ("---\nkind: Pod\napiVersion: ../v1", "m:2: this is not an object"), (f"---\n{yaml.dump(pod('a'))}" * 51, "from 1 to 50")],
)  # fmt: skip
def test_a_bad_manifest_is_refused(text, said):
    with pytest.raises(Refusal, match=said):
        manifest.read(text.encode(), "m")


KEYS = st.sampled_from("apiVersion kind metadata labels spec template containers items name contexts context clusters cluster server users user current-context".split())  # noqa: SIM905 # fmt: skip
DOCUMENT = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(["v1", "List", "a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=5),
)


@given(st.dictionaries(KEYS, DOCUMENT), st.booleans())
def test_any_document_is_read_or_refused(document, heading):
    data = json.dumps(({"apiVersion": "v1", "kind": "List"} if heading else {}) | document).encode()
    for read in (
        lambda: manifest.read(data, "m"),
        lambda: kubeconfig.choose([kubeconfig.parse(data, "m")]),
    ):
        try:
            outcome = read()
        except Refusal as refusal:
            outcome = refusal.fix
        assert outcome
