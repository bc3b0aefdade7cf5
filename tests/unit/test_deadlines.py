"""Nothing waits for ever: not for kubeadm, a lock, a host, or an etcd that its API server holds up."""

import fcntl
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils import processes
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.upgrade.actions import (
    KubeadmUpgrade,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job import execution, restarts
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.watch import Watch
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.hosts import Unreachable
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.action import Action
from support import write_tree


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Its kubeadm stops itself."""
    script = f"#!/bin/sh\necho $$ > {tmp_path}/pid\nkill -STOP $$\n"
    write_tree(tmp_path, {"/bin/kubeadm": script, "/run/lockstep/upgrade.lock": ""})
    (tmp_path / "bin/kubeadm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    return Machine(str(tmp_path))


def test_a_kubeadm_that_has_stopped_is_killed(node, tmp_path):
    with pytest.raises(Refusal, match="did not end within 1 s"):
        KubeadmUpgrade(["node"], "/patches", [], seconds=1).apply(node)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_lock_that_is_never_released_is_named(node, tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "_longest", lambda _timeout: 0)
    upgrade = KubeadmUpgrade(["node"], "/patches", [], seconds=0)
    for name, work in (("upgrade.lock", upgrade.apply), ("change.lock", execution.finish)):
        with (tmp_path / "run/lockstep" / name).open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            with pytest.raises(Refusal, match=f"(?s)is still at work.*{name}"):
                work(node)


def test_a_host_that_has_frozen_is_given_up_until_it_answers():
    thawed = threading.Event()
    task = SimpleNamespace(_pending=None, execute=lambda *_: {"woke": thawed.wait(60)})
    for complaint in ("has not answered in 0 s", "has still not answered"):
        with pytest.raises(Unreachable, match=complaint):
            Action._execute_within(task, "module", {}, 0.01)
    thawed.set()
    task._pending.result()
    assert Action._execute_within(task, "module", {}, 60) == {"woke": True}


@pytest.mark.parametrize(("has_etcd", "ended"), [(False, True), (True, False)])
def test_an_api_server_is_ended_only_if_its_etcd_does_not_return(monkeypatch, has_etcd, ended):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as server:

        def find(name):
            there = has_etcd if name == "etcd" else server.poll() is None
            return [processes.Process(server.pid, name, [name], 0)] if there else []

        monkeypatch.setattr(processes, "find", find)
        monkeypatch.setattr(restarts, "_ETCD_RETURNS", 0)
        # Neither has these flags, so neither is well.
        watches = [Watch(name, flags=["--new"]) for name in ("etcd", "kube-apiserver")]
        with pytest.raises(Refusal):
            restarts.settle(Machine(), watches, (), 0, 1, 0)
        assert (server.poll() is not None) == ended
        server.kill()
