import os
import tomllib

import pytest
import testinfra
from ansible_collections.lockstep.kubeadm.tools import binaries

ROOTS = f"{os.environ['MOLECULE_EPHEMERAL_DIRECTORY']}/roots"
HOSTS = ("cp1", "worker1", "search1")
local = testinfra.get_host("local://")


def test_kubeadm_accepts_the_control_planes_file():
    kubeadm = binaries.kubernetes("1.32.3") / "kubeadm"
    assert (
        local.check_output(
            f"{kubeadm} config validate --config %s", f"{ROOTS}/cp1/etc/kubernetes/kubeadm.yaml"
        )
        == "ok"
    )


@pytest.mark.parametrize("name", HOSTS)
def test_only_the_search_host_gets_its_groups_settings(name):
    search = name == "search1"
    assert local.file(f"{ROOTS}/{name}/etc/kubernetes/patches").exists == search
    assert local.run("grep -r max_map_count %s", f"{ROOTS}/{name}/etc").succeeded == search


@pytest.mark.parametrize("name", HOSTS)
def test_swap_is_gone_from_fstab_as_findmnt_reads_it(name):
    assert (
        local.check_output("findmnt -n -o FSTYPE --tab-file %s", f"{ROOTS}/{name}/etc/fstab")
        == "ext4"
    )


@pytest.mark.parametrize("name", HOSTS)
def test_containerd_has_cri_and_keeps_the_rest(name):
    text = local.file(f"{ROOTS}/{name}/etc/containerd/config.toml").content_string
    config = tomllib.loads(text)
    assert "# Kept by the operator." in text
    assert (config["version"], config["disabled_plugins"], config["root"]) == (
        2,
        [],
        "/data/containerd",
    )
    assert (
        config["plugins"]["io.containerd.grpc.v1.cri"]["sandbox_image"]
        == "registry.k8s.io/pause:3.10"
    )
