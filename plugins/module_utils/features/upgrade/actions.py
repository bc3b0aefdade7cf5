"""The actions of a job that upgrades a node."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...apply import kubeadm
from ...apply.record import write_record
from ...files import Tree
from ...findings import Refusal
from ...job import restarts
from ...job.actions import Action, WriteFile
from ...kube import kubelet_flags
from ...machine import Machine
from ...observe import diagnosis, installed, membership, survey
from ...observe.observed import KUBELET, SECURE_PORTS
from ...packages import family
from ...packages.manager import Stock
from ...packages.repository import Repository

_KUBEADMS_COPIES = f"{membership.FOLDER}/tmp"


@dataclass(frozen=True)
class Overwrite(WriteFile):
    """Of a file that the job of an earlier version may have changed since the plan was made."""

    def bound(self, machine: Machine) -> Iterator[Action]:
        yield WriteFile(self.path, machine.tree.read(self.path), self.after, self.mode)


@dataclass(frozen=True)
class SetKubeletFlags(Action):
    """The others stay as they are by then: kubeadm drops some when it upgrades the control plane."""

    names: Sequence[str]
    # A name that has none here is taken out.
    flags: Sequence[str]

    def bound(self, machine: Machine) -> Iterator[Action]:
        text = machine.tree.read(installed.KUBELET_FLAGS)
        kept = [f for f in kubelet_flags.read(text) if kubelet_flags.name(f) not in self.names]
        after = kubelet_flags.written(text, [*kept, *self.flags])
        yield WriteFile(installed.KUBELET_FLAGS, text, after)


@dataclass(frozen=True)
class Keep(WriteFile):
    """A file that kubeadm writes, and that a rollback puts back."""

    before: str | None = None
    after: str | None = None

    def bound(self, machine: Machine) -> Iterator[Action]:
        yield replace(self, before=machine.tree.read(self.path))

    def apply(self, machine: Machine) -> None:
        pass


@dataclass(frozen=True)
class StopKubelet(Action):
    """So that neither kubelet can start with the other's files. The pods run on."""

    def apply(self, machine: Machine) -> None:
        machine.run("systemctl", "stop", KUBELET)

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
        restarts.restart(machine, KUBELET)


@dataclass(frozen=True)
class Install(Action):
    """From what was fetched ahead. With the kubelet, the host's own source moves to that repository."""

    names: Sequence[str]
    version: str
    repository: Repository
    timeout: int
    before: Mapping[str, str] = field(default_factory=dict)

    def _stock(self, machine: Machine, version: str) -> Stock:
        return family.own(machine).stock(machine, version, {}, self.timeout)

    def bound(self, machine: Machine) -> Iterator[Action]:
        stock = self._stock(machine, self.version)
        there = stock.installed(*self.names)
        yield replace(self, before={name: there[name].upstream for name in there})
        source = stock.host_source(self.repository, machine.tree) if KUBELET in self.names else {}
        for path, file in source.items():
            # A rollback may put a login back.
            yield WriteFile(path, machine.tree.read(path), *(file[:2] if file else (None, 0o600)))

    def apply(self, machine: Machine) -> None:
        self._stock(machine, self.version).put_in_place(self.names)

    def undo(self, machine: Machine) -> None:
        for version in sorted(set(self.before.values())):
            self._stock(machine, version).put_in_place(
                [n for n in self.before if self.before[n] == version]
            )


@dataclass(frozen=True)
class KubeadmUpgrade(Action):
    words: Sequence[str]
    patch_folder: str
    # The components whose files it writes, for the node's record.
    components: Sequence[str]
    # Patches for this once, by name.
    patches: Mapping[str, str] = field(default_factory=dict)
    seconds: int = kubeadm.LONGEST

    def _run(self, machine: Machine, folder: str) -> None:
        tree = machine.tree
        patches = {**survey.patches(tree, self.patch_folder), **self.patches}
        for name, text in patches.items():
            tree.write(f"{folder}/{name}", text, 0o600)
        words = ["upgrade", *self.words, *([f"--patches={tree.real(folder)}"] if patches else [])]
        holder = "The kubeadm of a job that was killed"
        with machine.locked("/run/lockstep/upgrade.lock", self.seconds, holder) as lock:
            since = machine.now()
            try:
                # Never ended for etcd's sake: only kubeadm can put its data back.
                kubeadm.run(
                    machine,
                    words,
                    diagnosis.Exits(machine, since, SECURE_PORTS),
                    lock,
                    self.seconds,
                )
            except Refusal as refusal:
                lines = (
                    "kubeadm upgrade failed.",
                    refusal.cause,
                    diagnosis.explain(machine, since),
                )
                raise Refusal("\n".join(filter(None, lines))) from None

    def _note_files(self, tree: Tree) -> None:
        record = membership.read_record(tree) or membership.Record()
        new = {c: text for c, text in installed.files(tree).items() if c in self.components}
        replaced = {c: text for c, text in record.replaced.items() if c not in new}
        write_record(tree, replace(record, written={**record.written, **new}, replaced=replaced))

    def apply(self, machine: Machine) -> None:
        tree = machine.tree
        earlier = set(tree.names(_KUBEADMS_COPIES))
        with tree.temporary_folder("/run/lockstep") as folder:
            self._run(machine, folder)
        self._note_files(tree)
        # They hold all of etcd's data, and nothing else ever removes them.
        for name in set(machine.tree.names(_KUBEADMS_COPIES)) - earlier:
            with contextlib.suppress(OSError):
                tree.remove_all(f"{_KUBEADMS_COPIES}/{name}")
