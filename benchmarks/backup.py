"""A backup and a restore of an etcd with 1 GiB of random data, through the playbooks.

python -m benchmarks.backup [--recipient] [INVENTORY]

The archive is encrypted with a password, or to a recipient. With no inventory, it makes a cluster
of one lab node. An inventory must be that of a lab cluster whose one control-plane node is cp1, and
that cluster is left with the data.
"""

import argparse
import contextlib
import json
import os
import shlex
import subprocess
import tarfile
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.vault import Vault
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.backup import (
    archives as backups,
)

from . import nodes
from .measure import PROJECT, figure, run

MEBIBYTES = 1024
PASSWORD = "open sesame"
# The start of a script for the node.
_ETCD = """
import base64, json, os, ssl, urllib.request
context = ssl._create_unverified_context()
pair = "/etc/kubernetes/pki/apiserver-etcd-client"
context.load_cert_chain(pair + ".crt", pair + ".key")
def call(path, **fields):
    body = json.dumps({name: base64.b64encode(data).decode() for name, data in fields.items()})
    url = "https://127.0.0.1:2379/v3/kv/" + path
    return json.load(urllib.request.urlopen(url, body.encode(), 120, context=context))
"""
_FILL = f"""
for number in range({MEBIBYTES}):
    call("put", key=b"/benchmark/%d" % number, value=os.urandom(1 << 20))
"""
_LAST_KEY = f'b"/benchmark/{MEBIBYTES - 1}"'


def _in_etcd(script: str) -> None:
    nodes.as_root("cp1", f"python3 -c {shlex.quote(_ETCD + script)}")


def _descendants(process: int, depth: int = 0) -> Iterator[int]:
    """Yield the playbook, its tasks' processes, and the programs that those run."""
    for path in Path(f"/proc/{process}/task").glob("*/children"):
        for child in map(int, path.read_text().split()):
            # Between vfork and exec, a task's child has its parent's very memory, which would count twice.
            if depth < 2 or not os.path.samefile(f"/proc/{child}/exe", f"/proc/{process}/exe"):
                yield child
                yield from _descendants(child, depth + 1)


def _memory_of_children() -> int:
    """Return the bytes of all processes below this one, with each shared page counted once."""
    total = 0
    for process in _descendants(os.getpid()):
        for line in Path(f"/proc/{process}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                total += int(line.split()[1]) * 1024
    return total


def _measure(what: str, playbook: str, options: list[str], **variables: object) -> None:
    memory = [0]
    disk = [0]
    ended = threading.Event()
    with tempfile.TemporaryDirectory() as folder:

        def watch() -> None:
            while not ended.wait(0.05):
                # A process or a file may go while it is read.
                with contextlib.suppress(OSError):
                    memory.append(_memory_of_children())
                    disk.append(sum(path.stat().st_size for path in Path(folder).rglob("*")))

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            command = ["ansible-playbook", *options, f"lockstep.kubeadm.{playbook}"]
            cost = run(
                *command, "-e", json.dumps(variables), ANSIBLE_LOCAL_TEMP=folder, TMPDIR=folder
            )
        finally:
            ended.set()
            watcher.join()
    detail = (
        f"largest process {cost.megabytes * 1.048576:.0f} MB, "
        f"temporary files {max(disk) / 1e6:.1f} MB, {cost.seconds:.0f} s"
    )
    figure(f"{what}, MB of all processes", max(memory) / 1e6, 300, detail)


def _compare_sizes(source: backups.Source) -> None:
    vault = Vault([PASSWORD.encode()], bytes)
    with (
        backups.in_clear(source, vault) as stream,
        tarfile.open(fileobj=stream, mode="r|gz") as tar,
    ):
        snapshot = next(member.size for member in tar if member.name == "etcd.db")
    archive = os.path.getsize(source.name)
    detail = f"{archive:,} / {snapshot:,} bytes"
    figure("the archive, in % of the snapshot", 100 * archive / snapshot, 100, detail)


def _back_up_and_restore(inventory: list[str], folder: Path, to_recipient: bool) -> None:
    key = folder / "key"
    if to_recipient:
        run("age-keygen", "-o", key)
        recipients = [subprocess.check_output(["age-keygen", "-y", key], text=True)]
        options = inventory
    else:
        key.write_text(PASSWORD)
        recipients = []
        options = [*inventory, f"--vault-password-file={key}"]
    how = "to a recipient" if to_recipient else "under a password"
    _measure(
        f"backup {how}",
        "backup",
        options,
        lockstep_backup_dir=str(folder),
        lockstep_backup_recipients=recipients,
    )
    (archive,) = folder.glob("*.age")
    _compare_sizes(backups.Source(str(archive), str(key)))
    _in_etcd(f'call("deleterange", key={_LAST_KEY})')
    _measure(
        f"restore {how}",
        "restore",
        options,
        lockstep_restore=str(archive),
        lockstep_backup_identity=str(key),
        lockstep_confirm="192.0.2.11",
    )
    _in_etcd(f'assert call("range", key={_LAST_KEY})["count"] == "1"')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipient", action="store_true")
    parser.add_argument("inventory", nargs="?")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        if arguments.inventory:
            inventory = ["-i", arguments.inventory]
        else:
            network = [str(PROJECT / "molecule/shared/network.yml")]
            inventory = stack.enter_context(
                nodes.started({"kube_control_plane": ["cp1"]}, lockstep_network_manifests=network)
            )
            run("ansible-playbook", *inventory, "lockstep.kubeadm.site")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        _in_etcd(_FILL)
        _back_up_and_restore(inventory, folder, arguments.recipient)


if __name__ == "__main__":
    main()
