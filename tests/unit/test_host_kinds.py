"""Resolvers, Flannel's address, SELinux, firewalld and dnf's files. The scenario mixed has them on real hosts."""

import configparser
import json
import re
from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.configmaps import ConfigMaps
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import confinement
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.confinement import (
    Confinement,
    Zone,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import (
    RESOLVED,
    NodeFiles,
    System,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    ApiNode,
    Overview,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.packages import dnf, excludes
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import resolver
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.membership import create
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.network import flannel
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render.packages import repository
from facts import fresh, member, site_of
from hypothesis import given
from hypothesis import strategies as st
from support import inventory, write_tree

PLAIN, OWN = "/etc/resolv.conf", "/etc/pods.conf"
CP1, W1 = "192.0.2.13", "192.0.2.12"


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def text_with(path):
    return "kind: KubeletConfiguration\n" + (
        f"resolvConf: {json.dumps(path)}\n" * (path is not None)
    )


def joined(model, name, resolved, live, shared=None):
    return member(
        model,
        name,
        system=System(resolved=resolved),
        files=NodeFiles({"kubelet": text_with(live)}),
        cluster=Overview(configmaps=ConfigMaps({"kubelet-config": text_with(shared)})),
    )


@pytest.mark.parametrize(
    ("first", "second", "pinned"),
    [(False, False, None), (True, True, None), (True, False, PLAIN), (False, True, None)],
)
def test_a_new_node_gets_a_resolver_only_where_kubeadm_would_be_wrong(first, second, pinned):
    facts = {n: fresh(n, system=System(resolved=r)) for n, r in (("cp1", first), ("w1", second))}
    nodes = site_of(inventory(), facts).layout.nodes
    assert [nodes[name].identity.resolver for name in facts] == [None, pinned]
    stated = site_of(inventory(kubelet_configuration={"resolvConf": ""}), facts).layout.nodes
    assert stated["w1"].identity.resolver is None


@pytest.mark.parametrize(
    ("shared", "live", "pinned", "outdated"),
    [
        (None, None, None, False),
        (RESOLVED, RESOLVED, PLAIN, True),
        (RESOLVED, PLAIN, PLAIN, False),
        (None, OWN, OWN, False),
        (None, "", "", False),
    ],
)
def test_a_member_keeps_its_resolver_unless_it_lacks_the_file(shared, live, pinned, outdated):
    model = inventory()
    facts = {"cp1": joined(model, "cp1", bool(shared), shared, shared)}
    facts["w1"] = joined(model, "w1", False, live)
    assert site_of(model, facts).layout.nodes["w1"].identity.resolver == pinned
    assert resolver.is_outdated(model.hosts["w1"], facts["w1"]) == outdated


@pytest.mark.parametrize(("stated", "pinned"), [({"resolvConf": OWN}, PLAIN), ({}, OWN)])
def test_a_resolver_goes_with_its_setting_and_one_by_hand_reaches_new_nodes(stated, pinned):
    first = joined(inventory(kubelet_configuration=stated), "cp1", False, OWN, OWN)
    nodes = site_of(inventory(), {"cp1": first, "w1": fresh("w1")}).layout.nodes
    assert [node.identity.resolver for node in nodes.values()] == [pinned, pinned]


@pytest.fixture
def with_flannel(tmp_path):
    def make(*args, **variables):
        settings = json.dumps({"Network": "10.244.0.0/16", "Backend": {"Type": "vxlan"}})
        container = {"args": ["--kube-subnet-mgr", *args]}
        objects = [
            {"kind": "ConfigMap", "data": {"net-conf.json": settings}},
            {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "flannel"}, "spec": {"template": {"spec": {"containers": [container]}}}},
        ]  # fmt: skip
        (tmp_path / "flannel.yml").write_text("\n---\n".join(map(json.dumps, objects)))
        return inventory(network_manifests=[str(tmp_path / "flannel.yml")], **variables)

    return make


def addressed(model, first, second):
    """The nodes that get their address, and the warnings. With no annotations, w1 is new."""
    nodes = {"cp1": ApiNode([CP1], flannel=first)}
    nodes |= {} if second is None else {"w1": ApiNode([W1], flannel=second)}
    facts = {"cp1": member(model, "cp1", cluster=Overview(nodes=nodes))}
    facts["w1"] = fresh("w1") if second is None else member(model, "w1")
    out = []
    steps = list(flannel.steps(site_of(model, facts), out))
    found = {n: own["node-public-ip"] for step in steps for n, own in step.request.nodes.items()}
    return found, len(out)


def has(announced, named=None):
    return {"public-ip": announced} | ({"node-public-ip": named} if named else {})


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (has(CP1), None, ({"cp1": CP1, "w1": W1}, 0)),
        (has(CP1, CP1), has(W1, W1), ({}, 0)),
        (has("10.0.2.15"), has("10.0.2.15"), ({"cp1": CP1, "w1": W1}, 0)),
        (has("10.0.2.15", CP1), has("10.0.2.15", W1), ({"cp1": CP1, "w1": W1}, 0)),
        (has("192.0.2.100"), has("10.1.0.2"), ({"cp1": CP1}, 1)),
        (has("10.1.0.1"), None, ({}, 1)),
        (has(CP1, CP1), has("10.1.0.2", "10.1.0.2"), ({"w1": W1}, 0)),
        (has(CP1, CP1), has("10.1.0.2") | {"public-ip-overwrite": "10.1.0.2"}, ({}, 0)),
    ],
    ids=["new", "done", "nat", "cut-off", "virtual", "works", "not-on-host", "overwritten"],
)
def test_flannel_is_moved_only_where_it_cannot_work(with_flannel, first, second, expected):
    model = with_flannel(control_plane_endpoint="192.0.2.100:8443", virtual_address=True)
    assert addressed(model, first, second) == expected


def test_a_flannel_with_its_own_flag_is_left_alone(with_flannel):
    assert addressed(with_flannel("--iface=eth1"), has("10.1.0.1"), None) == ({}, 0)


def fixes(model, code, **more):
    facts = fresh("cp1", system=System(confinement=Confinement(**more)), interfaces={CP1: "eth0"})
    return [f.fix for f in site_of(model, {"cp1": facts}).layout.findings if f.code == code]


@pytest.mark.parametrize(
    ("now", "setting", "warned"),
    [("1", "permissive", 1), ("0", "enforcing", 1), ("0", "permissive", 0), (None, "enforcing", 0)],
)
def test_selinux_now_or_at_the_next_boot(tmp_path, now, setting, warned):
    files = {confinement.SELINUX: f"# SELINUX=enforcing\nSELINUX={setting}\n"}
    files |= {"/sys/fs/selinux/enforce": now} if now else {}
    found = replace(confinement.observe(Machine(str(write_tree(tmp_path, files)))), zones=())
    assert len(fixes(inventory(), "host-selinux", **vars(found))) == warned


def test_firewalld_goes_by_source_and_then_by_interface(with_flannel):
    model = with_flannel(control_plane_endpoint="192.0.2.100:8443", virtual_address=True)
    public = Zone("public", default=True)
    inner = Zone("inner", interfaces=["eth0"], admits=["2379-2380/tcp", "6443/udp", "10250/tcp"])
    (fix,) = fixes(model, "host-firewall", zones=[public, inner])
    assert re.findall(r"--(?:zone|add-\w+)=(\S+)", fix) == [
        "inner", "6443/tcp", "8472/udp", "8443/tcp", "vrrp", "trusted", "10.244.0.0/16",
    ]  # fmt: skip
    trusted = Zone("trusted", accepts_all=True, sources=["ipset:a", "192.0.2.0/24", "10.0.0.0/8"])
    assert fixes(model, "host-firewall", zones=[public, inner, trusted]) == []


def test_joining_hosts_pull_the_inventorys_images_and_get_no_other_setting():
    settings = {"imageRepository": "r.example.com", "etcd": {"local": {"imageTag": "3.5.16-0"}}}
    facts = {name: fresh(name) for name in ("cp1", "w1")}
    never = inventory(join_configuration={"nodeRegistration": {"imagePullPolicy": "Never"}})
    assert [step.pulls for step in create.steps(site_of(never, facts))] == [{}]

    model = inventory(cluster_configuration=settings | {"clusterName": "own"})
    (init,) = create.steps(site_of(model, facts))
    assert list(init.pulls) == ["w1"]
    assert json.loads(init.pulls["w1"].order.releases[0].config) == settings | {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": "1.32.3",
    }


def test_dnf_takes_the_repository_beside_that_of_apt():
    found = dnf.of_rpms(repository("https://a/v{minor}/deb/", None, (1, 32)))
    assert (found.url, found.key, found.later_keys[0]) == (
        "https://a/v1.32/rpm/",
        "https://a/v1.32/rpm/repodata/repomd.xml.key",
        "https://a/v1.33/rpm/repodata/repomd.xml.key",
    )
    found = dnf.of_rpms(repository("https://a/el9/", "https://b/Release.key", (1, 32)))
    assert (found.url, found.key) == ("https://a/el9/", "https://b/Release.key")


@given(
    st.sampled_from(
        [
            "",
            "exclude=",
            "exclude=kernel*",
            'exclude="a b"',
            "excludepkgs = a b, ",
            "exclude=a\n  kubelet",
        ]
    ),
    st.sampled_from(["", "\n", "\n# exclude=b\nbest=1", "\n\n[other]\nexclude=kubeadm\n"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_hold_adds_to_dnfs_settings_and_keeps_the_rest(option, rest, newline):
    def parsed(text):
        (parser := configparser.ConfigParser()).read_string(text)
        own = [
            re.sub(r'^"(.*)"$', r"\1", parser["main"].pop(name, ""))
            for name in ("exclude", "excludepkgs")
        ]
        return set(re.findall(r"[^\s,]+", " ".join(own))), {n: dict(s) for n, s in parser.items()}

    before = f"# Ours\n[main]\ngpgcheck=1\n{option}{rest}".replace("\n", newline)
    after = excludes.added(before, ["kubeadm", "kubelet"])
    held, others = parsed(before)
    assert parsed(after) == (held | {"kubeadm", "kubelet"}, others)
    assert set(excludes.read(after)) == held | {"kubeadm", "kubelet"}
    assert excludes.added(after, ["kubelet"]) == after
