"""A real etcd that runs into its quota."""

import base64
import itertools
import json
import subprocess
import time
import urllib.error
import urllib.request

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.etcd import (
    ClearNoSpace,
    DefragmentMember,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import Etcd
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import manifest
from ansible_collections.lockstep.kubeadm.tools import binaries
from control_plane import free_port, until
from support import write_tree

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
QUOTA = 4 << 20


def put(url, key="key"):
    """Whether etcd takes a write of 100 kB."""
    body = {
        "key": base64.b64encode(key.encode()).decode(),
        "value": base64.b64encode(bytes(100_000)).decode(),
    }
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
        "etcd": f"- --advertise-client-urls={url}\n- --data-dir=/data\n",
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
    with pytest.raises(Refusal, match="The alarm stays"):
        ClearNoSpace().serve(machine)

    start(64 * QUOTA)
    assert not put(url)
    ClearNoSpace().serve(machine)
    assert (health(), put(url)) == ([("", "")], True)


def defragment(machine, least_gain=0):
    return DefragmentMember(Etcd(machine).own_space().revision, least_gain, 5).serve(machine)


def fill(url, keys):
    assert not all(put(url, key) for key in itertools.islice(keys, 1000))


def test_an_etcd_that_is_full_of_history_takes_writes_again(start, tmp_path):
    machine = Machine(str(tmp_path))
    url = start(QUOTA)
    fill(url, itertools.repeat("key"))
    assert defragment(machine).endswith("MiB to 0 MiB")
    # The revision is the same, and so is compacted already.
    assert defragment(machine) == "shrunk from 0 MiB to 0 MiB"
    ClearNoSpace().serve(machine)
    assert put(url)


def test_an_etcd_that_is_full_of_data_keeps_its_alarm(start, tmp_path):
    machine = Machine(str(tmp_path))
    fill(start(QUOTA), map(str, itertools.count()))
    defragment(machine)
    with pytest.raises(Refusal, match="delete what has filled it"):
        ClearNoSpace().serve(machine)


@pytest.mark.parametrize(("keys", "result"), [(1, "shrunk from"), (50, "left as it is")])
def test_a_member_is_defragmented_only_if_the_compaction_has_freed_enough(
    start, tmp_path, monkeypatch, keys, result
):
    url = start(64 * QUOTA)
    assert all(put(url, str(number % keys)) for number in range(50))
    clock = [0]

    def second_of_a_running_cluster(_machine, _seconds):
        put(url, "lease")
        time.sleep(0.2)  # Longer than etcd gathers writes for one commit.
        clock[0] += 1

    monkeypatch.setattr(Machine, "monotonic", lambda _: clock[0])
    monkeypatch.setattr(Machine, "sleep", second_of_a_running_cluster)
    assert defragment(Machine(str(tmp_path)), least_gain=3 << 20).startswith(result)
