"""The plan of an upgrade, for clusters that the lab cannot stage. The scenario upgrade has a real one."""

import itertools
import random
import shutil
from dataclasses import replace

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import (
    guards,
    kubeadm,
    supplies,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.upgrade.actions import (
    Install,
    KubeadmUpgrade,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.upgrade.usage import (
    DeprecatedApi,
    ReadUsage,
    Usage,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Finding, Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.actions import WriteFile
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.execution import (
    JobResult,
    RunJob,
    UndoJob,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.configmaps import ConfigMaps
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import (
    NodeFiles,
    System,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.installed import (
    KubeletSources,
    Line,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import Instance
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    ApiNode,
    Overview,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.running import PROGRAMS
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.survey import (
    GenerateFiles,
    Survey,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine import runner
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import Procedure
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.run import Run
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.upgrade import (
    planner as upgrade,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.upgrade import refusals
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.upgrade.steps import (
    UpgradeBatch,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory import stages
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes import catalogue
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes.version import (
    Version,
    parse_version,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling import plans
from facts import answering, before_layout, member
from support import documents, found, inventory, write_tree

HOSTS = ("cp1", "cp2", "cp3", "w1", "w2")
PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
BLOCKED, GONE, NEW = "upgrade-blocked", "VolumeCapacityPriority", "EnvFiles"


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def model_of(version, **variables):
    hosts = {name: {} for name in HOSTS}
    return inventory(hosts, kubernetes_version=version, control_plane_endpoint="lb", **variables)


def running(version, planes=(), kubelets=(), **variables):
    """The facts of a cluster. `planes` and `kubelets` have the hosts with another version."""
    model, planes, kubelets = model_of(version, **variables), dict(planes), dict(kubelets)
    uploaded = documents(model)
    uploaded["KubeletConfiguration"]["staticPodPath"] = "/etc/kubernetes/manifests"
    texts = {kind: yaml.dump(document) for kind, document in uploaded.items()}
    maps = {
        "kubeadm-config": texts["ClusterConfiguration"],
        "kubelet-config": texts["KubeletConfiguration"],
        "kube-proxy": texts["KubeProxyConfiguration"],
    }
    nodes = {
        name: ApiNode(control_plane=name[0] == "c", version=f"v{kubelets.get(name, version)}")
        for name in HOSTS
    }
    facts = {}
    for name in HOSTS:
        pod = yaml.dump({"spec": {"containers": [{"image": "r/etcd:3.5.16-0", "command": ["x"]}]}})
        files = {
            **dict.fromkeys(PODS if name[0] == "c" else (), pod),
            "kubelet": "staticPodPath: /etc/kubernetes/manifests"
            if name in kubelets
            else maps["kubelet-config"],
        }
        own = member(model, name, cluster=Overview(nodes=nodes, configmaps=ConfigMaps(maps)))
        facts[name] = replace(
            own,
            files=NodeFiles(files, survey=Survey("", {"kubelet": files["kubelet"]})),
            versions=dict.fromkeys(own.versions, kubelets.get(name, version)),
            processes={p: Instance("", p, f"v{planes.get(name, version)}") for p in PROGRAMS},
        )
    return facts


def planned(facts, version, limit=HOSTS, usage=None, images=None, **variables):
    model = model_of(version, **variables)
    assert not found(model.findings)
    seen = {name: own for name, own in facts.items() if name in limit or name[0] == "c"}
    site = plans.of_members_at_any_version(before_layout(model, seen, limit))
    answers = {
        ReadUsage: usage or Usage(),
        supplies.FindPackagesAndImages: supplies.UpgradeSupplies([], images or {}, way_back=True),
        GenerateFiles: lambda host, _question: facts[host].files.survey,
    }
    return upgrade.plan(site, answering(answers))


def batches(plan):
    return [step for step in plan.steps if isinstance(step, UpgradeBatch)]


def in_brief(plan):
    assert not found(plan.findings), "\n".join(map(str, plan.findings))
    return [
        f"{'kubelet' if step.drain else 'plane'} {','.join(step.edits)} {step.version}"
        for step in batches(plan)
    ]


def commands(plan):
    return [
        (host, action)
        for step in batches(plan)
        for host, request in step.jobs.items()
        for action in request.job.actions
        if isinstance(action, KubeadmUpgrade)
    ]


def rolled_back(steps, failing, blamed):
    """The hosts whose jobs are undone, when the first such request after a job blames a node."""
    jobs, undone = [], []

    def send(host, request):
        if isinstance(request, RunJob):
            jobs.append(request)
            return JobResult(request.job.id, "done")
        if isinstance(request, UndoJob):
            undone.append(host)
            return JobResult(request.id, "undone")
        if isinstance(request, failing) and jobs and not undone:
            raise Refusal("down", findings=[Finding("cluster-unhealthy", "error", blamed, "", "")])
        return []

    plan = replace(planned(running("1.32.3"), "1.33.4"), procedures=[Procedure(steps)])
    with pytest.raises(Refusal, match="down"):
        runner.carry_out(Run(plan, send, say=[].append))
    return undone


def test_a_node_that_has_been_upgraded_is_never_taken_back():
    steps = batches(planned(running("1.32.3"), "1.33.4"))
    assert rolled_back(steps[:1], guards.RequireHealthyControlPlane, "cp1") == []
    # A kubelet counts as upgraded once it has reported.
    assert rolled_back(steps[-2:], guards.TakeLock, "w1") == []
    assert rolled_back(steps[-2:], guards.ConfirmKubelets, "w1") == ["w1"]


def test_a_kubelet_is_not_kept_down_for_longer_than_the_timeout():
    plan = planned(running("1.32.3"), "1.33.4", timeout=40)
    limits = [action.seconds for _host, action in commands(plan)]
    assert limits == [kubeadm.LONGEST + 40] * 3 + [40] * 5


def test_no_kubelet_gets_a_version_before_every_api_server_has_it():
    plan = planned(running("1.32.3"), "1.34.3", upgrade_via=["1.33.4", "1.30.1"], batch_size=2)
    assert in_brief(plan) == [
        f"{part} {version}"
        for version in ("1.33.4", "1.34.3")
        for part in (
            *(f"plane cp{n}" for n in (1, 2, 3)),
            *(f"kubelet cp{n}" for n in (1, 2, 3)),
            "kubelet w1,w2",
        )
    ]
    applies = [(host, a.words[1]) for host, a in commands(plan) if a.words[0] == "apply"]
    assert applies == [("cp1", "v1.33.4"), ("cp1", "v1.34.3")]


def test_a_cluster_between_two_versions_gets_only_what_it_lacks():
    facts = running("1.33.4", {"cp3": "1.32.3"}, dict.fromkeys(HOSTS, "1.32.3"))
    plan = planned(facts, "1.33.4")
    assert in_brief(plan) == ["plane cp3 1.33.4", *(f"kubelet {name} 1.33.4" for name in HOSTS)]
    assert {action.words[0] for _host, action in commands(plan)} == {"node"}
    # The minor that it has begun need not be named.
    assert in_brief(planned(facts, "1.34.3"))[0] == "plane cp3 1.33.4"


def test_a_cluster_that_has_the_version_needs_nothing():
    assert [s.kind for s in planned(running("1.33.4"), "1.33.4").summaries] == ["kubeconfig"]


def test_etcd_alone_can_get_a_new_image():
    tag = {"etcd": {"local": {"imageTag": "3.5.26-0"}}}
    plan = planned(running("1.33.4"), "1.33.4", cluster_configuration=tag)
    assert in_brief(plan) == [f"plane cp{n} 1.33.4" for n in (1, 2, 3)]


def test_a_late_worker_is_spared_the_gates_of_a_later_version():
    gates = {"feature_gates": {NEW: True}}
    facts = running("1.34.3", kubelets={"w1": "1.32.3"}, **gates)
    plan = planned(facts, "1.34.3", upgrade_via=["1.33.4"], **gates)
    assert in_brief(plan) == ["kubelet w1 1.33.4", "kubelet w1 1.34.3"]
    patches = [[yaml.safe_load(text) for text in a.patches.values()] for _host, a in commands(plan)]
    assert patches == [[{"featureGates": {NEW: None}}], []]


def test_a_dropped_gate_stays_until_the_last_version():
    """Alpha in 1.33, and on by default in 1.34: it must not be off in between."""
    facts = running("1.32.3", feature_gates={"PodLevelResources": True, GONE: True})
    plan = planned(facts, "1.34.3", upgrade_via=["1.33.4"], feature_gates={NEW: True})
    gates = {
        (step.version, frozenset(path[2] for path in edit.after if path[0] == "gates"))
        for step in batches(plan)
        for edit in itertools.chain(*step.edits.values())
        if edit.component != "etcd"
    }
    assert gates == {("1.33.4", frozenset({"PodLevelResources"})), ("1.34.3", frozenset({NEW}))}


@pytest.mark.parametrize("seed", range(20))
def test_no_version_on_the_way_gets_a_gate_that_it_lacks_or_has_locked(seed):
    chance = random.Random(seed)
    first, middle, last = sorted(chance.sample(catalogue.minors(), 3))

    def some(minor):
        free = sorted(name for name, gate in catalogue.gates(minor).items() if not gate.locked)
        return {name: chance.random() < 0.5 for name in chance.sample(free, 30)}

    before, after = some(first), some(last)
    model = model_of(str(Version(last, 0)), feature_gates=after)
    config = stages.at(Version(middle, 0), model.hosts, {"kubelet": before}).cluster.config
    known, given = catalogue.gates(middle), config.gates("kubelet")
    assert all(not known[n].locked or known[n].default == on for n, on in given.items())
    free = {name for name, gate in known.items() if not gate.locked}
    assert {n: given[n] for n in free & given.keys()} == {
        n: v for n, v in (before | after).items() if n in free
    }


@pytest.mark.parametrize(
    ("version", "variables", "expected"),
    [
        ("1.32.2", {}, ("change-refused", "downgrade")),
        ("1.31.9", {}, ("change-refused", "downgrade")),
        ("1.32.3-rc.1", {}, ("change-refused", "downgrade")),
        ("1.34.3", {}, (BLOCKED, "skipped-minor")),
        ("1.35.0", {"upgrade_via": ["1.34.3"]}, (BLOCKED, "skipped-minor")),
        ("1.33.4", {"upgrade_via": ["1.33.9"]}, (BLOCKED, "1.33.9")),
        ("1.33.4", {"pod_subnet": "10.9.0.0/16"}, ("change-refused", "networking.podSubnet")),
        ("1.33.4", {"limit": ("cp1", "w1")}, ("change-refused", "limit")),
        ("1.34.3", {"upgrade_via": ["1.33.4"], "extra_args": {"kube-apiserver": {"coordinated-leadership-lease-duration": "20s"}}}, ("flag-unknown", "coordinated-leadership-lease-duration")),
    ],
)  # fmt: skip
def test_a_way_that_cannot_be_gone_is_refused(version, variables, expected):
    assert found(planned(running("1.32.3"), version, **variables).findings) == {expected}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"feature_gates": {GONE: True}}, ("gate-removed", GONE)),
        ({"feature_gates": {"SidecarContainers": False}}, ("gate-locked", "SidecarContainers")),
        ({"extra_args": {"kube-apiserver": {"cloud-provider": "external"}}}, ("flag-unknown", "cloud-provider")),
    ],
)  # fmt: skip
def test_what_the_new_version_drops_or_locks_is_refused_in_the_inventory(variables, expected):
    assert not found(model_of("1.32.3", **variables).findings)
    assert found(model_of("1.33.4", **variables).findings) == {expected}


def test_a_field_that_the_new_version_drops_is_refused_in_the_inventory():
    field = {"cluster_configuration": {"apiServer": {"timeoutForControlPlane": "4m"}}}
    assert not found(model_of("1.30.3", **field).findings)
    assert [code for code, _subject in found(model_of("1.31.4", **field).findings)] == [
        "field-unknown"
    ]


def test_a_gate_or_flag_from_elsewhere_that_the_new_version_drops_is_refused():
    facts = running("1.34.3")
    line = Line("/etc/default/kubelet", 2, "ARGS=--feature-gates=InPlacePodVerticalScaling=false")
    facts["w1"] = replace(facts["w1"], files=replace(facts["w1"].files, kubelet_sources=KubeletSources(gate_lines=[line])))  # fmt: skip
    facts["w2"].processes["kubelet"].flags = {"pod-infra-container-image": ["pause"], "v": ["2"]}
    errors = [f for f in planned(facts, "1.35.0").findings if f.severity == "error"]
    assert [(f.host, f.subject, f.line) for f in errors] == [
        ("w1", "InPlacePodVerticalScaling", 2),
        ("w2", "pod-infra-container-image", None),
    ]


def test_an_api_is_refused_only_if_this_upgrade_removes_it():
    apis = [DeprecatedApi(f"g/v1beta1/{n}", f"1.{n}", "cp3") for n in (32, 33, 34)]
    findings = planned(running("1.32.3"), "1.33.4", usage=Usage(apis)).findings
    assert found(findings) == {(BLOCKED, "g/v1beta1/33")}
    unread = Usage(unread={"the API server on cp2": "timed out"})
    assert found(planned(running("1.32.3"), "1.33.4", usage=unread).findings) == {
        ("unverified", "usage")
    }


def test_a_kubelet_outside_the_run_may_trail_by_three_minors_and_no_more():
    facts = running("1.32.3", kubelets={"w1": "1.29.4", "w2": "1.30.3"})
    findings = planned(facts, "1.33.4", limit=HOSTS[:3]).findings
    assert found(findings) == {(BLOCKED, "w1")}
    assert "w2 (1.30.3)" in next(f.message for f in findings if f.code == "version-skew")


@pytest.mark.parametrize(
    ("start", "target", "containerd", "cgroup", "expected"),
    [
        ("1.32.3", "1.33.4", "1.6.8", 2, ("gate-needs-runtime", "InPlacePodVerticalScaling")),
        ("1.37.0", "1.38.0", "1.7.30", 2, ("host-runtime", "containerd")),
        ("1.34.3", "1.35.0", "2.2.0", 1, ("host-cgroup", "cgroup")),
    ],
)
def test_a_host_that_is_too_old_is_refused(start, target, containerd, cgroup, expected):
    facts = running(start)
    facts["w2"].containerd["version"] = containerd
    facts["w2"] = replace(facts["w2"], system=System(cgroup=cgroup))
    assert found(planned(facts, target).findings) == {expected}


@pytest.mark.parametrize(
    ("members", "images", "refused"),
    [
        (["3.5.16"], ["3.5.21"], False),
        (["3.5.16"], ["3.5.21", "3.6.5"], True),
        (["3.5.16"], ["3.5.26", "3.6.5"], False),
        (["3.5.30", "3.5.25"], ["3.6.5"], True),
        (["3.5.30"], ["3.5.21", "3.6.5"], False),
        (["3.5.30"], ["3.7.0"], True),
        (["3.6.5"], ["3.7.0"], True),
        ([], ["3.6.5"], False),
    ],
)
def test_etcd_must_be_new_enough_for_its_next_series(members, images, refused):
    ahead = [(Version((1, 34), 3), parse_version(image)) for image in images]
    assert found(refusals.of_etcd(members, ahead)) == ({(BLOCKED, "etcd")} if refused else set())


def test_an_earlier_etcd_is_refused_with_the_tag_to_state():
    plan = planned(running("1.32.3"), "1.32.4", images={"1.32.4": ["r/etcd:3.5.15-0"]})
    assert found(plan.findings) == {(BLOCKED, "etcd")}
    assert any(finding.fix.endswith("to 3.5.16-0") for finding in plan.findings)


def test_a_change_of_images_that_was_cut_off_is_finished():
    facts = running("1.33.4")
    facts["cp1"].files.texts["etcd"] = facts["cp1"].files.texts["etcd"].replace("r/", "mirror/")
    assert in_brief(planned(facts, "1.33.4")) == [f"plane cp{n} 1.33.4" for n in (1, 2, 3)]


def test_what_goes_onto_one_disk_adds_up(tmp_path):
    most = (shutil.disk_usage(tmp_path).free >> 20) * 2 // 3
    one, other = (str(tmp_path / "not/made"), most), (str(tmp_path), most)
    assert not found(supplies.lack_of_room(Machine().tree, [one]))
    assert found(supplies.lack_of_room(Machine().tree, [one, other])) == {(BLOCKED, "disk")}


def test_with_present_it_goes_as_far_as_the_binaries_do():
    facts = running("1.32.3")
    first = planned(facts, "1.33.4", packages="present")
    assert found(first.findings) == {(BLOCKED, "binaries")}
    assert "put kubeadm 1.33.4 in place on cp1, cp2 and cp3" in first.findings[-1].fix
    for name in HOSTS[:3]:
        facts[name].versions["kubeadm"] = "1.33.4"
    second = planned(facts, "1.33.4", packages="present")
    assert in_brief(second) == [f"plane cp{n} 1.33.4" for n in (1, 2, 3)]
    assert "put kubeadm and kubelet 1.33.4 in place" in second.summaries[-1].title


def test_a_field_of_kube_proxy_that_the_same_edit_drops_goes_too():
    facts = running("1.32.3", kube_proxy_configuration={"conntrack": {"min": 1000}})
    without = running("1.32.3")["cp1"].cluster.configmaps.texts["kube-proxy"]
    files = facts["cp1"].files
    survey = replace(files.survey, shared={"kube-proxy": without})
    facts["cp1"] = replace(facts["cp1"], files=replace(files, survey=survey))
    plan = planned(facts, "1.33.4", allow=["hand-edit:kube-proxy"])
    restarts = [s for s in plan.summaries if s.kind == "reconfigure"]
    assert [host for summary in restarts for host in summary.hosts] == list(HOSTS)
    assert [(c.setting, c.before, c.after) for c in restarts[0].changes] == [
        ("conntrack.min", "1000", None)
    ]


def test_a_new_flag_of_the_kubelet_brings_back_none_that_kubeadm_has_dropped_since(tmp_path):
    """kubeadm edits that file when it upgrades the control plane, which is after the plan."""
    path, line = "/var/lib/kubelet/kubeadm-flags.env", 'KUBELET_KUBEADM_ARGS="{}"\n'.format
    facts = running("1.32.3")
    before = line("--container-runtime-endpoint=unix:///c.sock --v=1 --root-dir /k")
    facts["cp1"] = replace(facts["cp1"], files=replace(facts["cp1"].files, kubelet_flags=before))
    plan = planned(facts, "1.33.4", extra_args={"kubelet": {"v": "2"}})
    job = next(step for step in batches(plan) if step.drain).jobs["cp1"].job
    machine = Machine(str(write_tree(tmp_path, {path: line("--v=1 --root-dir /k")})))
    bound = [b for a in job.actions if not isinstance(a, Install) for b in a.bound(machine)]
    written = [b.after for b in bound if type(b) is WriteFile and b.path == path]
    assert written == [line("--root-dir /k --v=2")]


def test_an_etcd_image_that_only_the_configmap_has_got_is_brought_to_the_nodes():
    tag = {"cluster_configuration": {"etcd": {"local": {"imageTag": "3.5.26-0"}}}}
    plan = planned(running("1.33.4", **tag), "1.33.4", **tag)
    assert in_brief(plan) == [f"plane cp{n} 1.33.4" for n in (1, 2, 3)]


@pytest.mark.parametrize(
    ("name", "state", "refused"),
    [
        ("cp2", {"ready": False}, True),
        ("w2", {"ready": False}, False),
        ("w2", {"ready": False, "alive": False}, True),
    ],
)
def test_a_node_that_kubeadm_or_kube_proxy_would_wait_for_is_refused(name, state, refused):
    facts = running("1.32.3")
    nodes = facts["cp1"].cluster.nodes
    nodes[name] = replace(nodes[name], **state)
    findings = planned(facts, "1.33.4", limit=HOSTS[:3]).findings
    assert ((BLOCKED, name) in found(findings)) == refused


def test_a_gate_from_a_patch_that_the_new_version_drops_is_refused():
    facts = running("1.32.3")
    command = ["kube-scheduler", f"--feature-gates={GONE}=true"]
    pod = yaml.dump({"spec": {"containers": [{"command": command}]}})
    facts["cp2"].files.texts["kube-scheduler"] = pod
    facts["cp2"].files.survey.wanted["kube-scheduler"] = pod
    errors = [f for f in planned(facts, "1.33.4").findings if f.severity == "error"]
    assert [(f.host, f.code, f.subject) for f in errors] == [("cp2", BLOCKED, GONE)]


def test_a_new_file_waits_for_site_and_hardened_modes_are_put_back():
    files = {"control_plane_files": {"a": {"content": "a"}}}
    assert found(planned(running("1.32.3"), "1.33.4", **files).findings) == {(BLOCKED, "files")}
    hardened = {"hardening": "cis", "allow": ["cis:1.1.12"]}
    last = planned(running("1.32.3", **hardened), "1.33.4", **hardened).summaries[-1]
    assert (last.kind, last.hosts, len(last.changes)) == ("harden", list(HOSTS), 2)


def test_edits_by_hand_that_cannot_be_looked_for_are_not_overwritten():
    facts = running("1.32.3")
    files = replace(facts["w1"].files, survey=Survey("", error="it has crashed"))
    plan = planned(facts | {"w1": replace(facts["w1"], files=files)}, "1.33.4")
    assert found(plan.findings) == {("not-checked", "hand-edit")}
