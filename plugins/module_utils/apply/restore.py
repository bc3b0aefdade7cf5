"""A node's part in a restore. Each request can be repeated, so a run that was cut off starts over.

All is made ready while the control plane still runs. Only then is it stopped, on every node, before
any node's data is replaced; and every node's is replaced before any starts.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import socket
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from .. import archive
from ..commands import lock, run, wait_for
from ..files import Tree, as_bytes, digest, make_folder, write_atomically
from ..findings import Refusal
from ..kube.admin import own_server
from ..kube.etcd import Etcd, intact
from ..kube.streams import url_of
from ..messages import Request
from ..observe import installed, membership, processes
from ..observe.membership import RESTORE_FOLDER, STATE_FOLDER, STATIC_PODS, STOPPED, manifest
from ..observe.observed import API_SERVER, ETCD, KUBELET
from . import expiry
from .etcd_data import NewMember, Tool
from .removal import STAGED, write_record
from .watch import Watch, until_settled

_ARCHIVE = f"{RESTORE_FOLDER}/archive"
REPLACED = f"{STATE_FOLDER}/replaced"
_ENDING_SECONDS = 20
_UNIT = "lockstep-restore"
# etcd's flags that say where members listen for each other.
PEER_FLAGS = ("listen-peer-urls", "initial-advertise-peer-urls", "initial-cluster")


@contextlib.contextmanager
def turn(tree: Tree) -> Iterator[None]:
    """The request of a killed run goes on by itself, and the next one waits for it."""
    make_folder(tree.real("/run/lockstep"))
    with open(tree.real("/run/lockstep/change.lock"), "w") as file:
        lock(file.fileno(), 3600, "Another run's request on this node")
        yield


def _read_manifest(tree: Tree, component: str) -> str:
    return tree.read(manifest(component)) or tree.read(stopped_manifest(component)) or ""


class ReadManifests(Request[dict[str, str]]):
    """Gives the static pods' manifests, also if a restore that was cut off has moved them away."""

    def serve(self, tree: Tree) -> dict[str, str]:
        return {component: _read_manifest(tree, component) for component in STATIC_PODS}


def ports_in(values: Iterable[str]) -> set[int]:
    """Return the ports in these values of etcd's flags, each of which lists URLs."""
    return {int(port) for value in values for port in re.findall(r":(\d{1,5})/?(?=,|$)", value)}


def _is_listening(url: str) -> bool:
    try:
        parts = urlsplit(url)
        socket.create_connection((parts.hostname, parts.port or 0), 3).close()
    except (OSError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class FindListening(Request[dict[str, str]]):
    """Gives each URL at which a member of etcd listens for its peers, with that member's name."""

    # Of the nodes that are not restored, by their names.
    addresses: Mapping[str, str]
    # This node adds those that its own etcd knows of.
    ports: Sequence[int]

    def serve(self, tree: Tree) -> dict[str, str]:
        pattern = rf"--(?:{'|'.join(PEER_FLAGS)})=([^\s\"']+)"
        ports = {*self.ports, *ports_in(re.findall(pattern, _read_manifest(tree, ETCD)))}
        names = {
            url_of("https", address, port): name
            for name, address in self.addresses.items()
            for port in ports
        }
        # A member may have a port or a network of its own. This node's etcd may be down.
        with contextlib.suppress(Refusal):
            names |= {url: member.name for member in Etcd(tree).members() for url in member.peers}
        return {url: name for url, name in names.items() if _is_listening(url)}


def _copies(etcd_folder: str) -> list[str]:
    """Return where a restore keeps the backup's data until it is in place."""
    return [_ARCHIVE, f"{etcd_folder}/{STAGED}"]


@dataclass(frozen=True)
class WritePiece(Request[None]):
    start: int
    piece: bytes = field(repr=False)
    etcd_folder: str

    def serve(self, tree: Tree) -> None:
        with turn(tree):
            if not self.start:
                expiry.delete_now(tree, _UNIT, _copies(self.etcd_folder))
                expiry.delete_later(tree, _UNIT, _copies(self.etcd_folder))
            os.makedirs(tree.real(RESTORE_FOLDER), 0o700, exist_ok=True)
            with open(tree.real(_ARCHIVE), "r+b" if self.start else "wb") as file:
                file.seek(self.start)
                file.write(self.piece)


def verify_archive(tree: Tree, expected: archive.Index) -> None:
    with open(tree.real(_ARCHIVE), "rb") as file:
        index, _keys = archive.verify(file)
    if index != expected:
        raise Refusal(
            "The archive that has arrived is not the one that the plan was made for.",
            "see that no other restore runs, and that nothing changes the file",
        )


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
        verify_archive(tree, self.index)
        for name, content in archive.contents(tree.real(_ARCHIVE)):
            if name == archive.SNAPSHOT:
                with open(snapshot, "wb") as target:
                    shutil.copyfileobj(content, target)
        if not intact(snapshot):
            raise Refusal("etcd's snapshot does not match its own checksum.", "use another archive")

    def serve(self, tree: Tree) -> None:
        with turn(tree):
            data, state = tree.real(self.etcd_folder), tree.real(STATE_FOLDER)
            staged = f"{data}/{STAGED}"
            expiry.delete([staged])
            os.makedirs(data, 0o700, exist_ok=True)
            os.mkdir(staged, 0o700)
            self._extract(tree, snapshot := f"{staged}/{archive.SNAPSHOT}")
            _insist_on_room(data, 2 * os.path.getsize(snapshot))
            if os.stat(data).st_dev != os.stat(state).st_dev:
                _insist_on_room(state, _size(f"{data}/member"))
            image = re.search(r"""(?m)^[ -]+image: ["']?([^\s"']+)""", _read_manifest(tree, ETCD))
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
    expiry.delete_now(tree, _UNIT, _copies(etcd_folder))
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


def _put_file(tree: Tree, path: str, data: bytes, mode: int, kept: str) -> None:
    """Write a file. The one that it replaces goes into `kept`."""
    old = tree.read(path)
    if old is not None:
        if as_bytes(old) == data:
            return
        os.makedirs(tree.real(kept), 0o700, exist_ok=True)
        make_folder(os.path.dirname(copy := tree.real(f"{kept}/{archive.FILES}{path}")))
        shutil.copy2(tree.real(path), copy)
    write_atomically(tree.real(path), data, mode)


def put_files(tree: Tree, index: archive.Index, kept: str) -> None:
    """A host's own copy stays, unless the data needs the archive's."""
    for name, content in archive.contents(tree.real(_ARCHIVE)):
        path = name.removeprefix(archive.FILES)
        if path in index.files and (path in index.keys or not tree.is_file(path)):
            _put_file(tree, path, content.read(), index.files[path] & 0o755, kept)


@dataclass(frozen=True)
class Replace(Request[None]):
    index: archive.Index
    etcd_folder: str
    # The folder for all that is replaced.
    kept: str
    # An encryption file by its path, if the data needs other keys than the host would have.
    keys: Mapping[str, str] = field(default_factory=dict, repr=False)

    def serve(self, tree: Tree) -> None:
        with turn(tree):
            data = tree.real(self.etcd_folder)
            if not os.path.isdir(new := f"{data}/{STAGED}/data/member") or processes.find(ETCD):
                raise Refusal("Another run has been at work on this node.", "run again")
            put_files(tree, self.index, self.kept)
            for path, text in self.keys.items():
                _put_file(tree, path, as_bytes(text), 0o600, self.kept)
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
    expiry.delete([tree.real(RESTORE_FOLDER)])


class RestartKubelet(Request[float]):
    """Gives the time by the node's clock."""

    def serve(self, tree: Tree) -> float:
        since = time.time()
        run("systemctl", "restart", KUBELET)
        return since
