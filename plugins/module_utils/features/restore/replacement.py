"""A node's part in a restore. Each request can be repeated, so a run that was cut off starts over.

All is made ready while the control plane still runs. Only then is it stopped, on every node, before
any node's data is replaced; and every node's is replaced before any starts.
"""

from __future__ import annotations

import contextlib
import re
import shutil
import signal
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import IO
from urllib.parse import urlsplit

from ... import archive
from ...apply import expiry
from ...apply.record import write_record
from ...apply.removal import STAGED
from ...disk import as_bytes
from ...files import Tree, digest
from ...findings import Refusal
from ...job import journal
from ...job.watch import Watch, until_settled
from ...kube.admin import own_server
from ...kube.etcd import Etcd, verified_digest
from ...kube.streams import url_of
from ...machine import Machine
from ...messages import Command, Question
from ...observe import installed, membership
from ...observe.membership import RESTORE_FOLDER, STATE_FOLDER, STATIC_PODS, STOPPED, manifest
from ...observe.observed import API_SERVER, ETCD, KUBELET
from ...processes import Process
from .etcd_data import NewMember, Tool

_ARCHIVE = f"{RESTORE_FOLDER}/archive"
REPLACED = f"{STATE_FOLDER}/replaced"
_ENDING_SECONDS = 20
_UNIT = "lockstep-restore"
# etcd's flags that say where members listen for each other.
PEER_FLAGS = ("listen-peer-urls", "initial-advertise-peer-urls", "initial-cluster")


def turn(machine: Machine) -> AbstractContextManager[int]:
    """The request of a killed run goes on by itself, and the next one waits for it."""
    return machine.locked(journal.LOCK, 3600, "Another run's request on this node")


def _read_manifest(tree: Tree, component: str) -> str:
    return tree.read(manifest(component)) or tree.read(stopped_manifest(component)) or ""


class ReadManifests(Question[dict[str, str]]):
    """Gives the static pods' manifests, also if a restore that was cut off has moved them away."""

    def serve(self, machine: Machine) -> dict[str, str]:
        return {component: _read_manifest(machine.tree, component) for component in STATIC_PODS}


def ports_in(values: Iterable[str]) -> set[int]:
    """Return the ports in these values of etcd's flags, each of which lists URLs."""
    return {int(port) for value in values for port in re.findall(r":(\d{1,5})/?(?=,|$)", value)}


def _is_listening(machine: Machine, url: str) -> bool:
    try:
        parts = urlsplit(url)
        machine.connect(parts.hostname or "", parts.port or 0, 3)
    except (OSError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class FindListening(Question[dict[str, str]]):
    """Gives each URL at which a member of etcd listens for its peers, with that member's name."""

    # Of the nodes that are not restored, by their names.
    addresses: Mapping[str, str]
    # This node adds those that its own etcd knows of.
    ports: Sequence[int]

    def serve(self, machine: Machine) -> dict[str, str]:
        pattern = rf"--(?:{'|'.join(PEER_FLAGS)})=([^\s\"']+)"
        ports = {*self.ports, *ports_in(re.findall(pattern, _read_manifest(machine.tree, ETCD)))}
        names = {
            url_of("https", address, port): name
            for name, address in self.addresses.items()
            for port in ports
        }
        # A member may have a port or a network of its own. This node's etcd may be down.
        with contextlib.suppress(Refusal):
            names |= {
                url: member.name for member in Etcd(machine).members() for url in member.peers
            }
        return {url: name for url, name in names.items() if _is_listening(machine, url)}


def _copies(etcd_folder: str) -> list[str]:
    """Return where a restore keeps the backup's data until it is in place."""
    return [_ARCHIVE, f"{etcd_folder}/{STAGED}"]


@dataclass(frozen=True)
class WritePiece(Command[None]):
    start: int
    piece: bytes = field(repr=False)
    etcd_folder: str

    def serve(self, machine: Machine) -> None:
        with turn(machine):
            if not self.start:
                expiry.delete_now(machine, _UNIT, _copies(self.etcd_folder))
                expiry.delete_later(machine, _UNIT, _copies(self.etcd_folder))
            machine.tree.make_folder(RESTORE_FOLDER, private=True)
            with machine.tree.open(_ARCHIVE, "r+b" if self.start else "wb") as file:
                file.seek(self.start)
                file.write(self.piece)


def verify_archive(tree: Tree, expected: archive.Index) -> None:
    with tree.open(_ARCHIVE) as file:
        index, _keys = archive.verify(file)
    if index != expected:
        raise Refusal(
            "The archive that has arrived is not the one that the plan was made for.",
            "see that no other restore runs, and that nothing changes the file",
        )


def _insist_on_room(tree: Tree, folder: str, size: int) -> None:
    if (free := tree.free_bytes(folder)) < size:
        cause = f"The disk of {folder} has {free >> 20} MiB free, and a restore needs {size >> 20}."
        raise Refusal(cause, "make room there")


def _size(tree: Tree, folder: str) -> int:
    size = 0
    for path in tree.files_below(folder):
        with contextlib.suppress(FileNotFoundError):  # etcd is at work there.
            size += tree.status(path).st_size
    return size


def _members(tree: Tree) -> Iterator[tuple[str, IO[bytes]]]:
    with tree.open(_ARCHIVE) as file:
        yield from archive.contents(file)


@dataclass(frozen=True)
class Stage(Command[None]):
    """The member's new data, beside that in use."""

    index: archive.Index
    etcd_folder: str
    member: NewMember
    cri_socket: str

    def _extract(self, tree: Tree, snapshot: str) -> None:
        verify_archive(tree, self.index)
        for name, content in _members(tree):
            if name == archive.SNAPSHOT:
                with tree.open(snapshot, "wb") as target:
                    shutil.copyfileobj(content, target)
        with tree.open(snapshot) as file:
            if not verified_digest(file):
                cause = "etcd's snapshot does not match its own checksum."
                raise Refusal(cause, "use another archive")

    def serve(self, machine: Machine) -> None:
        tree = machine.tree
        data = self.etcd_folder
        staged = f"{data}/{STAGED}"
        snapshot = f"{staged}/{archive.SNAPSHOT}"
        with turn(machine):
            tree.remove_all(staged)
            tree.make_folder(data, private=True)
            tree.make_folder(staged, private=True)
            self._extract(tree, snapshot)
            _insist_on_room(tree, data, 2 * tree.status(snapshot).st_size)
            if tree.status(data).st_dev != tree.status(STATE_FOLDER).st_dev:
                _insist_on_room(tree, STATE_FOLDER, _size(tree, f"{data}/member"))
            image = re.search(r"""(?m)^[ -]+image: ["']?([^\s"']+)""", _read_manifest(tree, ETCD))
            tool = Tool(machine, image[1] if image else "", self.cri_socket, tree.real(staged))
            self.member.restore(tool, tree.real(snapshot), tree.real(f"{staged}/data"))
            tree.remove(snapshot)
            owner = tree.status(data)
            machine.run("chown", "-R", f"{owner.st_uid}:{owner.st_gid}", tree.real(staged))


@dataclass(frozen=True)
class Unstage(Command[None]):
    etcd_folder: str

    def serve(self, machine: Machine) -> None:
        with turn(machine):
            _unstage(machine, self.etcd_folder)


def _unstage(machine: Machine, etcd_folder: str) -> None:
    expiry.delete_now(machine, _UNIT, _copies(etcd_folder))
    with contextlib.suppress(OSError):
        machine.tree.remove(RESTORE_FOLDER)


def stopped_manifest(component: str) -> str:
    return f"{STOPPED}/{component}.yaml"


def _move(tree: Tree, source: str, target: str) -> None:
    """/etc and /var may be two disks."""
    if (text := tree.read(source)) is not None:
        tree.write(target, text, 0o600)
        tree.remove(tree.resolve(source))


def _signal(machine: Machine, component: str, how: signal.Signals) -> list[Process]:
    for process in (found := machine.processes(component)):
        machine.signal(process, how)
    return found


def stop(machine: Machine) -> None:
    """Without their manifests they stay down, even through a reboot. The other pods run on."""
    machine.tree.make_folder(STOPPED, private=True)
    machine.run("systemctl", "stop", KUBELET)
    for component in STATIC_PODS:
        _move(machine.tree, manifest(component), stopped_manifest(component))
    # An API server would wait a minute for clients whose data is about to go.
    for component in (name for name in STATIC_PODS if name != ETCD):
        _signal(machine, component, signal.SIGKILL)
    _signal(machine, ETCD, signal.SIGTERM)
    machine.wait_for(lambda: machine.processes(ETCD), _ENDING_SECONDS)
    left = machine.wait_for(
        lambda: [c for c in STATIC_PODS if _signal(machine, c, signal.SIGKILL)], _ENDING_SECONDS
    )
    if left:
        raise Refusal(f"{left[0]} does not end.", "reboot the host, and run again")


class Stop(Command[None]):
    def serve(self, machine: Machine) -> None:
        with turn(machine):
            stop(machine)


def _put_file(tree: Tree, path: str, data: bytes, mode: int, kept: str) -> None:
    """Write a file. The one that it replaces goes into `kept`."""
    old = tree.read(path)
    if old is not None:
        if as_bytes(old) == data:
            return
        tree.make_folder(kept, private=True)
        tree.write(f"{kept}/{archive.FILES}{path}", old, stat.S_IMODE(tree.mode(path)))
    tree.write(path, data, mode)


def put_files(tree: Tree, index: archive.Index, kept: str) -> None:
    """A host's own copy stays, unless the data needs the archive's."""
    for name, content in _members(tree):
        path = name.removeprefix(archive.FILES)
        if path in index.files and (path in index.keys or not tree.is_file(path)):
            _put_file(tree, path, content.read(), index.files[path] & 0o755, kept)


@dataclass(frozen=True)
class Replace(Command[None]):
    index: archive.Index
    etcd_folder: str
    # The folder for all that is replaced.
    kept: str
    # An encryption file by its path, if the data needs other keys than the host would have.
    keys: Mapping[str, str] = field(default_factory=dict, repr=False)

    def serve(self, machine: Machine) -> None:
        tree = machine.tree
        with turn(machine):
            data = self.etcd_folder
            if not tree.is_folder(new := f"{data}/{STAGED}/data/member") or machine.processes(ETCD):
                raise Refusal("Another run has been at work on this node.", "run again")
            put_files(tree, self.index, self.kept)
            for path, text in self.keys.items():
                _put_file(tree, path, as_bytes(text), 0o600, self.kept)
            if tree.exists(f"{data}/member"):
                tree.make_folder(self.kept, private=True)
                # The two may be on different disks.
                machine.run("mv", tree.real(f"{data}/member", follow=False), tree.real(self.kept))
            tree.rename(new, f"{data}/member")
            machine.run("sync")
            _unstage(machine, self.etcd_folder)


def _resume(tree: Tree, components: Sequence[str]) -> None:
    for component in components:
        _move(tree, stopped_manifest(component), manifest(component))


@dataclass(frozen=True)
class Start(Command[float]):
    """Gives the time by the node's clock. Whatever happens, the node has all its manifests afterwards."""

    timeout: int

    def _await(self, machine: Machine, components: Sequence[str], since: float) -> None:
        metrics = re.search(
            r"--listen-metrics-urls=([^\s,]+)", machine.tree.read(manifest(ETCD)) or ""
        )
        health = {
            ETCD: metrics and f"{metrics[1]}/health",
            API_SERVER: f"{own_server(machine.tree)}/readyz",
        }
        watches = [Watch(component, health=health.get(component)) for component in components]
        until_settled(machine, watches, (), since, self.timeout, 2)

    def serve(self, machine: Machine) -> float:
        tree = machine.tree
        with turn(machine):
            since = machine.now()
            try:
                _resume(tree, [ETCD])
                machine.run("systemctl", "restart", KUBELET)
                # Each of the others exits if it cannot reach the one before.
                self._await(machine, [ETCD], since)
                _resume(tree, [API_SERVER])
                self._await(machine, [API_SERVER], since)
            finally:
                _resume(tree, STATIC_PODS)
                _finish(tree)
            self._await(machine, STATIC_PODS, since)
            return since


def _finish(tree: Tree) -> None:
    record = membership.read_record(tree)
    if record and not record.joined:
        ca = digest(tree.read(membership.CA))
        written = installed.files(tree)
        write_record(tree, replace(record, joined=True, ca=ca, written=written))
    tree.remove_all(RESTORE_FOLDER)


class RestartKubelet(Command[float]):
    """Gives the time by the node's clock."""

    def serve(self, machine: Machine) -> float:
        since = machine.now()
        machine.run("systemctl", "restart", KUBELET)
        return since
