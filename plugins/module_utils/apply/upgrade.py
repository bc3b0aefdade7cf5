"""The actions of a job that upgrades a node."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..commands import lock, run
from ..files import Tree, as_bytes, write_atomically
from ..findings import Refusal
from ..kube import kubelet_flags
from ..observe import diagnosis, installed, membership, survey
from ..observe.observed import KUBELET, SECURE_PORTS
from ..packages import family
from ..packages.manager import Stock
from ..packages.repository import Repository
from . import kubeadm
from .actions import Action, WriteFile
from .machine import Machine
from .removal import write_record

_KUBEADMS_COPIES = f"{membership.FOLDER}/tmp"


@dataclass(frozen=True)
class Overwrite(WriteFile):
    """Of a file that the job of an earlier version may have changed since the plan was made."""

    def bound(self, tree: Tree) -> Iterator[Action]:
        yield WriteFile(self.path, tree.read(self.path), self.after, self.mode)


@dataclass(frozen=True)
class SetKubeletFlags(Action):
    """The others stay as they are by then: kubeadm drops some when it upgrades the control plane."""

    names: Sequence[str]
    # A name that has none here is taken out.
    flags: Sequence[str]

    def bound(self, tree: Tree) -> Iterator[Action]:
        text = tree.read(installed.KUBELET_FLAGS)
        kept = [f for f in kubelet_flags.read(text) if kubelet_flags.name(f) not in self.names]
        after = kubelet_flags.written(text, [*kept, *self.flags])
        yield WriteFile(installed.KUBELET_FLAGS, text, after)


@dataclass(frozen=True)
class Keep(WriteFile):
    """A file that kubeadm writes, and that a rollback puts back."""

    before: str | None = None
    after: str | None = None

    def bound(self, tree: Tree) -> Iterator[Action]:
        yield replace(self, before=tree.read(self.path))

    def apply(self, machine: Machine) -> None:
        pass


@dataclass(frozen=True)
class StopKubelet(Action):
    """So that neither kubelet can start with the other's files. The pods run on."""

    def apply(self, machine: Machine) -> None:
        run("systemctl", "stop", KUBELET)

    def undo(self, machine: Machine) -> None:
        self.apply(machine)


@dataclass(frozen=True)
class RestartKubeletOnUndo(Action):
    """kubeadm may have restarted it against the very API server that has failed.

    A kubelet that has never reached the API cannot end a static pod, and so would not start the old one.
    """

    def apply(self, machine: Machine) -> None:
        pass

    def undo(self, machine: Machine) -> None:
        machine.restart(KUBELET)


@dataclass(frozen=True)
class Install(Action):
    """From what was fetched ahead. With the kubelet, the host's own source moves to that repository."""

    names: Sequence[str]
    version: str
    repository: Repository
    timeout: int
    before: Mapping[str, str] = field(default_factory=dict)

    def _stock(self, version: str) -> Stock:
        return family.own().stock(version, {}, self.timeout)

    def bound(self, tree: Tree) -> Iterator[Action]:
        stock = self._stock(self.version)
        there = stock.installed(*self.names)
        yield replace(self, before={name: there[name].upstream for name in there})
        source = stock.host_source(self.repository, tree) if KUBELET in self.names else {}
        for path, file in source.items():
            # A rollback may put a login back.
            yield WriteFile(path, tree.read(path), *(file[:2] if file else (None, 0o600)))

    def apply(self, machine: Machine) -> None:
        self._stock(self.version).put_in_place(self.names)

    def undo(self, machine: Machine) -> None:
        for version in sorted(set(self.before.values())):
            self._stock(version).put_in_place([n for n in self.before if self.before[n] == version])


@dataclass(frozen=True)
class KubeadmUpgrade(Action):
    words: Sequence[str]
    patch_folder: str
    # The components whose files it writes, for the node's record.
    components: Sequence[str]
    # Patches for this once, by name.
    patches: Mapping[str, str] = field(default_factory=dict)
    seconds: int = kubeadm.LONGEST

    def _run(self, tree: Tree, folder: str) -> None:
        patches = {**survey.patches(tree, self.patch_folder), **self.patches}
        for name, text in patches.items():
            write_atomically(f"{folder}/{name}", as_bytes(text), 0o600)
        words = ["upgrade", *self.words, *([f"--patches={folder}"] if patches else [])]
        with open(tree.real("/run/lockstep/upgrade.lock"), "w") as file:
            lock(file.fileno(), self.seconds, "The kubeadm of a job that was killed")
            since = time.time()
            try:
                # Never ended for etcd's sake: only kubeadm can put its data back.
                kubeadm.run(
                    words, diagnosis.Exits(since, SECURE_PORTS), file.fileno(), self.seconds
                )
            except Refusal as refusal:
                lines = ("kubeadm upgrade failed.", refusal.cause, diagnosis.explain(since))
                raise Refusal("\n".join(filter(None, lines))) from None

    def _note_files(self, tree: Tree) -> None:
        record = membership.read_record(tree) or membership.Record()
        new = {c: text for c, text in installed.files(tree).items() if c in self.components}
        replaced = {c: text for c, text in record.replaced.items() if c not in new}
        write_record(tree, replace(record, written={**record.written, **new}, replaced=replaced))

    def apply(self, machine: Machine) -> None:
        tree = machine.tree
        earlier = set(tree.names(_KUBEADMS_COPIES))
        with tempfile.TemporaryDirectory(dir=tree.real("/run/lockstep")) as folder:
            self._run(tree, folder)
        self._note_files(tree)
        # They hold all of etcd's data, and nothing else ever removes them.
        for name in set(machine.tree.names(_KUBEADMS_COPIES)) - earlier:
            shutil.rmtree(tree.real(f"{_KUBEADMS_COPIES}/{name}"), ignore_errors=True)
