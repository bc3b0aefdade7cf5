"""What the audit playbook reads on a host, from a scratch root, and how it is judged."""

import os
from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import encode
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import (
    certificates,
    containers,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import host as on_host
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import (
    Node,
    Observed,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import result
from ansible_collections.lockstep.kubeadm.tools import pki
from control_plane import encoded
from facts import audit_of
from support import inventory, write_tree

PKI, ETCD, ADMIN = "/etc/kubernetes/pki", "/var/lib/etcd", "/etc/kubernetes/admin.conf"
CA = pki.issue("CN=kubernetes")
POD = "0::/kubepods.slice/kubepods-pod1.slice/cri-containerd-1.scope\n"


def admin_conf(days=300):
    pair = pki.issue("CN=admin", CA, days=days)
    return f"client-certificate-data: {encoded(pair.pem)}\nclient-key-data: {encoded(pair.key)}\n"


@pytest.fixture
def judged(tmp_path):
    def call(files=(), modes=(), owners=(), kernel=(), variables=(), facts=(), **node):
        kubelet = pki.issue("CN=system:node:first", CA)
        secrets = {
            f"{PKI}/ca.key": CA.key,
            ADMIN: admin_conf(),
            "/var/lib/kubelet/pki/dated.pem": kubelet.pem + kubelet.key,
        }
        public = {
            f"{PKI}/ca.crt": CA.pem,
            certificates.KUBELET_CLIENT: {"symlink": "/var/lib/kubelet/pki/dated.pem"},
        }
        write_tree(
            tmp_path,
            {**secrets, **public, "/proc/7/cgroup": POD, f"{ETCD}/member": "", **dict(files)},
        )
        for folder in filter(os.path.isdir, tmp_path.rglob("*")):
            folder.chmod(0o755)
        for path, mode in {**dict.fromkeys(secrets, 0o600), ETCD: 0o700, **dict(modes)}.items():
            (tmp_path / path[1:]).chmod(mode)
        tree = Tree(str(tmp_path))
        # The tests need not run as root.
        listed = [
            replace(file, **{"uid": 0, "gid": 0} | dict(owners).get(file.path, {}))
            for file in on_host.files(tree, PKI, ETCD)
        ]
        hosts = inventory({"cp1": dict(variables)}).nodes
        read = {"files": listed, "pods_drivers": containers.pods_cgroup_drivers(tree)}
        held = {"certificates": certificates.Certificates(PKI, certificates.in_files(tree, PKI))}
        seen = audit_of(hosts[0], kernel, held | dict(facts), **read | node)
        assert "PRIVATE" not in encode(seen.answer)
        observed = Observed("", [Node("first", runtime="containerd://1.7.24~ds1")])
        audit = result.judge(observed, hosts, (), [seen])
        assert all(finding.host == "cp1" for finding in audit.findings)
        assert (audit.hosts.columns[0].state == "ok") == (not audit.findings)
        return [(f.severity, f.code, f.subject) for f in audit.findings]

    return call


def wrong(path, severity="error"):
    return severity, "file-permissions", path


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ({}, None),
        ({"modes": {f"{PKI}/ca.key": 0o644}}, wrong(f"{PKI}/ca.key")),
        ({"modes": {ADMIN: 0o640}}, wrong(ADMIN, "warning")),
        ({"modes": {ADMIN: 0o640}, "owners": {ADMIN: {"gid": 100}}}, wrong(ADMIN)),
        ({"modes": {"/var/lib/kubelet/pki/dated.pem": 0o604}}, wrong("/var/lib/kubelet/pki/dated.pem")),
        ({"modes": {ETCD: 0o755}}, wrong(ETCD)),
        ({"modes": {PKI: 0o777}}, wrong(PKI)),
        ({"owners": {f"{PKI}/ca.crt": {"uid": 1000}}}, wrong(f"{PKI}/ca.crt")),
        ({"files": {"/etc/kubernetes/old/copy": CA.key}}, wrong("/etc/kubernetes/old/copy")),
        ({"files": {"/etc/kubernetes/enc.yaml": "keys:\n- name: a\n  secret: c2Vj\n"}}, wrong("/etc/kubernetes/enc.yaml")),
        ({"files": {"/etc/kubernetes/loop": {"symlink": "/etc/kubernetes"}, "/etc/kubernetes/x": {"symlink": "/gone"}}}, None),
        ({"files": {ADMIN: admin_conf(-1)}}, ("error", "certificate-expiry", ADMIN)),
        ({"files": {ADMIN: admin_conf(20)}}, ("warning", "certificate-expiry", ADMIN)),
        ({"files": {f"{PKI}/ca.crt": pki.issue("CN=old", days=-1).pem + CA.pem}}, None),
        ({"files": {f"{PKI}/etcd/peer.crt": ""}}, ("error", "unverified", f"{PKI}/etcd/peer.crt")),
        ({"files": {"/proc/8/cgroup": "0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:1\n"}}, ("error", "cgroup-driver", "kubelet")),
        ({"files": {"/proc/8/cgroup": "4:memory:/kubepods/besteffort/pod1/1\n"}}, ("error", "cgroup-driver", "kubelet")),
        ({"containerd_driver": "cgroupfs"}, ("error", "cgroup-driver", "containerd")),
        ({"containerd_driver": None, "pods_drivers": []}, ("error", "unverified", "cgroup-driver")),
        ({"orphans": ["postgres (process 7)"]}, ("error", "container-orphaned", "containers")),
        ({"orphans": None}, ("error", "unverified", "containers")),
        ({"facts": {"versions": {"kubelet": "1.32.3", "containerd": "1.7.25"}}}, ("warning", "version-skew", "containerd")),
        ({"kubelet_enabled": False}, ("error", "drift", "kubelet")),
        ({"facts": {"versions": {"kubelet": "1.33.0", "containerd": "1.7.24"}}}, ("error", "drift", "version")),
        ({"variables": {"extra_args": {"kubelet": {"v": 2}}}}, ("error", "drift", "v")),
        ({"kernel": {"modules": [{"name": "overlay", "live": False, "next_boot": True}]}}, ("error", "drift", "overlay")),
        ({"kernel": {"swap": {"live": ["/swap.img"], "next_boot": []}}}, ("error", "drift", "swap")),
        ({"kernel": {"swap": {"live": ["/swap.img"], "next_boot": []}}, "variables": {"swap": "keep"}}, None),
    ],
)  # fmt: skip
def test_a_hosts_fault_is_its_one_finding(judged, how, expected):
    assert judged(**how) == [expected] * bool(expected)
