"""A failed kubeadm init is taken back with kubeadm reset, which must not cost the user's own files."""

import os
import shutil

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import removal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.membership import bootstrap
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import diagnosis, membership
from support import write_tree


class Host:
    """A scratch root on which every init fails, and whose reset empties the folder of certificates."""

    def __init__(self, root, monkeypatch):
        self.root, self.resets = root, 0
        self.folder = root / "etc/kubernetes"
        self.key = self.folder / "pki/ca.key"
        write_tree(root, {"etc/kubernetes/pki/ca.key": "the user's own"})
        (root / "bin").mkdir()
        self.program("systemctl", "exit 0")
        monkeypatch.setenv("PATH", f"{root}/bin:{os.environ['PATH']}")
        monkeypatch.setattr(bootstrap.Bootstrap, "_attempt", self._fail)
        monkeypatch.setattr(diagnosis, "explain", lambda machine, since: "")
        monkeypatch.setattr(removal, "reset", self._reset)

    def _fail(self, *_):
        raise Refusal("It timed out.")

    def _reset(self, *_, alone):
        self.resets += 1
        for path in (self.folder / "pki").glob("*"):
            path.unlink()

    def program(self, name, script):
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.root / "bin" / name).chmod(0o755)

    def fill_the_disk_of(self, folder):
        """cp leaves half a file there."""
        self.program(
            "cp",
            f'for last; do :; done; case $last in {folder}*) [ -d "$last" ] || echo half > "$last"; '
            f'echo "cp: No space left on device" >&2; exit 1;; esac; exec {shutil.which("cp")} "$@"',
        )

    def init(self):
        request = bootstrap.Bootstrap(membership.Record(mode="init"), "k.yaml", "", None, [], 1)
        with pytest.raises(Refusal) as refusal:
            request.serve(Machine(str(self.root)))
        return str(refusal.value)


@pytest.fixture
def host(tmp_path, monkeypatch):
    return Host(tmp_path, monkeypatch)


def test_nothing_is_attempted_without_a_copy_of_the_users_files(host):
    host.fill_the_disk_of(host.root / "var")
    said = host.init()
    assert host.resets == 0
    assert host.key.read_text() == "the user's own"
    assert "No space left on device" in said


def test_files_that_cannot_be_put_back_are_kept_for_the_next_run(host):
    host.fill_the_disk_of(host.folder)
    said = host.init()
    assert "It timed out." in said
    assert "No space left on device" in said
    assert "has been taken back" not in said
    (host.root / "bin/cp").unlink()
    assert "has been taken back" in host.init()
    assert os.listdir(host.key.parent) == ["ca.key"]
    assert host.key.read_text() == "the user's own"


def test_no_reset_while_the_kubelet_cannot_be_stopped(host):
    host.program("systemctl", "echo 'Job for kubelet.service canceled.' >&2; exit 1")
    assert "kubelet.service canceled" in host.init()
    assert host.resets == 0


@pytest.mark.parametrize("linked", ["etc/kubernetes", "etc/kubernetes/pki"])
def test_a_key_behind_a_link_comes_back_and_no_copy_stays(host, linked):
    host.key.chmod(0o400)
    (host.root / linked).rename(host.root / "disk")
    (host.root / linked).symlink_to(
        os.path.relpath(host.root / "disk", (host.root / linked).parent)
    )
    assert "has been taken back" in host.init()
    assert host.key.read_text() == "the user's own"
    assert host.key.stat().st_mode & 0o777 == 0o400
    assert (host.root / linked).is_symlink()
    assert list((host.root / "var").rglob("ca.key")) == []


def test_a_host_without_the_folder_needs_no_copy(host):
    shutil.rmtree(host.folder)
    assert "has been taken back" in host.init()
