"""Plans for a cluster whose files real kubeadm has written. The scenario `ha` carries plans out."""

import json
import os
from typing import NamedTuple

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import facts as node_side
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import installed, survey
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.compare import planning
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.compare.model import Change
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Identity
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.output import plan as wording
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.preflight import layout as plan
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render import containerd as runtime
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render.kubeadm import (
    PATCH_FOLDER,
    render,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.run import jobs
from ansible_collections.lockstep.kubeadm.tools import binaries
from facts import fresh, member
from support import found, inventory, write_tree

API, GATE = "kube-apiserver", "InPlacePodVerticalScaling"
MANIFEST, FLAGS = installed.PATHS[API], installed.KUBELET_FLAGS
UNIT = f"[Service]\nEnvironmentFile=-{FLAGS}\nEnvironmentFile=-/etc/default/kubelet\n"


class Result(NamedTuple):
    change: Change
    findings: list
    members: dict

    @property
    def steps(self):
        return list(map(wording.title, self.change.steps))


class Cluster:
    """Scratch roots with what `kubeadm init` makes of the rendered file, and the ConfigMaps to match."""

    def __init__(self, folder, hosts=None, adopted=False, **variables):
        self.folder, self.hosts, self.variables = folder, hosts or {"cp1": {}, "w1": {}}, variables
        model, self.facts = inventory(self.hosts, **variables), {}
        configs = {}
        for name, host in model.hosts.items():
            self.facts[name] = facts = member(model, name)
            as_first = host if host.control_plane else model.hosts["cp1"]
            configs[name] = render(
                model.cluster, as_first, Identity(name, tuple(facts["addresses"])), "init"
            ).config
            files = survey.generate(
                configs[name], {}, list(installed.PATHS) if host.control_plane else ["kubelet"]
            )
            facts["record"] |= {"adopted": True} if adopted else {"written": files}
            flags = "".join(
                f" --{k}={v[0]}" for k, v in host.configs["join"].args("kubelet").items()
            )
            self.write(name, {
                **{installed.PATHS[component]: text for component, text in files.items()},
                FLAGS: f'KUBELET_KUBEADM_ARGS="--node-ip={facts["addresses"][0]}{flags}"\n',
                "/usr/lib/systemd/system/kubelet.service": UNIT,
            })  # fmt: skip
        self.view = {
            "nodes": {n: {"addresses": f["addresses"], "control_plane": n.startswith("cp"), "ready": True} for n, f in self.facts.items()},
            "configmaps": survey.generate_shared(configs["cp1"], proxy=True),
            "proxies": dict.fromkeys(self.facts, False),
            "etcd": {"stacked": True, "fault": "", "members": [{"name": n, "fault": ""} for n in model.cluster.control_plane]},
            "api_fault": "",
        }  # fmt: skip

    def write(self, name, files):
        write_tree(self.folder / name, files)

    def edit(self, name, path, old, new):
        text = Tree(str(self.folder / name)).read(path)
        assert old in text
        self.write(name, {path: text.replace(old, new, 1)})

    def plan(self, hosts=None, limit=None, down=(), **changes):
        model = inventory(hosts or self.hosts, **self.variables | changes)
        assert not found(model.findings)
        for _round in ("ask", "decide"):
            facts = {name: fresh(name) for name in model.hosts}
            for name in facts.keys() & self.facts.keys():
                view = self.view | {"api_fault": "down" * (name in down)}
                seen = node_side.member(Tree(str(self.folder / name)), PATCH_FOLDER)
                facts[name] = self.facts[name] | seen | {"kubelet_runs": True, "cluster": view}
            made = plan.make(model.cluster, model.hosts, facts, limit or set(facts))
            change, requests = planning.make(model.cluster, made, model.hosts, facts, not limit)
            for name, request in requests.items():
                assert "error" not in survey.survey(
                    Tree(str(self.folder / name)), request, keep=True
                )
        assert not requests
        return Result(change, made.findings, planning.members_of(made, model.hosts, facts))

    def carry_out(self, result, steps):
        """Writes what the nodes' jobs would."""
        for step in result.change.steps[:steps]:
            for name, edits in step.items():
                job = jobs.step((1, 32), result.members[name], edits, "id")
                self.write(name, job["files"])
                record = self.facts[name]["record"]
                record |= job["record"] | {
                    "written": record.get("written", {}) | job["record"]["written"]
                }


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    def make(hosts=None, version="1.32.3", **options):
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("PATH", f"{binaries.kubernetes(version)}:{os.environ['PATH']}")
        return Cluster(tmp_path, hosts, kubernetes_version=version, **options)

    return make


@pytest.mark.parametrize("version", binaries.VERSIONS)
def test_every_kubeadm_gives_no_change_for_the_same_inventory_and_only_what_differs_for_another(
    cluster, version
):
    running = cluster(
        version=version,
        feature_gates={"ContextualLogging": False},
        extra_args={API: {"event-ttl": "2h"}, "etcd": {"snapshot-count": 5}, "kubelet": {"v": 2}},
        kubelet_configuration={"syncFrequency": "90s"},
        kube_proxy_configuration={"mode": "ipvs", "conntrack": {"maxPerCore": 0}},
    )
    same = running.plan()
    assert (bool(same.change), same.findings) == (False, [])
    other = running.plan(kube_proxy_configuration={"mode": "ipvs"})
    assert (other.steps, list(other.change.configmaps)) == (
        ["kube-proxy on cp1", "kube-proxy on w1"],
        ["kube-proxy"],
    )
    assert (
        yaml.safe_load(other.change.configmaps["kube-proxy"].after)["conntrack"]["maxPerCore"]
        is None
    )
    assert not found(other.findings)


def test_a_gate_brings_its_api_and_a_single_control_plane_is_warned(cluster):
    result = cluster().plan(feature_gates={"DynamicResourceAllocation": True})
    assert result.steps[0] == f"{API} on cp1"
    assert (
        "--runtime-config=resource.k8s.io/v1beta1=true"
        in result.change.steps[0]["cp1"][0].files[MANIFEST].after
    )
    assert (len(result.change.configmaps), found(result.findings, "warning", "error")) == (
        3,
        {("outage", API)},
    )


@pytest.mark.parametrize(
    ("changes", "subject"),
    [
        ({"pod_subnet": "10.200.0.0/16"}, "networking.podSubnet"),
        ({"service_subnet": "10.112.0.0/12"}, "networking.serviceSubnet"),
        ({"cluster_name": "other"}, "clusterName"),
        ({"control_plane_endpoint": "lb"}, "controlPlaneEndpoint"),
        ({"kube_proxy": False}, "kube-proxy"),
        (
            {"cluster_configuration": {"apiServer": {"certSANs": ["api.example"]}}},
            "apiServer.certSANs",
        ),
        ({"extra_args": {API: {"etcd-prefix": "/new"}}}, "etcd-prefix"),
        ({"extra_args": {"kubelet": {"root-dir": "/data"}}}, "root-dir"),
        ({"hosts": {"cp1": {}, "w1": {"node_name": "other"}}}, "name"),
    ],
)
def test_what_cannot_change_in_place_is_refused(cluster, changes, subject):
    assert found(cluster().plan(**changes).findings) == {("change-refused", subject)}


def test_a_hand_edit_stays_until_a_change_would_overwrite_it(cluster):
    running = cluster()
    running.edit("cp1", MANIFEST, "    - --allow", "    - --oidc-client-id=mine\n    - --allow")
    result = running.plan()
    assert (result.steps, found(result.findings, "warning", "error")) == (
        [],
        {("hand-edit", f"cp1/{API}")},
    )
    assert not found(running.plan(extra_args={"kube-scheduler": {"v": 2}}).findings)
    assert found(running.plan(feature_gates={GATE: True}).findings) == {("hand-edit", f"cp1/{API}")}
    adopted = running.plan(extra_args={API: {"oidc-client-id": "mine"}})
    assert (adopted.steps, list(adopted.change.configmaps), adopted.findings) == (
        [],
        ["kubeadm-config"],
        [],
    )


def test_a_manifest_as_an_editor_saves_it_is_no_change(cluster):
    running = cluster()
    pod = yaml.safe_load(Tree(str(running.folder / "cp1")).read(MANIFEST))
    pod["spec"]["volumes"].reverse()
    command = pod["spec"]["containers"][0]["command"]
    command[1:] = reversed(command[1:])
    running.write("cp1", {MANIFEST: "\ufeff# mine\r\n" + yaml.safe_dump(pod).replace("\n", "\r\n")})
    result = running.plan()
    assert (bool(result.change), result.findings) == (False, [])


@pytest.mark.parametrize("adopted", [False, True])
def test_a_gate_removed_by_hand_is_put_right_but_not_unasked_on_an_adopted_node(cluster, adopted):
    running = cluster(adopted=adopted, feature_gates={GATE: True})
    running.edit("w1", installed.KUBELET_CONFIG, f"{GATE}: true", f"{GATE}: false")
    result = running.plan()
    assert result.steps == ["kubelet on w1"]
    assert found(result.findings) == ({("hand-edit", "w1/kubelet")} if adopted else set())


def test_a_setting_that_a_configmap_got_by_hand_is_not_dropped_silently(cluster):
    running = cluster()
    maps = running.view["configmaps"]
    maps["kube-proxy"] = maps["kube-proxy"].replace("strictARP: false", "strictARP: true")
    assert found(running.plan().findings) == {("hand-edit", "kube-proxy")}
    assert not running.plan(kube_proxy_configuration={"ipvs": {"strictARP": True}}).change


def test_a_stale_gate_leaves_kubeadms_flags_and_other_flags_stay(cluster):
    running = cluster(feature_gates={GATE: True}, extra_args={"kubelet": {"v": 2}})
    running.edit(
        "w1",
        FLAGS,
        "--v=2",
        f"--v=2 --feature-gates=ImageVolume=true,{GATE}=false --node-labels=a=b",
    )
    result = running.plan(extra_args={"kubelet": {"max-pods": 9}})
    assert result.change.steps[-1]["w1"][0].files[FLAGS].after == (
        'KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.12 --feature-gates=ImageVolume=true --node-labels=a=b --max-pods=9"\n'
    )
    assert (found(result.findings, "warning", "error"), result.change.configmaps) == (
        {("hand-edit", "w1/kubelet")},
        {},
    )


@pytest.mark.parametrize(
    "files",
    [
        {"/etc/default/kubelet": f'# --feature-gates={GATE}=false\nKUBELET_EXTRA_ARGS="--feature-gates {GATE}=true"'},
        {"/etc/systemd/system/kubelet.service.d/9.conf": f'[Service]\r\nEnvironment="KUBELET_EXTRA_ARGS=--feature-gates={GATE}=true"\r\n'},
        {"/etc/k.d/more/9.conf": f"featureGates:\n  {GATE}: true\n", "/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--config-dir=/etc/k.d/"},
    ],
)  # fmt: skip
def test_a_gate_in_another_owners_file_cannot_quietly_stay_on(cluster, files):
    running = cluster(feature_gates={GATE: True})
    running.write("w1", files)
    assert not found(running.plan().findings)
    (finding,) = (f for f in running.plan(feature_gates={}).findings if f.severity == "error")
    assert (finding.code, finding.host, finding.file, finding.line) == (
        "drift",
        "w1",
        next(iter(files)),
        2,
    )


def test_a_limit_allows_a_nodes_own_settings_and_none_of_the_clusters(cluster):
    running = cluster(kubelet_configuration={"maxPods": 50})
    own = {"kubelet_configuration": {"maxPods": 9}}
    result = running.plan({"cp1": {}, "w1": own}, limit={"w1"})
    assert (result.steps, result.change.configmaps, found(result.findings)) == (
        ["kubelet on w1"],
        {},
        set(),
    )
    assert not found(running.plan({"cp1": {}, "w1": {}, "w3": own}, limit={"w3"}).findings)
    refused = {("change-refused", "limit")}
    assert found(running.plan(limit={"w1"}, **own).findings) == refused
    # It would inherit the 50.
    assert (
        found(
            running.plan(
                {"cp1": {}, "w1": {}, "w3": {"kubelet_configuration": {}}}, limit={"w3"}
            ).findings
        )
        == refused
    )
    assert found(running.plan({"cp1": {}}, **own).findings) == {("node-unlisted", "w1")}


def test_an_interrupted_change_is_finished_or_undone_and_a_node_that_it_broke_comes_first(cluster):
    running = cluster({"cp1": {}, "cp2": {}, "cp3": {}}, control_plane_endpoint="lb")
    change = {"extra_args": {API: {"event-ttl": "2h"}}}
    running.carry_out(running.plan(**change), steps=2)
    assert running.plan(**change).steps == [f"{API} on cp3"]
    undone = running.plan(down={"cp2"})
    assert (undone.steps, undone.findings) == ([f"{API} on cp2", f"{API} on cp1"], [])
    assert found(running.plan(down={"cp3"}).findings) == {("cluster-unhealthy", "cp3")}


def test_etcd_with_two_members_is_not_restarted(cluster):
    running = cluster({"cp1": {}, "cp2": {}}, control_plane_endpoint="lb")
    assert found(running.plan(extra_args={"etcd": {"snapshot-count": 5}}).findings) == {
        ("change-refused", "quorum")
    }
    assert found(running.plan(feature_gates={GATE: True}).findings) == {
        ("change-refused", "quorum")
    }
    assert not found(running.plan(feature_gates={"ImageVolume": True}).findings)


def test_containerd_restarts_for_a_proxy_whose_password_is_never_shown_and_not_for_adoption(
    cluster,
):
    running = cluster(adopted=True)
    running.facts["w1"]["containerd"]["files"][runtime.CONFIG] = "version = 2\n"
    assert not running.plan().change
    result = running.plan({"cp1": {}, "w1": {"http_proxy": "http://me:hunter2@proxy:3128"}})
    assert result.steps == ["containerd on w1"]
    shown = json.dumps([*wording.plan((1, 32), result.change, False), wording.diff(result.change)])
    assert ("proxy:3128" in shown, "hunter2" in shown) == (True, False)


def test_a_record_of_the_first_format_serves_without_the_written_files(cluster):
    running = cluster(feature_gates={GATE: True}, extra_args={API: {"event-ttl": "2h"}})
    for facts in running.facts.values():
        facts["record"] = {key: facts["record"][key] for key in ("mode", "settings", "ca")} | {
            "shared_kubelet": {}
        }
    assert not running.plan().change
    result = running.plan(feature_gates={}, extra_args={})
    assert (result.steps[-1], found(result.findings)) == (f"{API} on cp1", set())
