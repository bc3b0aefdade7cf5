"""A real etcd that runs into its quota."""

import base64
import json
import subprocess
import urllib.error
import urllib.request

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.etcd import ClearNoSpace
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import Etcd
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import manifest
from ansible_collections.lockstep.kubeadm.tools import binaries
from control_plane import free_port, until
from support import write_tree

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
QUOTA = 1 << 20


def put(url):
    """Whether etcd takes a write of 100 kB."""
    body = {"key": "a2V5", "value": base64.b64encode(bytes(100_000)).decode()}
    try:
        DIRECT.open(f"{url}/v3/kv/put", json.dumps(body).encode(), timeout=10).close()
    except urllib.error.HTTPError as error:
        with error:
            return b"database space exceeded" not in error.read()
    return True


@pytest.fixture
def start(tmp_path):
    """Starts the one member with a quota, in place of the last, and gives its URL."""
    url = f"http://127.0.0.1:{free_port()}"
    peer = f"http://127.0.0.1:{free_port()}"
    flags = {
        "etcd": f"- --advertise-client-urls={url}\n",
        "kube-apiserver": f"- --etcd-servers={url}\n",
    }
    write_tree(tmp_path, {manifest(name): text for name, text in flags.items()})
    running = []

    def stop():
        for process in running:
            process.terminate()
            process.wait()

    def answers():
        try:
            return not Etcd(Machine(str(tmp_path))).members()[0].fault
        except Refusal:
            return False

    def call(quota):
        stop()
        command = [
            binaries.etcd(), "--name=a", f"--data-dir={tmp_path / 'data'}", f"--quota-backend-bytes={quota}",
            f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=a={peer}",
            f"--listen-client-urls={url}", f"--advertise-client-urls={url}", "--log-level=error",
        ]  # fmt: skip
        running.append(subprocess.Popen(command, env={}))
        until(answers, "etcd")
        return url

    yield call
    stop()


def test_a_full_etcd_has_an_alarm_which_is_cleared_only_under_a_quota_that_suffices(
    start, tmp_path
):
    machine = Machine(str(tmp_path))

    def health():
        return [(member.fault, member.alarm) for member in Etcd(machine).members()]

    url = start(QUOTA)
    assert health() == [("", "")]
    until(lambda: not put(url), "etcd to be full")
    assert health() == [("", "NOSPACE")]
    with pytest.raises(Refusal, match="raise quota-backend-bytes further"):
        ClearNoSpace(QUOTA // 2).serve(machine)

    start(64 * QUOTA)
    assert not put(url)
    ClearNoSpace(64 * QUOTA).serve(machine)
    assert (health(), put(url)) == ([("", "")], True)
