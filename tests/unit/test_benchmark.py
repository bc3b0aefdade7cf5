"""The audit's CIS checks, its files and its waiting kubelets."""

from dataclasses import replace

from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.modes import FileMode
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.named import (
    NamedFile,
    NamedFiles,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import (
    Instance,
    Node,
    Observed,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import benchmark, processes
from facts import fresh
from support import inventory

API = "kube-apiserver"


def results(instances, inside=None, **variables):
    hosts = inventory({"cp1": {}}, hardening="cis", **variables).hosts
    judged = benchmark.judge(Observed("", instances=instances), hosts, inside or {})
    return {
        result.number: (result.state, [f.severity for f in result.findings]) for result in judged
    }


def test_a_check_passes_fails_or_is_not_read_and_the_users_own_value_only_warns():
    flags = {"profiling": ["true"], "audit-log-maxage": ["7"], "audit-log-maxsize": ["200"]}
    instances = [
        Instance("cp1", API, flags=flags),
        Instance("cp1", "kubelet"),
        Instance("cp1", "kube-proxy", settings={"MetricsBindAddress": "0.0.0.0"}),
    ]
    found = results(instances, extra_args={API: {"audit-log-maxage": 7}})
    assert {
        number: found[number]
        for number in ("1.2.15", "1.2.17", "1.2.19", "4.2.1", "4.3.1", "1.1.1", "2.2")
    } == {
        "1.2.15": ("fail", ["error"]),
        "1.2.17": ("fail", ["warning"]),
        "1.2.19": ("pass", []),
        "4.2.1": ("not read", []),
        "4.3.1": ("fail", ["error"]),
        "1.1.1": ("not read", []),
        "2.2": ("not read", []),
    }


def test_a_mode_counts_by_its_bits():
    modes = {
        "units": [FileMode("/u", 0o400, "a:root")],
        "config.yaml": [FileMode("/c", 0o444, "root:root")],
    }
    found = results([], {"cp1": replace(fresh("cp1"), modes=modes)})
    assert [found[number][0] for number in ("4.1.1", "4.1.2", "4.1.9", "4.1.10")] == [
        "pass",
        "fail",
        "fail",
        "pass",
    ]
    assert benchmark.judge(Observed(""), inventory().hosts, {}) == []


def test_the_audit_finds_files_that_are_missing_differ_or_are_not_the_inventorys():
    hosts = inventory(
        {"cp1": {}, "cp2": {}, "cp3": {}},
        control_plane_endpoint="lb",
        control_plane_files={"a": {"content": "a"}},
    ).hosts
    process = {API: Instance("", API, flags={"encryption-provider-config": ["/k"]})}
    own = replace(
        fresh("cp3"),
        processes=process,
        named=NamedFiles({API: {"/k": NamedFile("/k")}}, {"/etc/kubernetes/lockstep/a": "other"}),
    )
    nodes = {"cp3": own} | {
        name: replace(own, named=NamedFiles({API: {"/k": NamedFile("/k", digest=name)}}))
        for name in ("cp1", "cp2")
    }
    assert {(f.code, f.severity, f.host) for f in processes.files(hosts, nodes)} == {
        ("file-missing", "error", "cp3"),
        ("file-differs", "error", None),
        *(("drift", "error", name) for name in hosts),
    }


def test_a_waiting_request_is_reported_with_its_node():
    observed = Observed("", [Node("w1")], signing_requests={"a": "system:node:w1", "b": "eve"})
    assert [(f.host, f.fix[:8]) for f in processes.signing_requests(observed)] == [
        ("w1", "run site"),
        (None, "deny it"),
    ]
