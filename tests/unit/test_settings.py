"""Values that a component exits on, and settings that defeat each other."""

import csv
import json

import pytest
import yaml
from support import CASES, KUBELET, cluster, command, flags, found, inventory, lint, lockstep

SETTINGS = CASES.with_name("settings")
with (SETTINGS / "expected.tsv").open() as table:
    ROWS = list(csv.DictReader(table, delimiter="\t"))
API, MANAGER = "kube-apiserver", "kube-controller-manager"
LOCAL, RESERVED = "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports"
KIND = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_each_case_gives_its_finding_and_no_other(row):
    path = SETTINGS / row["file"]
    if path.is_dir():
        done = lockstep("lint", "-i", path, "--format=json")
        code, findings = done.returncode, json.loads(done.stdout)["findings"]
    else:
        code, own = command("lint", path, f"--kubernetes={row['kubernetes']}")
        findings = [vars(finding) for finding in own]
    assert code == int(row["severity"] == "error")
    if row["severity"] == "clean":
        assert findings == []
        return
    (finding,) = (f for f in findings if f["severity"] == row["severity"])
    assert row["subject"] in f"{finding['subject']} {finding['message']} {finding['fix']}"
    assert finding["file"].startswith(str(path))
    assert finding["line"]
    assert "YW4tZXhhbXBsZS1rZXk" not in str(findings)


def test_an_inventorys_finding_has_the_line_of_the_field():
    done = lockstep("lint", "-i", SETTINGS / "audit-group-with-version")
    assert "hosts.yml:13: error[value-invalid]" in done.stdout


def said(findings):
    return {(f.severity, f.subject) for f in findings}


def server(version="1.33.4", **given):
    return cluster(version, flags("apiServer", version, **given))


def etcd(version="1.33.4", **local):
    return cluster(version, f"etcd: {json.dumps({'local': local})}")


def reserved(cgroup, enforced="kube-reserved", more=""):
    fields = f"enforceNodeAllocatable: [{enforced}]\nkubeReservedCgroup: {cgroup}\n{more}"
    return cluster("1.33.4") + KUBELET + fields


def patch(version, kind, api=None):
    body = yaml.dump({"kind": kind} | ({"apiVersion": api} if api else {}))
    nodes = [
        {
            "role": "control-plane",
            "image": f"kindest/node:v{version}",
            "kubeadmConfigPatches": [body],
        }
    ]
    return KIND + yaml.dump({"nodes": nodes})


def ciphers(*names):
    return etcd(extraArgs=[{"name": "cipher-suites", "value": ",".join(names)}])


FILES = [
    (server(runtime_config="rbac.k8s.io/v1=true"), {("error", "rbac.k8s.io")}),
    (server(runtime_config="example.test/v1=false"), {("error", "example.test")}),
    (server(runtime_config="batch=true"), {("error", "batch")}),
    (server(runtime_config="api/all=true,api/v1=true,apiextensions.k8s.io/v1=true"), set()),
    (ciphers("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"), set()),
    (ciphers("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"), {("error", "cipher-suites")}),
    (etcd("1.35.1", imageTag="3.5.24-0"), set()),
    (etcd("1.36.1", imageTag="3.6.5-0"), set()),
    (cluster("1.32.3-150500.1.1"), {("error", "v1.32.3-150500.1.1")}),
    (cluster("1.32.3-eks-1-32-7"), set()),
    (cluster("1.33.0-rc.1"), set()),
    (reserved("/init.scope"), {("error", "/init.scope")}),
    (reserved("/system.slice/own.slice"), {("warning", "/system.slice/own.slice")}),
    (reserved("/kube.slice/kube-own.slice"), set()),
    (reserved("/system.slice/kubelet.service", enforced="pods"), set()),
    (patch("1.36.1", "ClusterConfiguration", "kubeadm.k8s.io/v1beta3"), {("warning", "kubeadm.k8s.io/v1beta3")}),
    (patch("1.36.1", "ClusterConfiguration", "kubeadm.k8s.io/v1beta4"), set()),
    (patch("1.33.4", "KubeletConfiguration", "kubelet.config.k8s.io/v1"), {("warning", "kubelet.config.k8s.io/v1")}),
    (patch("1.33.4", "ClusterConfig"), {("warning", "ClusterConfig")}),
    (patch("1.33.4", "InitConfiguration"), set()),
    (server(service_node_port_range="10000-20000"), {("warning", "service-node-port-range")}),
    (server(service_node_port_range="30000-40000"), {("warning", LOCAL)}),
    (server(service_node_port_range="20000-32767"), set()),
    # A misspelt flag is one fault.
    (server(oidc_isuer_url="https://a.test", oidc_client_id="a"), {("error", "oidc-isuer-url")}),
    (server(oidc_isuer_url="https://a.test"), {("error", "oidc-isuer-url")}),
    (server(audit_policy="/etc/kubernetes/pki/a", audit_log_path="-"), {("error", "audit-policy")}),
    (server(__oidc_issuer_url="https://a.test", oidc_client_id="a"), {("error", "--oidc-issuer-url")}),
    (server(oidc_client_id="a", event_tl="1h"), {("error", "event-tl"), ("error", "oidc-issuer-url")}),
]  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), FILES, ids=range(len(FILES)))
def test_a_kubeadm_file(tmp_path, text, expected):
    assert said(lint(tmp_path, text)) == expected


THREE = {"cp1": {}, "w1": {}, "w2": {}}
INVENTORIES = [
    ({"pod_subnet": "10.244.0.0/23"}, {"10.244.0.0/23"}),
    ({"pod_subnet": "10.244.0.0/22"}, set()),
    ({"pod_subnet": "10.244.0.0/23", "extra_args": {MANAGER: {"node-cidr-mask-size": 25}}}, set()),
    ({"pod_subnet": "10.244.0.0/24", "extra_args": {MANAGER: {"allocate-node-cidrs": False}}}, set()),
    ({"pod_subnet": "10.244.0.0/16,fd00::/63", "service_subnet": "10.96.0.0/12,fd01::/112"}, {"fd00::/63"}),
    ({"extra_args": {MANAGER: {"node-cidr-mask-size": 26}}}, {"maxPods"}),
    ({"extra_args": {MANAGER: {"node-cidr-mask-size": 26}}, "kubelet_configuration": {"maxPods": 60}}, set()),
    ({"sysctls": {LOCAL: "1024 65000", RESERVED: "8080,30000-32767"}}, set()),
    ({"sysctls": {LOCAL: "1024 65000", RESERVED: "30000-31000"}}, {LOCAL}),
    ({"sysctls": {LOCAL: "32768 65000"}}, set()),
    ({"extra_args": {API: {"service-node-port-range": "30000-40000"}}}, {LOCAL}),
    ({"extra_args": {API: {"service-node-port-range": "30000-40000"}}, "sysctls": {LOCAL: "40001 65000"}}, set()),
]  # fmt: skip


@pytest.mark.parametrize(("variables", "warned"), INVENTORIES, ids=range(len(INVENTORIES)))
def test_ranges_in_an_inventory(variables, warned):
    findings = [f for f in inventory(THREE, **variables).findings if f.severity != "note"]
    assert said(findings) == {("warning", subject) for subject in warned}


def test_a_packages_version_in_an_inventory():
    findings = inventory(kubernetes_version="1.32.3-1.1").findings
    assert found(findings) == {("value-invalid", "v1.32.3-1.1")}
