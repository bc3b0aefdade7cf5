"""A job that can restart etcd first moves the leadership away, among three real members."""

import contextlib
import json
import subprocess
import urllib.request

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job import (
    execution,
    journal,
    restarts,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.actions import Job, RecordUpdate
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.watch import Watch
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import manifest
from ansible_collections.lockstep.kubeadm.tools import binaries
from control_plane import free_port, until
from support import write_tree

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(autouse=True)
def _unwatched(monkeypatch):
    """The members are no static pods."""
    monkeypatch.setattr(restarts, "settle", lambda *_: None)


def leads(url):
    try:
        with DIRECT.open(f"{url}/v3/maintenance/status", b"{}", timeout=5) as answer:
            status = json.load(answer)
    except OSError:
        return False
    return status.get("leader") == status["header"]["member_id"]


def leader(urls):
    return until(lambda: next(filter(leads, urls), None), "a leader")


@pytest.fixture
def members(tmp_path):
    """Each member's process, by its URL."""
    peers = {name: f"http://127.0.0.1:{free_port()}" for name in "abc"}
    cluster = ",".join(f"{name}={peer}" for name, peer in peers.items())
    with contextlib.ExitStack() as stack:
        processes = {}
        for name, peer in peers.items():
            url = f"http://127.0.0.1:{free_port()}"
            command = [
                binaries.etcd(), f"--name={name}", f"--data-dir={tmp_path / name}", "--unsafe-no-fsync",
                f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
                f"--listen-client-urls={url}", f"--advertise-client-urls={url}",
                f"--initial-cluster={cluster}",
                # A busy machine must not cause an election.
                "--election-timeout=5000",
            ]  # fmt: skip
            processes[url] = stack.enter_context(subprocess.Popen(command, env={}))
            stack.callback(processes[url].kill)
        yield processes


def run_job(root, url, component):
    flags = {
        "etcd": f"- --advertise-client-urls={url}\n",
        "kube-apiserver": f"- --etcd-servers={url}\n",
    }
    write_tree(root, {manifest(name): text for name, text in flags.items()})
    machine = Machine(str(root))
    work = Job(id="1", actions=[], watches=[Watch(component, bystander=True)], watches_before=[], timeout=5, settle=0)  # fmt: skip
    execution.start(work, RecordUpdate(), machine)
    result = execution.finish(machine)
    assert (result.state, result.error) == (journal.DONE, "")


def test_only_a_leader_hands_over_and_only_to_a_healthy_member(members, tmp_path):
    first = leader(members)
    second, third = members.keys() - {first}
    run_job(tmp_path, second, "etcd")
    run_job(tmp_path, first, "kube-scheduler")
    assert leader(members) == first

    members[second].kill()
    members[second].wait()
    run_job(tmp_path, first, "etcd")
    assert leader(members) == third

    run_job(tmp_path, second, "etcd")
    assert leader(members) == third
