"""lockstep audit against a simulated cluster, over real TLS and port-forwards."""

import json
import os
import pty
import subprocess
import sys

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import pack, unpack
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import components, samples
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.gather import observe
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import (
    Node,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import drift, result
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import values
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.client import connect
from hypothesis import given
from hypothesis import strategies as st
from simulation.loopback import Loopback
from support import inventory, lockstep, report

RESIZE, IMAGES = "InPlacePodVerticalScaling", "ImageVolume"
API, SCHEDULER, KUBELET, PROXY = "kube-apiserver", "kube-scheduler", "kubelet", "kube-proxy"


@pytest.fixture
def audit(tmp_path):
    def call(*options, cluster=None, **settings):
        with (cluster or Loopback.of(**settings)).running(tmp_path) as kubeconfig:
            return report("audit", "--kubeconfig", kubeconfig, "--timeout=60", *options)

    return call


@pytest.fixture
def observed(tmp_path):
    def call(**settings):
        with Loopback.of(**settings).running(tmp_path) as path, connect(str(path)) as client:
            return unpack(pack(observe(client, 60)))

    return call


def said(found):
    findings = found["findings"] if isinstance(found, dict) else map(vars, found.findings)
    return {(f["severity"], f["code"], f["subject"], f["host"]) for f in findings}


def test_a_healthy_cluster_in_pages_and_after_429(audit):
    cluster = Loopback.of(workers=260, control_planes=2, busy=True)
    found = audit("--strict", cluster=cluster)
    assert (found["findings"], found["exit"], len(found["instances"])) == ([], 0, 2 * 262 + 6)
    assert all(i["verified"] and i["gates"] == {RESIZE: True} for i in found["instances"])
    assert (
        cluster.requests["/api/v1/nodes"],
        cluster.requests["/api/v1/nodes/w9/proxy/metrics"],
    ) == (2, 2)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"control_planes": 3, "by_hand": {("cp2", API): {"gates": {RESIZE: True, IMAGES: True}}}},
            {("error", "gate-conflict", IMAGES, "cp2"), ("warning", "hand-edit", f"cp2/{API}", "cp2")},
        ),
        (
            {"by_hand": {("cp1", API): {"gates": {RESIZE: True, IMAGES: True}}}},
            {("warning", "gate-gap", IMAGES, "cp1"), ("warning", "hand-edit", f"cp1/{API}", "cp1")},
        ),
        (
            {"by_hand": {("cp1", SCHEDULER): {"gates": {RESIZE: False}}}},
            {("error", "gate-conflict", RESIZE, "cp1"), ("warning", "hand-edit", f"cp1/{SCHEDULER}", "cp1")},
        ),
        *(
            # With two nodes there is no majority, and the ConfigMap says which is the odd one.
            (
                {"workers": 1, "by_hand": {(node, component): {"gates": {}}}},
                {("error", "gate-conflict", RESIZE, node), ("warning", "hand-edit", f"{node}/{component}", node)},
            )
            for node, component in (("cp1", KUBELET), ("w1", KUBELET), ("w1", PROXY))
        ),
        ({"by_hand": {("cp1", SCHEDULER): {"flags": ["--profiling", "false"]}}}, {("warning", "hand-edit", f"cp1/{SCHEDULER}", "cp1")}),
        ({"by_hand": {("cp1", SCHEDULER): {"flags": ["--bind-address=0.0.0.0"]}}}, {("warning", "hand-edit", f"cp1/{SCHEDULER}", "cp1")}),
        ({"by_hand": {("w1", KUBELET): {"version": "1.32.1"}}}, {("note", "version-skew", KUBELET, "w1")}),
        ({"by_hand": {("w1", KUBELET): {"version": "1.29.4"}}}, {("warning", "version-skew", KUBELET, "w1")}),
        ({"by_hand": {("w1", KUBELET): {"version": "1.28.4"}}}, {("error", "version-skew", KUBELET, "w1")}),
        ({"by_hand": {("w1", PROXY): {"version": "1.33.0"}}}, {("error", "version-skew", PROXY, "w1")}),
        ({"by_hand": {("cp1", SCHEDULER): {"version": "1.30.3"}}}, {("error", "version-skew", SCHEDULER, "cp1")}),
    ],
)  # fmt: skip
def test_the_odd_one_is_named(audit, settings, expected):
    assert said(audit(**settings)) == expected


def test_a_gate_that_only_the_process_has_is_found(observed):
    """The kubelet publishes a static pod's flags late, or not at all."""
    found = observed(by_hand={("cp1", API): {"gates": {RESIZE: True, IMAGES: True}}})
    found.instances[0].flags["feature-gates"] = [f"{RESIZE}=true"]
    assert said(result.judge(found)) == {("warning", "gate-gap", IMAGES, "cp1")}


def test_an_accepted_finding_is_a_note(audit):
    settings = {"by_hand": {("cp1", API): {"gates": {RESIZE: True, IMAGES: True}}}}
    assert (audit(**settings)["exit"], audit("--strict", **settings)["exit"]) == (0, 1)
    assert audit("--strict", f"--allow=gate-gap:{IMAGES},hand-edit", **settings)["exit"] == 0


def test_nodes_that_hang_are_unverified_and_hold_up_nothing(tmp_path):
    with Loopback.of(hanging=frozenset({"w2"})).running(tmp_path) as kubeconfig:
        found = report("audit", "--kubeconfig", kubeconfig, "--timeout=0.5")
    silent = {f["subject"]: f["message"] for f in found["findings"] if f["host"] == "w2"}
    assert silent == {
        c: f"{c} did not show its gates: no answer in 0.5 s." for c in (KUBELET, PROXY)
    }
    assert [i["gates"] for i in found["instances"] if i["node"] == "w2"] == [{RESIZE: None}] * 2
    assert found["exit"] == 1


@pytest.mark.parametrize(
    ("refused", "subjects"),
    [
        ("portforward", {"etcd", "kube-controller-manager", SCHEDULER, PROXY}),
        ("/proxy/", {KUBELET}),
        ("^/metrics", {API}),
        ("/pods$", {"kube-controller-manager", SCHEDULER, "kube-proxy's pods", "etcd's pods"}),
        ("kubelet-config", {"kubelet-config"}),
        ("validatingwebhook", {"the webhooks"}),
    ],
)
def test_what_may_not_be_read_is_never_ok(audit, refused, subjects):
    found = audit(refused={refused: (403, "it is forbidden")})
    assert {f["subject"] for f in found["findings"]} == subjects
    assert all(f["code"] == "unverified" and "--rbac" in f["fix"] for f in found["findings"])
    assert found["exit"] == 1


def test_with_no_port_forward_the_configuration_is_shown_as_such(audit):
    found = audit(refused={"portforward": (500, "no")})
    scheduler = next(i for i in found["instances"] if i["component"] == SCHEDULER)
    assert (scheduler["source"], scheduler["verified"], scheduler["gates"]) == (
        "configuration",
        False,
        {RESIZE: True},
    )


def test_with_no_list_of_nodes_it_cannot_run(audit):
    assert audit(refused={"nodes$": (403, "no")})["exit"] == 2


def test_no_credential_goes_to_a_pod_that_a_worker_could_have_published(audit):
    def unlabel(item):
        if item["metadata"]["name"] == "cp2":
            item["metadata"]["labels"] = {}

    cluster = Loopback.of(control_planes=2, tweak=unlabel)
    assert {(code, host) for _, code, _, host in said(audit(cluster=cluster))} == {
        ("unverified", "cp2")
    }
    forwarded = {path.split("/")[-2] for path in cluster.requests if path.endswith("/portforward")}
    assert f"{SCHEDULER}-cp1" in forwarded
    # etcd is sent no credential.
    assert {pod for pod in forwarded if pod.endswith("-cp2")} == {"etcd-cp2"}


def test_missing_pods_unready_nodes_and_old_runtimes(audit):
    def tweak(item):
        name = item["metadata"]["name"]
        if name == f"{SCHEDULER}-cp1":
            item["metadata"]["annotations"] = {}
        if name.startswith(PROXY) and item["spec"]["nodeName"] == "w1":
            item["spec"]["nodeName"] = ""
        if name == "w2":
            item["status"]["conditions"] = [
                {"type": "Ready", "status": "False", "message": "no CNI"}
            ]
            item["status"]["nodeInfo"]["containerRuntimeVersion"] = "containerd://1.6.8"

    assert said(audit(tweak=tweak)) == {
        ("error", "unverified", SCHEDULER, "cp1"),
        ("error", "unverified", PROXY, "w1"),
        ("warning", "node-not-ready", "w2", "w2"),
        ("warning", "gate-needs-runtime", RESIZE, "w2"),
    }


def test_a_config_map_that_is_broken_or_behind(observed):
    found = observed()
    found.config_maps["kubelet-config"] = "a:\n\tb: 1"
    found.config_maps["kubeadm-config"] = found.config_maps["kubeadm-config"].replace(
        "1.32.3", "1.31.4"
    )
    assert said(result.judge(found)) == {
        ("error", "unverified", "kubelet-config", None),
        ("warning", "hand-edit", f"cp1/{API}", "cp1"),
    }


def compare(found, hosts=None, **variables):
    hosts = hosts or {"cp1": {}, "w1": {}, "w2": {}}
    model = inventory(hosts, **{"feature_gates": {RESIZE: True}, **variables})
    return {
        (code, subject, host) for _, code, subject, host in said(result.judge(found, model.nodes))
    }


EVERY_NODE = ("cp1", "w1", "w2")


@pytest.mark.parametrize(
    ("hosts", "variables", "expected"),
    [
        (None, {}, []),
        (None, {"feature_gates": {}}, [(RESIZE, node) for node in EVERY_NODE]),
        (None, {"feature_gates": {RESIZE: True, IMAGES: True}}, [(IMAGES, node) for node in EVERY_NODE]),
        (None, {"kubernetes_version": "1.32.4"}, [("version", node) for node in EVERY_NODE]),
        (None, {"extra_args": {API: {"profiling": False}}}, [("profiling", "cp1")]),
        (None, {"extra_args": {"etcd": {"snapshot-count": 5}}}, [("etcd.snapshot-count", None)]),
        (None, {"pod_subnet": "10.1.0.0/16"}, [("networking.podSubnet", None)]),
        (None, {"kube_proxy_configuration": {"mode": "ipvs"}}, [("mode", None)]),
        ({"cp1": {}, "w1": {"kubelet_configuration": {"maxPods": 9}}, "w2": {}}, {}, [("maxPods", "w1")]),
        ({"cp1": {}, "w1": {"node_labels": {"a": "b"}, "node_taints": ["c:NoSchedule"]}, "w2": {}}, {}, [("a", "w1"), ("c", "w1")]),
        ({"cp1": {}, "w1": {}, "w3": {}}, {}, [("w2", "w2"), ("w3", "w3")]),
        ({"cp1": {}, "w1.example.com": {}, "worker": {"node_name": "w2"}}, {}, []),
    ],
)  # fmt: skip
def test_drift_from_the_inventory(observed, hosts, variables, expected):
    assert compare(observed(), hosts, **variables) == {("drift", *pair) for pair in expected}


def test_what_the_inventory_states_for_one_kubelet_is_no_fault(observed):
    found = observed(by_hand={("w1", KUBELET): {"gates": {RESIZE: True, IMAGES: True}}})
    own = {"kubelet_configuration": {"featureGates": {IMAGES: True}}}
    assert compare(found, {"cp1": {}, "w1": own, "w2": {}}) == set()


def test_a_host_finds_its_node_by_an_address_that_is_its_alone():
    hosts = inventory(
        {"cp": {"node_address": "192.0.2.2"}, "w": {"node_address": "10.0.2.15"}}
    ).nodes
    nodes = [Node("a", addresses=["10.0.2.15"]), Node("b", addresses=["192.0.2.2", "10.0.2.15"])]
    assert {node: host.name for node, host in drift.pair(hosts, nodes, {}).items()} == {"b": "cp"}
    assert drift.pair(hosts, nodes, {"w": "a"})["a"].name == "w"


@pytest.mark.parametrize(
    ("written", "reported", "same"),
    [
        ({"a": "90s"}, {"a": "1m30s"}, True),
        ({"a": "90s"}, {"a": "1m"}, False),
        ({"a": False, "b": 0, "c": "0s"}, {}, True),
        ({"a": 0}, {"a": None}, False),
        ({"a": True}, {}, False),
        ({"a": {"b": 5}}, {"a": {"b": "5", "c": 1}}, True),
        ({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}]}, True),
        ({"a": [1]}, {"a": [1, 2]}, False),
    ],
)
def test_values_as_go_reports_them(written, reported, same):
    assert (not list(values.differences(written, reported))) == same


WORD = st.text("abc-", min_size=1, max_size=5).map("x{}".format)


@given(st.lists(st.tuples(WORD, WORD, st.sampled_from(["=", "\0"]))))
def test_flags_are_read_in_both_forms(flags):
    words = [word for name, value, joint in flags for word in f"--{name}{joint}{value}".split("\0")]
    expected = {name: [v for n, v, _ in flags if n == name] for name, *_ in flags}
    assert components.parse_flags(["program", *words, "--last"]) == expected | {"last": ["true"]}


@given(
    st.dictionaries(st.text("AB", min_size=1), st.booleans()),
    st.binary(),
    st.binary(),
    st.booleans(),
)
def test_gates_are_found_among_any_other_lines(gates, before, after, at_the_start):
    lines = "\n".join(
        f'kubernetes_feature_enabled{{name="{n}",stage=""}} {int(v)}' for n, v in gates.items()
    )
    metrics = (before + b"\n") * (not at_the_start) + lines.encode() + (b"\n" + after) * bool(after)
    assert samples.gates(metrics) == gates
    assert samples.admission(metrics)["failed_open"] == {}


def test_the_terminal_gets_a_table_a_progress_bar_and_no_control_character_of_the_clusters(
    tmp_path,
):
    cluster = Loopback.of(
        workers=5,
        by_hand={("w1", KUBELET): {"gates": {}}},
        refused={"/w[23]/": (503, "\x1b[2Jgone")},
    )
    leader, follower = pty.openpty()
    with cluster.running(tmp_path) as kubeconfig:
        done = subprocess.run(
            [f"{os.path.dirname(sys.executable)}/lockstep", "audit", f"--kubeconfig={kubeconfig}", "--timeout=60"],
            stdout=subprocess.PIPE, stderr=follower, text=True, check=False, env={"TERM": "xterm"},
        )  # fmt: skip
        missing = lockstep("audit", f"--kubeconfig={kubeconfig}", "--context=\x1b[2J")
    os.close(follower)
    assert b"Asking the cluster" in os.read(leader, 100_000)
    os.close(leader)
    assert "true; ? on 2; false* on w1" in done.stdout
    assert (
        "error[unverified] on w2 and w3\n  kubelet did not show its gates: \\x1b[2Jgone."
        in done.stdout
    )
    assert "\x1b" not in done.stdout + missing.stderr
    assert (done.returncode, missing.returncode) == (1, 2)


def test_the_command_takes_an_inventory_and_the_kubeconfig_that_it_names(tmp_path):
    with Loopback.of(workers=1).running(tmp_path) as kubeconfig:
        variables = {
            "kubernetes_version": "1.32.3",
            "kubeconfig": str(kubeconfig),
            "allow": [f"drift:{RESIZE}"],
        }
        groups = {
            "kube_control_plane": {"hosts": {"cp1": {}}},
            "kube_node": {"hosts": {"cp1": {}, "w1": {}, "w9": {}}},
        }
        (tmp_path / "hosts.json").write_text(json.dumps({"all": {"vars": {f"lockstep_{k}": v for k, v in variables.items()}}, **groups}))  # fmt: skip
        done = lockstep("audit", "-i", tmp_path / "hosts.json", "--format=json", "--timeout=60", "--html", tmp_path / "a.html")  # fmt: skip
    assert {(s, subject) for s, _, subject, _ in said(json.loads(done.stdout))} == {
        ("error", "w9"),
        ("note", RESIZE),
    }
    assert (tmp_path / "a.html").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("version", "first"),
    [
        ("1.33.4", "first finish the upgrade to 1.33.4"),
        ("1.31.2", "first state the cluster's version"),
    ],
)
def test_site_is_not_the_first_fix_while_it_would_refuse(observed, version, first):
    model = inventory({"cp1": {}, "w9": {}}, kubernetes_version=version)
    fixes = [finding.fix for finding in result.judge(observed(), model.nodes).findings]
    with_site = [fix for fix in fixes if "run site" in fix]
    assert with_site
    assert all(fix.startswith(first) for fix in with_site)


def test_a_node_in_maintenance_is_left_out_with_a_warning(audit):
    cluster = Loopback.of(workers=1, by_hand={("w1", KUBELET): {"gates": {}}})
    node = cluster.cluster.store.all("nodes")["/w1"]
    node["metadata"]["annotations"] = {"lockstep.kubeadm/in-maintenance": "first"}
    assert said(audit(cluster=cluster)) == {("warning", "node-in-maintenance", "first", "first")}
