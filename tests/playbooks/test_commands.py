import json

import pytest
import yaml
from support import PROJECT, lockstep, read_tree, run, write_tree

HOSTS = "[kube_control_plane]\ncp1 ansible_host=192.0.2.11\n[kube_node]\nw1\n"
VARIABLES = 'lockstep_kubernetes_version: "1.32.3"\nlockstep_feature_gates:\n  ImageVolume: true\n'


def test_new_writes_an_inventory_that_renders_and_never_overwrites(tmp_path):
    assert lockstep("new", tmp_path / "k").returncode == 0
    before = read_tree(tmp_path)
    assert b"flannel/releases/download/v0." in before["/k/group_vars/all.yml"]
    done = lockstep("render", "-i", tmp_path / "k")
    assert (done.returncode, done.stderr) == (0, "")
    assert lockstep("new", tmp_path / "k").returncode == 2
    assert read_tree(tmp_path) == before


def test_findings_name_file_and_line_and_nothing_is_written(tmp_path):
    text = "lockstep_kubernetes_version: 1.30\nlockstep_feature_gates:\n  NodeSwap: off\n  ImageVolume: maybe\nlockstep_root: '{{ nope }}'\n"
    write_tree(tmp_path, {"hosts": HOSTS, "group_vars/all.yml": text})
    done = lockstep("render", "-i", tmp_path, "--format=json", "--out", tmp_path / "out")
    findings = json.loads(done.stdout)["findings"]
    assert {(f["code"], f["line"]) for f in findings} == {
        ("variable-invalid", 1),
        ("gate-value", 4),
        ("variable-invalid", 5),
    }
    assert {f["file"] for f in findings} == {str(tmp_path / "group_vars/all.yml")}
    assert done.returncode == 1
    assert not (tmp_path / "out").exists()


def test_windows_files_extra_variables_and_vaults_are_read(tmp_path):
    write_tree(tmp_path, {"password": "p", "i/hosts": HOSTS.replace("\n", "\r\n")})
    vault = ("--vault-password-file", tmp_path / "password")
    secret = run(
        "ansible-vault", "encrypt_string", *vault, "secret-name", "--name=lockstep_cluster_name"
    ).stdout
    write_tree(
        tmp_path, {"i/group_vars/all.yml": f"\ufeff{VARIABLES}{secret}\n".replace("\n", "\r\n")}
    )
    done = lockstep("render", "-i", tmp_path / "i", *vault, "-e", "lockstep_kube_proxy=false")
    _, cluster, kubelet = yaml.safe_load_all(done.stdout)
    assert (cluster["clusterName"], kubelet["featureGates"]) == (
        "secret-name",
        {"ImageVolume": True},
    )
    locked = lockstep("render", "-i", tmp_path / "i")
    assert (locked.returncode, "vault" in locked.stderr) == (1, True)


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({}, "no inventory"),
        ({"i/hosts": HOSTS, "i/group_vars/all.yml": "a: 1\nb: [\n"}, "all.yml:"),
        ({"i/hosts.yml": "- ]"}, "hosts.yml"),
    ],
)
def test_an_inventory_that_cannot_be_read_exits_2(tmp_path, files, says):
    done = lockstep("render", "-i", write_tree(tmp_path, files) / "i")
    assert done.returncode == 2
    assert says in done.stderr


def test_an_endless_alias_is_refused(tmp_path):
    levels = "".join(f"x{n + 1}: &x{n + 1} [{', '.join([f'*x{n}'] * 9)}]\n" for n in range(7))
    write_tree(
        tmp_path,
        {
            "hosts": HOSTS,
            "group_vars/all.yml": f"{VARIABLES}x0: &x0 a\n{levels}lockstep_kubelet_configuration: {{a: *x7}}\n",
        },
    )
    assert "more than 100,000 values" in lockstep("render", "-i", tmp_path).stderr


def test_render_names_the_nearest_host():
    done = lockstep("render", "-i", PROJECT / "inventories/demo", "--host", "worker")
    assert (done.returncode, "worker1?" in done.stderr) == (2, True)


def test_gates_tells_a_gates_life():
    rows = json.loads(lockstep("gates", "InPlacePodVerticalScaling", "--format=json").stdout)[
        "gates"
    ]
    assert [row["kubernetes"] for row in rows if not row["default"]] == [
        f"1.{n}" for n in range(27, 33)
    ]
    assert "resource.k8s.io/v1beta1" in lockstep("gates", "--kubernetes=1.32").stdout
    assert "removed in 1.25" in lockstep("gates", "TTLAfterFinished").stdout
    misspelt = lockstep("gates", "ImageVolumes")
    assert (misspelt.returncode, "ImageVolume?" in misspelt.stdout) == (1, True)
    assert lockstep("gates", "--kubernetes=latest").returncode == 2


@pytest.mark.parametrize(
    ("files", "live", "code", "finding"),
    [
        ({"/etc/sysctl.d/a.conf": "vm.max_map_count=262144"}, "262144", 0, None),
        ({"/etc/sysctl.d/a.conf": "vm.max_map_count=262144"}, "65530", 1, "drift"),
        ({}, "262144", 1, "sysctl-not-persistent"),
        ({"/etc/sysctl.d/a.conf": "vm.max_map_count=262144", "/etc/sysctl.d/b.conf": "\nvm.max_map_count=9"}, "262144", 1, "sysctl-overridden"),
        ({"/etc/sysctl.d/a.conf": "vm.max_map_count=256k"}, "262144", 1, "sysctl-value"),
        ({"/etc/sysctl.d/a.conf": "vm.max_map_count=262144", "/etc/rc.local": "#!/bin/sh\nsysctl -w $1"}, "262144", 1, "unverified"),
    ],
)  # fmt: skip
def test_sysctl_exits_0_only_for_a_value_that_holds_now_and_after_boot(
    tmp_path, files, live, code, finding
):
    before = read_tree(write_tree(tmp_path, {**files, "/proc/sys/vm/max_map_count": f"{live}\n"}))
    done = lockstep("sysctl", "vm/max_map_count=262144", "--root", tmp_path, "--format=json")
    answer = json.loads(done.stdout)
    assert (done.returncode, [f["code"] for f in answer["findings"]]) == (code, [finding] * code)
    assert answer["sysctls"][0].items() >= {"key": "vm.max_map_count", "live": live}.items()
    assert read_tree(tmp_path) == before


def test_sysctl_lists_what_is_set_and_refuses_what_is_no_key(tmp_path):
    write_tree(
        tmp_path,
        {
            "/etc/sysctl.d/a.conf": "net.ipv4.conf.*.rp_filter=2",
            "/proc/sys/net/ipv4/conf/eth0.1/rp_filter": "2",
        },
    )
    assert lockstep("sysctl", "--root", tmp_path).stdout.splitlines()[1].split() == [
        "net.ipv4.conf.eth0/1.rp_filter",
        "2",
        "2",
        "/etc/sysctl.d/a.conf:1",
    ]
    assert lockstep("sysctl", "vm.nope", "--root", tmp_path).returncode == 1
    assert lockstep("sysctl", "../../etc/shadow").returncode == 2
    assert lockstep("sysctl", "--root", tmp_path / "missing").returncode == 2
