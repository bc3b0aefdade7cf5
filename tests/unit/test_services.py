"""The arguments that a unit's next start would give, and the containers that containerd has lost."""

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import (
    containers,
    installed,
    services,
)
from hypothesis import given
from hypothesis import strategies as st
from support import write_tree

UNIT = "/usr/lib/systemd/system/kubelet.service"
DROP_INS = "/etc/systemd/system/kubelet.service.d"
FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
START = "[Service]\nExecStart=/usr/bin/kubelet $A --b=${B}\n"


def next_words(folder, files):
    return services.command_line(Machine(str(write_tree(folder, files))), "kubelet", ()).get("next")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, None),
        ({UNIT: START}, ["--b="]),
        ({UNIT: "\ufeff" + START}, ["--b="]),
        ({UNIT: START + 'Environment="A=--x=1 --y" B=2\n'}, ["--x=1", "--y", "--b=2"]),
        ({UNIT: START + "Environment=A=1\nEnvironment=\n"}, ["--b="]),
        ({UNIT: START + "EnvironmentFile=-/e\nEnvironment=A=unit\n", "/e": "#A=no\r\n A = 'x y'\r\n"}, ["x", "y", "--b="]),
        ({UNIT: START + "EnvironmentFile=/e\n", "/e": 'A="x \\\n--y=\\"1 2\\"\nz"\nB=3 \n'}, ["x", "--y=1 2", "z", "--b=3"]),
        ({UNIT: START, f"{DROP_INS}/2.conf": "[Service]\nExecStart=\nExecStart=-/bin/kubelet two", f"{UNIT}.d/1.conf": "[Service]\nExecStart=\nExecStart=kubelet one"}, ["two"]),
        ({UNIT: "[Service]\nExecStart=/bin/sh -c 'exec kubelet'"}, None),
        ({UNIT: "[Service]\nExecStart=/bin/kubelet 'open"}, None),
        ({UNIT: f"[Service]\nEnvironmentFile=-{FLAGS}\nExecStart=kubelet $KUBELET_KUBEADM_ARGS"}, [services.KUBEADMS_FLAGS]),
        ({UNIT: f"[Service]\nEnvironmentFile=-{FLAGS}\nEnvironmentFile=/e\nExecStart=kubelet $KUBELET_KUBEADM_ARGS", "/e": "KUBELET_KUBEADM_ARGS=own"}, ["own"]),
    ],
)  # fmt: skip
def test_the_next_start_is_read_as_systemd_reads_it(tmp_path, files, words):
    assert next_words(tmp_path, files) == words


@given(
    st.lists(st.from_regex(r"--[a-z-]{1,9}=[\w/,.=]{0,9}", fullmatch=True), max_size=4),
    st.sampled_from([" ", " \\\n  ", "\n"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_flags_in_an_environment_file_arrive_whole(tmp_path_factory, flags, between, newline):
    text = f'# a comment\nA="{between.join(flags)}"\n'.replace("\n", newline)
    files = {UNIT: START + "EnvironmentFile=/e\n", "/e": text}
    assert next_words(tmp_path_factory.mktemp("unit"), files) == [*flags, "--b="]


@pytest.mark.parametrize(
    ("ctr", "orphans"),
    [
        (f"echo {'a' * 64}; echo {'b' * 64}", []),
        (f"echo {'b' * 64}", ["postgres (process 7)"]),
        ("exit 1", None),
    ],
)
def test_a_container_that_containerd_does_not_list_is_an_orphan(
    tmp_path, monkeypatch, ctr, orphans
):
    pod = "0::/kubepods.slice/kubepods-pod1.slice"
    files = {
        "/proc/7/cgroup": f"{pod}/cri-containerd-{'a' * 64}.scope\n",
        "/proc/7/comm": "postgres\n",
        "/proc/12/cgroup": f"{pod}/cri-containerd-{'a' * 64}.scope\n",
        # One that a pod has started inside itself, and one of Docker's.
        "/proc/8/cgroup": f"0::/kubepods/pod2/{'b' * 64}/docker/{'c' * 64}\n",
        "/proc/9/cgroup": f"0::/system.slice/docker-{'d' * 64}.scope\n",
        # A pause container.
        "/proc/21/cgroup": f"{pod}/cri-containerd-{'e' * 64}.scope\n",
        "/proc/21/status": "Name:\tpause\nPPid:\t20\n",
        "/proc/20/cmdline": f"containerd-shim-runc-v2\0-id\0{'e' * 64}\0-address\0/run/c.sock\0",
        "/bin/ctr": f"#!/bin/sh\n{ctr}\n",
    }
    write_tree(tmp_path, files)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(Machine, "sleep", lambda _, seconds: None)
    assert containers.orphans(Machine(str(tmp_path)), str(tmp_path / "socket")) == orphans


def test_the_drop_ins_of_a_folder_that_the_kubelet_is_about_to_get_are_read(tmp_path):
    tree = Tree(str(write_tree(tmp_path, {"/etc/k/1.conf": "cgroupRoot: /pods"})))
    drop_ins = installed.kubelet_sources(tree, "/etc/k/").drop_ins
    assert drop_ins == {"/etc/k/1.conf": "cgroupRoot: /pods"}
