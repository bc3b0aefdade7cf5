"""Plans for a cluster whose files real kubeadm has written. The scenario `ha` carries plans out."""

import json
import subprocess

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.commands import parse_flags
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import installed
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    RECORD,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import (
    NOT_RUNNING,
    Instance,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render import containerd as runtime
from ansible_collections.lockstep.kubeadm.tools import binaries
from scratch_cluster import API, FLAGS, GATE, MANIFEST, PKI
from support import PROJECT, found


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
    assert (same.changing, same.findings) == (False, [])
    other = running.plan(kube_proxy_configuration={"mode": "ipvs"})
    assert (other.steps, list(other.configmaps)) == (
        ["kube-proxy on cp1", "kube-proxy on w1"],
        ["kube-proxy"],
    )
    assert yaml.safe_load(other.configmaps["kube-proxy"].after)["conntrack"]["maxPerCore"] is None
    assert not found(other.findings)


def test_a_gate_brings_its_api_and_a_single_control_plane_is_warned(cluster):
    result = cluster().plan(feature_gates={"DynamicResourceAllocation": True})
    assert result.steps[0] == f"{API} on cp1"
    assert (
        "--runtime-config=resource.k8s.io/v1beta1=true"
        in result.restarts[0].edits["cp1"][0].files[MANIFEST].after
    )
    assert (len(result.configmaps), found(result.findings, "warning", "error")) == (
        3,
        {("outage", API)},
    )


@pytest.mark.parametrize(
    ("changes", "subject"),
    [
        ({"pod_subnet": "10.200.0.0/16"}, "networking.podSubnet"),
        ({"service_subnet": "10.112.0.0/12"}, "networking.serviceSubnet"),
        ({"cluster_name": "other"}, "clusterName"),
        ({"kube_proxy": False}, "kube-proxy"),
        ({"extra_args": {API: {"etcd-prefix": "/new"}}}, "etcd-prefix"),
        ({"extra_args": {"kubelet": {"root-dir": "/data"}}}, "root-dir"),
        ({"hosts": {"cp1": {}, "w1": {"node_name": "other"}}}, "name"),
    ],
)
def test_what_cannot_change_in_place_is_refused(cluster, changes, subject):
    assert found(cluster().plan(**changes).findings) == {("change-refused", subject)}


@pytest.mark.parametrize(
    "changes",
    [
        {"control_plane_endpoint": "api.example"},
        {"cluster_configuration": {"apiServer": {"certSANs": ["api.example"]}}},
    ],
)
def test_a_new_name_reaches_the_configmap(cluster, changes):
    result = cluster().plan(**changes)
    assert found(result.findings) == set()
    assert "api.example" in result.configmaps["kubeadm-config"].after


def test_a_hand_edit_stays_until_a_change_would_overwrite_it(cluster):
    running = cluster()
    running.edit("cp1", MANIFEST, "    - --allow", "    - --event-ttl=3h\n    - --allow")
    result = running.plan()
    assert (result.steps, found(result.findings, "warning", "error")) == (
        [],
        {("hand-edit", f"cp1/{API}")},
    )
    assert not found(running.plan(extra_args={"kube-scheduler": {"v": 2}}).findings)
    assert found(running.plan(feature_gates={GATE: True}).findings) == {("hand-edit", f"cp1/{API}")}
    adopted = running.plan(extra_args={API: {"event-ttl": "3h"}})
    assert (adopted.steps, list(adopted.configmaps), adopted.findings) == (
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
    assert (result.changing, result.findings) == (False, [])


@pytest.mark.parametrize("adopted", [False, True])
def test_a_gate_removed_by_hand_is_put_right_but_not_unasked_on_an_adopted_node(cluster, adopted):
    running = cluster(adopted=adopted, feature_gates={GATE: True})
    running.edit("w1", installed.KUBELET_CONFIG, f"{GATE}: true", f"{GATE}: false")
    result = running.plan()
    assert result.steps == ["kubelet on w1"]
    assert found(result.findings) == ({("hand-edit", "w1/kubelet")} if adopted else set())


def test_a_setting_that_a_configmap_got_by_hand_is_not_dropped_silently(cluster):
    running = cluster()
    maps = running.maps
    maps["kube-proxy"] = maps["kube-proxy"].replace("strictARP: false", "strictARP: true")
    assert found(running.plan().findings) == {("hand-edit", "kube-proxy")}
    assert not running.plan(kube_proxy_configuration={"ipvs": {"strictARP": True}}).changing


def test_a_stale_gate_leaves_kubeadms_flags_and_other_flags_stay(cluster):
    running = cluster(feature_gates={GATE: True}, extra_args={"kubelet": {"v": 2}})
    running.edit(
        "w1",
        FLAGS,
        "--v=2",
        f"--v=2 --feature-gates=ImageVolume=true,{GATE}=false --node-labels=a=b",
    )
    result = running.plan(extra_args={"kubelet": {"max-pods": 9}})
    assert result.restarts[-1].edits["w1"][0].files[FLAGS].after == (
        'KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.12 --feature-gates=ImageVolume=true --node-labels=a=b --max-pods=9"\n'
    )
    assert (found(result.findings, "warning", "error"), result.configmaps) == (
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
    assert (result.steps, result.configmaps, found(result.findings)) == (
        ["kubelet on w1"],
        {},
        set(),
    )
    assert not found(running.plan({"cp1": {}, "w1": {}, "w3": own}, limit={"w3"}).findings)
    refused = {("change-refused", "limit")}
    assert found(running.plan(limit={"w1"}, **own).findings) == refused
    # Its patch takes the 50 out again.
    bare = {"cp1": {}, "w1": {}, "w3": {"kubelet_configuration": {}}}
    assert not found(running.plan(bare, limit={"w3"}).findings)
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
    running.facts["w1"].containerd["files"][runtime.CONFIG] = "version = 2\n"
    assert not running.plan().changing
    result = running.plan({"cp1": {}, "w1": {"http_proxy": "http://me:hunter2@proxy:3128"}})
    assert result.steps == ["containerd on w1"]
    shown = result.shown
    assert ("proxy:3128" in shown, "hunter2" in shown) == (True, False)


def test_a_record_of_the_first_format_serves_without_the_written_files(cluster):
    running = cluster(feature_gates={GATE: True}, extra_args={API: {"event-ttl": "2h"}})
    for name in running.facts:
        stored = json.loads(running.tree(name).read(RECORD))
        early = {key: stored[key] for key in ("format", "joined", "mode", "settings", "ca")}
        running.write(name, {RECORD: json.dumps(early | {"shared_kubelet": {}})})
    assert not running.plan().changing
    result = running.plan(feature_gates={}, extra_args={})
    assert (result.steps[-1], found(result.findings)) == (f"{API} on cp1", set())


def reported(component):
    """What the real one showed at /configz."""
    (settings,) = json.loads(
        (PROJECT / f"tests/cases/configz/{component}-1.32.json").read_text()
    ).values()
    return settings | {key: {} for key in {"featureGates", "FeatureGates"} & settings.keys()}


def test_a_right_file_with_a_stale_process_is_a_restart(cluster):
    proxy = {"mode": "nftables", "nftables": {"masqueradeAll": True}}
    running = cluster(kubelet_configuration={"maxPods": 50}, kube_proxy_configuration=proxy)
    running.kubelets["w1"] = Instance("w1", "kubelet", settings=reported("kubelet"))
    running.runs("w1", "kubelet", flags={}, touched=True)
    running.runs("w1", "kube-proxy", settings=reported("kube-proxy"))
    command = yaml.safe_load(running.tree("cp1").read(MANIFEST))["spec"]["containers"][0]["command"]
    running.runs("cp1", API, flags=parse_flags([*command, "--v=3"]))
    result = running.plan()
    assert [list(step.describe().changes) for step in result.restarts] == [
        [(API, "--v", "3", None)],
        [
            ("kubelet", "maxPods", "70", "50"),
            ("kube-proxy", "nftables.masqueradeAll", "false", "true"),
        ],
    ]
    assert (result.configmaps, found(result.findings)) == ({}, set())


@pytest.mark.parametrize(("flags", "touched"), [({"max-pods": ["70"]}, True), ({}, False)])
def test_a_setting_that_no_restart_would_bring_about_is_an_error(cluster, flags, touched):
    running = cluster(kubelet_configuration={"maxPods": 50})
    running.kubelets["w1"] = Instance("w1", "kubelet", settings=reported("kubelet"))
    running.runs("w1", "kubelet", flags=flags, touched=touched)
    result = running.plan()
    assert (result.steps, found(result.findings)) == ([], {("drift", "maxPods")})


@pytest.mark.parametrize("component", ["kubelet", "containerd", "kube-proxy"])
def test_a_process_that_is_older_than_its_file_restarts(cluster, component):
    running = cluster()
    running.runs("w1", component, newer_files=["/its/file"])
    assert running.plan().steps == [f"{component} on w1"]


def test_an_edit_by_hand_is_not_put_into_effect(cluster):
    running = cluster()
    running.edit("w1", installed.KUBELET_CONFIG, "kind:", "maxPods: 9\nkind:")
    running.runs("w1", "kubelet", newer_files=[installed.KUBELET_CONFIG], touched=True)
    result = running.plan()
    assert (result.steps, found(result.findings, "warning", "error")) == (
        [],
        {("hand-edit", "w1/kubelet"), ("restart-pending", "kubelet")},
    )


def test_a_missing_kube_proxy_is_a_difference_and_a_webhook_that_refuses_it_is_named(cluster):
    running = cluster()
    assert not running.plan(refusal='failed calling webhook "x"').findings
    running.runs("cp1", "kube-proxy", error=NOT_RUNNING)
    assert running.plan().steps == ["kube-proxy on cp1"]
    (finding,) = running.plan(refusal='failed calling webhook "x"').findings
    assert (finding.code, 'webhook "x"' in finding.message) == ("pod-refused", True)


def test_a_node_that_is_stuck_blocks_neither_remedy(cluster):
    running = cluster({"cp1": {}, "cp2": {}, "cp3": {}}, control_plane_endpoint="lb")
    change = {"extra_args": {API: {"event-ttl": "2h"}}}
    running.carry_out(running.plan(**change), steps=1)
    running.carry_out(running.plan(**change), steps=1, fault="It is not ready.")
    onward, back = running.plan(down={"cp2"}, **change), running.plan(down={"cp2"})
    assert (onward.steps, onward.findings) == ([f"{API} on cp2", f"{API} on cp3"], [])
    assert (back.steps, back.findings) == ([f"{API} on cp1", f"{API} on cp2"], [])
    assert (back.restarts[0].excused_after, back.restarts[1].excused_after) == (["cp2"], [])


def test_a_finished_change_is_reverted_with_one_api_server_down_or_with_all(cluster):
    running = cluster({"cp1": {}, "cp2": {}, "cp3": {}}, control_plane_endpoint="lb")
    running.carry_out(
        running.plan(extra_args={API: {"event-ttl": "2h"}, "kube-scheduler": {"v": 2}})
    )
    result = running.plan(down={"cp3"})
    assert (result.steps[0], found(result.findings)) == (f"{API} and kube-scheduler on cp3", set())
    result = running.plan(down=running.hosts, offline=True)
    assert (result.steps, result.findings) == ([f"{API} on cp1, cp2 and cp3"], [])
    assert result.restarts[0].guard.value == "offline"
    assert found(running.plan(down=running.hosts, offline=True, cluster_name="other").findings) == {
        ("change-refused", "clusterName")
    }


def test_a_scheduler_that_is_down_changes_the_order_only_if_no_other_runs(cluster):
    running = cluster({"cp1": {}, "cp2": {}, "cp3": {}}, control_plane_endpoint="lb")
    running.carry_out(running.plan(feature_gates={GATE: True}))
    usual = running.plan().steps
    running.runs("cp2", "kube-scheduler", error=NOT_RUNNING)
    assert running.plan().steps == usual
    for name in ("cp1", "cp3"):
        running.runs(name, "kube-scheduler", error=NOT_RUNNING)
    assert [len(step.jobs) for step in running.plan().restarts] == [1, 1, 1]


def test_the_lock_outlasts_a_job_that_takes_all_its_time(cluster):
    result = cluster().plan(extra_args={API: {"event-ttl": "2h"}}, timeout=200)
    work = result.restarts[0].jobs["cp1"].job
    assert work.followers
    assert result.plan.leader.claim.seconds > work.timeout + work.settle + work.timeout


def test_the_last_check_gives_what_has_lost_its_api_server_the_whole_timeout(cluster):
    result = cluster().plan(extra_args={API: {"event-ttl": "2h"}}, timeout=200)
    assert result.plan.steps[-1].patience == 200


def test_an_api_that_no_file_would_mend_is_refused(cluster):
    assert found(cluster().plan(down={"cp1"}, offline=True).findings) == {
        ("cluster-unhealthy", API)
    }


def test_a_backup_among_the_manifests_stops_a_change_of_its_component(cluster):
    running = cluster()
    running.write("cp1", {f"{MANIFEST}.bak": running.tree("cp1").read(MANIFEST)})
    assert found(running.plan().findings, "warning") == {("hand-edit", f"cp1/{MANIFEST}.bak")}
    assert found(running.plan(feature_gates={GATE: True}).findings) == {
        ("hand-edit", f"cp1/{MANIFEST}.bak")
    }


def test_no_secret_is_shown_as_it_comes_changes_or_goes(cluster):
    def with_secret(secret):
        return {
            "extra_args": {API: {"service-account-jwks-uri": f"https://keys.example/{secret}"}},
            "cluster_configuration": {
                "scheduler": {"extraEnvs": [{"name": "API_KEY", "value": f"{secret}:\nwolf"}]}
            },
            "vaulted": [secret],
        }

    running = cluster()
    for variables in (with_secret("tiger-lily"), with_secret("snap-dragon"), {}):
        result = running.plan(**variables)
        assert ("API_KEY" in result.shown, "jwks-uri" in result.shown) == (True, True)
        assert not [word for word in ("tiger", "dragon", "wolf") if word in result.shown]
        running.carry_out(result)


@pytest.mark.parametrize("version", [binaries.VERSIONS[0], binaries.VERSIONS[-1]])
def test_with_an_external_ca_only_the_signing_flags_differ_and_no_kubeconfig_is_needed(
    cluster, tmp_path, version
):
    pki = tmp_path / "pki"
    running = cluster({"cp1": {}}, version, cluster_configuration={"certificatesDir": str(pki)})
    certs = ["kubeadm", "init", "phase", "certs", "ca", f"--cert-dir={pki}"]
    subprocess.run([*certs, f"--kubernetes-version={version}"], check=True, capture_output=True)
    (pki / "ca.key").unlink()
    running.write("cp1", {f"{pki}/{name}": text for name, text in PKI.items() if name != "ca.key"})
    for flag, file in (("cert", "ca.crt"), ("key", "ca.key")):
        option = f"--cluster-signing-{flag}-file="
        running.edit(
            "cp1", installed.PATHS["kube-controller-manager"], f"{option}{pki}/{file}", option
        )
    same = running.plan()
    assert (same.changing, same.findings) == (False, [])
    other = running.plan(extra_args={"kube-controller-manager": {"v": 2}})
    assert other.steps == ["kube-controller-manager on cp1"]
    assert "signing" not in other.configmaps["kubeadm-config"].after
    assert f"certificatesDir: {pki}\n" in other.configmaps["kubeadm-config"].after
