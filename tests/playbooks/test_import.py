import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.codes import all_codes
from support import (
    CASES,
    EXAMPLES,
    KUBELET,
    PROJECT,
    cluster,
    command,
    flags,
    found,
    lockstep,
    read_tree,
    write_tree,
)

RESIZE = "InPlacePodVerticalScaling"
TOKEN = "abcdef.0123456789abcdef"


def imported(folder, *sources):
    code, findings = command("import", *sources, "--out", folder / "out")
    assert code == 0, "\n".join(map(str, findings))
    return (
        yaml.safe_load((folder / "out/group_vars/all.yml").read_text()),
        yaml.safe_load((folder / "out/hosts.yml").read_text()),
        findings,
    )


def test_the_inventory_is_the_smallest(tmp_path):
    variables, hosts, _ = imported(tmp_path, CASES / "clean-crlf-bom.yaml")
    assert variables == {
        "lockstep_kubernetes_version": "1.32.3",
        "lockstep_feature_gates": {RESIZE: True},
        "lockstep_control_plane_endpoint": "api.example.com:6443",
    }
    assert hosts == {
        "kube_control_plane": {
            "hosts": {"cp1": {"ansible_host": "192.0.2.11", "lockstep_node_address": "192.0.2.11"}}
        }
    }


def test_a_deliberate_split_is_kept_and_a_gap_is_pointed_out(tmp_path):
    variables, _, _ = imported(tmp_path / "a", CASES / "gate-off-on-scheduler.yaml")
    assert (variables["lockstep_feature_gates"], variables["lockstep_feature_gate_overrides"]) == (
        {RESIZE: True},
        {"kube-scheduler": {RESIZE: False}},
    )
    variables, _, findings = imported(tmp_path / "b", CASES / "gate-api-server-only.yaml")
    assert variables["lockstep_feature_gate_overrides"] == {
        "kube-apiserver": {"UserNamespacesSupport": True}
    }
    assert found(findings, "warning") == {("gate-gap", "UserNamespacesSupport")}
    assert "by accident" in (tmp_path / "b/out/group_vars/all.yml").read_text()


def test_several_files_become_hosts_and_tokens_stay_out(tmp_path):
    head = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: "
    discovery = f"discovery: {{bootstrapToken: {{token: {TOKEN}, apiServerEndpoint: 'lb:6443'}}}}\n"
    files = {
        "init": f"{head}InitConfiguration\nbootstrapTokens: [{{token: {TOKEN}}}]\ncertificateKey: {'ab' * 32}\nnodeRegistration: {{name: m1, taints: []}}\n",
        "cluster": cluster(
            "1.32.3",
            "controlPlaneEndpoint: lb\napiServer: {timeoutForControlPlane: 9m0s, extraArgs: {event-ttl: 2h}}",
            "v1beta3",
        ),
        "join": f"{head}JoinConfiguration\n{discovery}nodeRegistration: {{name: w1, kubeletExtraArgs: {{v: '4'}}, taints: [{{key: a, effect: NoSchedule}}]}}\n",
    }
    variables, hosts, findings = imported(
        tmp_path, *(write_tree(tmp_path, files) / name for name in files)
    )
    assert list(hosts["kube_node"]["hosts"]) == ["m1", "w1"]
    assert hosts["kube_node"]["hosts"]["w1"]["lockstep_node_taints"] == ["a:NoSchedule"]
    assert variables["lockstep_init_configuration"] == {
        "timeouts": {"controlPlaneComponentHealthCheck": "9m0s"}
    }
    assert {subject for _, subject in found(findings, "note")} >= {
        "bootstrapTokens",
        "certificateKey",
        "bootstrapToken",
    }
    assert TOKEN not in str(read_tree(tmp_path / "out")) + str(findings)
    assert 'value: "4"' in lockstep("render", "-i", tmp_path / "out", "--host=w1").stdout


def test_v1beta2_is_read_where_it_maps(tmp_path):
    write_tree(
        tmp_path,
        {
            "k": cluster(
                "1.21.1",
                "dns: {type: CoreDNS}\nuseHyperKubeImage: true\nimageRepository: r.example",
                "v1beta2",
            )
        },
    )
    assert command("import", tmp_path / "k", "--out", tmp_path / "out")[0] == 1
    variables, _, findings = imported(tmp_path, tmp_path / "k", "--kubernetes=1.30.3")
    assert variables["lockstep_cluster_configuration"] == {"imageRepository": "r.example"}
    assert ("import-differs", "useHyperKubeImage") in found(findings, "note")


def test_it_never_overwrites_without_force_or_writes_after_an_error(tmp_path):
    assert command("import", CASES / "gate-words-swapped.yaml", "--out", tmp_path / "out")[0] == 1
    assert read_tree(tmp_path) == {}
    variables, _, _ = imported(tmp_path, CASES / "gate-words-swapped.yaml", "--allow=gate-unknown")
    assert variables["lockstep_allow"] == ["gate-unknown:CheckpointContainer"]
    before = read_tree(tmp_path)
    assert command("import", CASES / "clean-anchors.yaml", "--out", tmp_path / "out")[0] == 2
    assert read_tree(tmp_path) == before
    assert imported(tmp_path, CASES / "clean-anchors.yaml", "--force")[0][
        "lockstep_feature_gates"
    ] == {"MemoryQoS": True}


def test_braces_in_a_value_are_never_evaluated(tmp_path):
    text = "{{ 7 * 6 }} ${HOME} {#"
    write_tree(
        tmp_path,
        {"k": cluster(body=flags("apiServer", etcd_prefix=text) + KUBELET + "providerID: 'no'")},
    )
    assert command("import", tmp_path / "k", "--out", tmp_path / "out")[0] == 1
    assert (
        command("import", tmp_path / "k", "--out", tmp_path / "out", "--allow=placeholder")[0] == 0
    )
    _, rendered, kubelet, _ = yaml.safe_load_all(lockstep("render", "-i", tmp_path / "out").stdout)
    assert (rendered["apiServer"]["extraArgs"][0]["value"], kubelet["providerID"]) == (text, "no")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_and_what_it_renders_pass_a_strict_lint(example):
    assert lockstep("lint", "--strict", "-i", example).returncode == 0
    done = lockstep("lint", "--strict", "-", stdin=lockstep("render", "-i", example).stdout)
    assert done.returncode == 0, done.stdout


def test_an_inventorys_upgrade_needs_no_edit_of_apis():
    done = lockstep(
        "lint",
        "-i",
        PROJECT / "inventories/single-node",
        "--kubernetes=1.29",
        "--upgrade-to=1.34",
        "--format=json",
    )
    assert (
        done.returncode,
        "gate-default" in {f["code"] for f in json.loads(done.stdout)["findings"]},
    ) == (0, True)


def test_a_finding_shows_its_source_line_without_secrets_or_escapes():
    text = f'apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\ndiscovery: {{tlsBootstrapToken: {TOKEN}, "a\\e[2J": 1}}\n'
    shown = lockstep("lint", "-", "--kubernetes=1.32", stdin=text).stdout
    assert "<stdin>:3: error[field-unknown]\n  3 | discovery: {tlsBootstrapToken: (hidden)" in shown
    assert "\x1b" not in shown


def test_a_terminal_gets_colour():
    ours, theirs = pty.openpty()
    words = [Path(sys.executable).with_name("lockstep"), "lint", CASES / "tab-indent.yaml"]
    subprocess.run(words, stdout=theirs, env={"TERM": "xterm"}, check=False)
    assert os.read(ours, 4096).startswith(b"\x1b[1;31m")


def test_explain_has_the_text_of_the_reference():
    assert lockstep("explain").stdout.split() == list(all_codes())
    assert " ".join(lockstep("explain", "gate-gap").stdout.split()[1:]) in " ".join(
        (PROJECT / "docs/findings.md").read_text().split()
    )
    unknown = lockstep("explain", "gate-gaps")
    assert (unknown.returncode, "gate-gap?" in unknown.stderr) == (2, True)
