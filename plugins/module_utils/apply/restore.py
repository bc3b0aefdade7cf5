"""A node's part in a restore. Each request can be repeated, so a run that was cut off starts over.

All is made ready while the control plane still runs. Only then is it stopped, on every node, before
any node's data is replaced; and every node's is replaced before any starts.
"""

from __future__ import annotations

import base64
import contextlib
import fcntl
import os
import re
import shutil
import signal
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .. import archive
from ..commands import run, wait_for
from ..files import Tree, digest, make_folder, write_atomically
from ..findings import Refusal
from ..kube.admin import own_server
from ..kube.etcd import intact
from ..messages import Request
from ..observe import installed, membership, processes
from ..observe.membership import RESTORE_FOLDER, STATE_FOLDER, STATIC_PODS, STOPPED, manifest
from ..observe.observed import API_SERVER, ETCD, KUBELET
from .etcd_data import NewMember, Tool
from .removal import STAGED, write_record
from .watch import Watch, until_settled

_ARCHIVE = f"{RESTORE_FOLDER}/archive"
REPLACED = f"{STATE_FOLDER}/replaced"
_ENDING_SECONDS = 20


@contextlib.contextmanager
def turn(tree: Tree) -> Iterator[None]:
    """The request of a killed run goes on by itself, and the next one waits for it."""
    make_folder(tree.real("/run/lockstep"))
    with open(tree.real("/run/lockstep/change.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _etcd_manifest(tree: Tree) -> str:
    return tree.read(manifest(ETCD)) or tree.read(stopped_manifest(ETCD)) or ""


class ReadEtcdManifest(Request[str]):
    def serve(self, tree: Tree) -> str:
        return _etcd_manifest(tree)


@dataclass(frozen=True)
class FindListening(Request[list[str]]):
    """Gives the names of those at whose address something has etcd's port for peers."""

    addresses: Mapping[str, str]

    def serve(self, tree: Tree) -> list[str]:
        found = []
        for name, address in self.addresses.items():
            with contextlib.suppress(OSError), socket.create_connection((address, 2380), 3):
                found.append(name)
        return found


@dataclass(frozen=True)
class WritePiece(Request[None]):
    start: int
    piece: str

    def serve(self, tree: Tree) -> None:
        with turn(tree):
            os.makedirs(tree.real(RESTORE_FOLDER), 0o700, exist_ok=True)
            with open(tree.real(_ARCHIVE), "r+b" if self.start else "wb") as file:
                file.seek(self.start)
                file.write(base64.b64decode(self.piece))


def _insist_on_room(folder: str, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        cause = f"The disk of {folder} has {free >> 20} MiB free, and a restore needs {size >> 20}."
        raise Refusal(cause, "make room there")


def _size(folder: str) -> int:
    paths = (f"{parent}/{name}" for parent, _folders, names in os.walk(folder) for name in names)
    size = 0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # etcd is at work there.
            size += os.path.getsize(path)
    return size


@dataclass(frozen=True)
class Stage(Request[None]):
    """The member's new data, beside that in use."""

    index: archive.Index
    etcd_folder: str
    member: NewMember
    cri_socket: str

    def _extract(self, tree: Tree, snapshot: str) -> None:
        with open(tree.real(_ARCHIVE), "rb") as file:
            if archive.verify(file) != self.index:
                raise Refusal("Another run has put its archive here.", "wait for it to end")
        for name, content in archive.contents(tree.real(_ARCHIVE)):
            if name == archive.SNAPSHOT:
                with open(snapshot, "wb") as target:
                    shutil.copyfileobj(content, target)
        if not intact(snapshot):
            raise Refusal("etcd's snapshot does not match its own checksum.", "use another archive")

    def serve(self, tree: Tree) -> None:
        with turn(tree):
            data, state = tree.real(self.etcd_folder), tree.real(STATE_FOLDER)
            shutil.rmtree(staged := f"{data}/{STAGED}", ignore_errors=True)
            os.makedirs(data, 0o700, exist_ok=True)
            os.mkdir(staged, 0o700)
            self._extract(tree, snapshot := f"{staged}/{archive.SNAPSHOT}")
            _insist_on_room(data, 2 * os.path.getsize(snapshot))
            if os.stat(data).st_dev != os.stat(state).st_dev:
                _insist_on_room(state, _size(f"{data}/member"))
            image = re.search(r"""(?m)^[ -]+image: ["']?([^\s"']+)""", _etcd_manifest(tree))
            tool = Tool(image[1] if image else "", self.cri_socket, staged)
            self.member.restore(tool, snapshot, f"{staged}/data")
            os.unlink(snapshot)
            owner = os.stat(data)
            run("chown", "-R", f"{owner.st_uid}:{owner.st_gid}", staged)


@dataclass(frozen=True)
class Unstage(Request[None]):
    etcd_folder: str

    def serve(self, tree: Tree) -> None:
        with turn(tree):
            _unstage(tree, self.etcd_folder)


def _unstage(tree: Tree, etcd_folder: str) -> None:
    shutil.rmtree(tree.real(f"{etcd_folder}/{STAGED}"), ignore_errors=True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(tree.real(_ARCHIVE))
    with contextlib.suppress(OSError):
        os.rmdir(tree.real(RESTORE_FOLDER))


def stopped_manifest(component: str) -> str:
    return f"{STOPPED}/{component}.yaml"


def _move(tree: Tree, source: str, target: str) -> None:
    """/etc and /var may be two disks."""
    if os.path.exists(real := tree.real(source)):
        with open(real, "rb") as file:
            write_atomically(tree.real(target), file.read(), 0o600)
        os.unlink(real)


def _signal(component: str, how: signal.Signals) -> list[processes.Process]:
    for process in (found := processes.find(component)):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, how)
    return found


def stop(tree: Tree) -> None:
    """Without their manifests they stay down, even through a reboot. The other pods run on."""
    os.makedirs(tree.real(STOPPED), 0o700, exist_ok=True)
    run("systemctl", "stop", KUBELET)
    for component in STATIC_PODS:
        _move(tree, manifest(component), stopped_manifest(component))
    # An API server would wait a minute for clients whose data is about to go.
    for component in (name for name in STATIC_PODS if name != ETCD):
        _signal(component, signal.SIGKILL)
    _signal(ETCD, signal.SIGTERM)
    wait_for(lambda: processes.find(ETCD), _ENDING_SECONDS)
    left = wait_for(lambda: [c for c in STATIC_PODS if _signal(c, signal.SIGKILL)], _ENDING_SECONDS)
    if left:
        raise Refusal(f"{left[0]} does not end.", "reboot the host, and run again")


class Stop(Request[None]):
    def serve(self, tree: Tree) -> None:
        with turn(tree):
            stop(tree)


def put_files(tree: Tree, index: archive.Index, kept: str) -> None:
    """A host's own copy stays, unless the data needs the archive's. It then goes into `kept`."""
    for name, content in archive.contents(tree.real(_ARCHIVE)):
        if (path := name.removeprefix(archive.FILES)) not in index.files:
            continue
        data, old = content.read(), tree.read(path)
        if old is not None and (
            path not in index.keys or old == data.decode(errors="surrogateescape")
        ):
            continue
        if old is not None:
            os.makedirs(tree.real(kept), 0o700, exist_ok=True)
            make_folder(os.path.dirname(copy := tree.real(f"{kept}/{archive.FILES}{path}")))
            shutil.copy2(tree.real(path), copy)
        write_atomically(tree.real(path), data, index.files[path] & 0o755)


@dataclass(frozen=True)
class Replace(Request[None]):
    index: archive.Index
    etcd_folder: str
    # The folder for all that is replaced.
    kept: str

    def serve(self, tree: Tree) -> None:
        with turn(tree):
            data = tree.real(self.etcd_folder)
            if not os.path.isdir(new := f"{data}/{STAGED}/data/member") or processes.find(ETCD):
                raise Refusal("Another run has been at work on this node.", "run again")
            put_files(tree, self.index, self.kept)
            if os.path.exists(f"{data}/member"):
                os.makedirs(tree.real(self.kept), 0o700, exist_ok=True)
                shutil.move(f"{data}/member", tree.real(f"{self.kept}/member"))
            os.rename(new, f"{data}/member")
            os.sync()
            _unstage(tree, self.etcd_folder)


def _resume(tree: Tree, components: Sequence[str]) -> None:
    for component in components:
        _move(tree, stopped_manifest(component), manifest(component))


@dataclass(frozen=True)
class Start(Request[float]):
    """Gives the time by the node's clock. Whatever happens, the node has all its manifests afterwards."""

    timeout: int

    def _await(self, tree: Tree, components: Sequence[str], since: float) -> None:
        metrics = re.search(r"--listen-metrics-urls=([^\s,]+)", tree.read(manifest(ETCD)) or "")
        health = {
            ETCD: metrics and f"{metrics[1]}/health",
            API_SERVER: f"{own_server(tree)}/readyz",
        }
        watches = [Watch(component, health=health.get(component)) for component in components]
        until_settled(tree, watches, (), since, self.timeout, 2)

    def serve(self, tree: Tree) -> float:
        with turn(tree):
            since = time.time()
            try:
                _resume(tree, [ETCD])
                run("systemctl", "restart", KUBELET)
                # Each of the others exits if it cannot reach the one before.
                self._await(tree, [ETCD], since)
                _resume(tree, [API_SERVER])
                self._await(tree, [API_SERVER], since)
            finally:
                _resume(tree, STATIC_PODS)
                _finish(tree)
            self._await(tree, STATIC_PODS, since)
            return since


def _finish(tree: Tree) -> None:
    record = membership.read_record(tree)
    if record and not record.joined:
        ca, written = digest(tree.read(membership.CA)), installed.files(tree)
        write_record(tree, replace(record, joined=True, ca=ca, written=written))
    shutil.rmtree(tree.real(RESTORE_FOLDER), ignore_errors=True)


class RestartKubelet(Request[float]):
    """Gives the time by the node's clock."""

    def serve(self, tree: Tree) -> float:
        since = time.time()
        run("systemctl", "restart", KUBELET)
        return since
