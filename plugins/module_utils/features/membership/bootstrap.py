"""kubeadm init and join, as one attempt that is finished or taken back.

The record says "not joined" while an attempt runs. If the run is cut off, the next one finds
that and takes the attempt back first. Nothing else is ever reset.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ...apply import kubeadm, pod_range, removal, shipped
from ...apply.record import write_record
from ...files import Tree, digest
from ...findings import Refusal, explained
from ...kube.admin import Admin
from ...kube.client import NODES
from ...machine import Machine
from ...messages import Command
from ...observe import diagnosis, installed, membership, running
from ...observe.membership import CA, FOLDER, RECORD, STATE_FOLDER, Record
from . import tokens

# What /etc/kubernetes held before the attempt: kubeadm reset would delete a user's own CA.
_BEFORE = f"{STATE_FOLDER}/before-attempt"
_PRIVATE_CONFIG = "/run/lockstep/join.yaml"
# systemctl's exit code.
_NO_SUCH_UNIT = 5


@contextlib.contextmanager
def _passing_file(tree: Tree, path: str, text: str | None) -> Iterator[None]:
    if text:
        tree.write(path, text, 0o600)
    try:
        yield
    finally:
        if text:
            tree.remove(path)


def _in_use(machine: Machine) -> bool:
    """Whether somebody has gone on with the cluster that a cut-off init left."""
    try:
        api = Admin(machine)
        pods = api.get("/api/v1/pods?limit=1&fieldSelector=metadata.namespace!%3Dkube-system")
        return bool(pods["items"]) or len(api.get(f"{NODES}?limit=2")["items"]) > 1
    except Refusal:
        return False


def _copy(machine: Machine, source: str, target: str, fix: str) -> None:
    """Copy a file, a link or a folder, with its owners and modes."""
    paths = (machine.tree.real(path, follow=False) for path in (source, target))
    machine.run("cp", "-a", *paths, fix=fix)


def _save_own_files(machine: Machine) -> None:
    """Copy what /etc/kubernetes holds. Without that copy no attempt begins."""
    tree = machine.tree
    tree.remove_all(_BEFORE)
    tree.make_folder(_BEFORE, private=True)
    fix = f"make room for a copy of {FOLDER} in {STATE_FOLDER}, and run again; kubeadm has not run"
    saved = f"{_BEFORE}/kubernetes"
    if tree.is_folder(FOLDER):
        _copy(machine, tree.resolve(FOLDER), saved, fix)
    # kubeadm reset follows this link, and empties the folder behind it.
    if tree.link(f"{saved}/pki") and tree.is_folder(f"{FOLDER}/pki"):
        tree.remove(f"{saved}/pki")
        _copy(machine, tree.resolve(f"{FOLDER}/pki"), f"{saved}/pki", fix)


def _put_back(machine: Machine, saved: str, path: str) -> None:
    """Restore what is missing at `path`. A file that is there may be newer, and stays."""
    tree = machine.tree
    if not (tree.exists(path) or tree.link(path)):
        unfinished = f"{path}.lockstep-unfinished"
        fix = f"mend that, and run again; until then your own files are kept in {_BEFORE}"
        machine.run("rm", "-rf", tree.real(unfinished, follow=False), fix=fix)
        _copy(machine, saved, unfinished, fix)
        tree.rename(unfinished, path)
    elif tree.is_folder(saved) and not tree.link(saved):
        for name in tree.names(saved):
            _put_back(machine, f"{saved}/{name}", f"{path}/{name}")


def _stop_kubelet(machine: Machine) -> None:
    done = machine.attempt("systemctl", "stop", "kubelet")
    if done.code not in (0, _NO_SUCH_UNIT):
        raise Refusal(f"The kubelet cannot be stopped: {done.text}", "stop it, and run again")


@dataclass(frozen=True)
class Bootstrap(Command[None]):
    # What the node is to have when it has joined. Its mode is the command.
    record: Record
    config: str
    cri_socket: str
    etcd_folder: str | None
    # The components that must show that they can run.
    components: Sequence[str]
    timeout: int
    keep_tokens: bool = False
    # For a join: a kubeconfig with the token and its path, and a kubeadm file that has a secret.
    discovery: str | None = None
    discovery_path: str = ""
    private_config: str | None = None
    # The files that its flags name, by path.
    files: Mapping[str, str] = field(default_factory=dict, repr=False)

    def _take_back(self, machine: Machine, mode: str, keep_data: bool) -> None:
        tree = machine.tree
        etcd = self.etcd_folder and f"{self.etcd_folder}/member"
        _stop_kubelet(machine)
        if keep_data and etcd and tree.exists(etcd):
            # With its API server down, nothing shows whether that cluster was used, so it is kept.
            aside = f"{STATE_FOLDER}/unfinished-{time.strftime('%Y%m%dT%H%M%S', time.gmtime(machine.now()))}"
            fix = (
                f"make room in {STATE_FOLDER} for the data of the unfinished cluster, and run again"
            )
            tree.make_folder(aside, private=True)
            tree.make_folder(f"{aside}/etcd")
            _copy(machine, tree.resolve(FOLDER), f"{aside}/kubernetes", fix)
            _copy(machine, tree.resolve(etcd), f"{aside}/etcd/member", fix)
        # A join needs the API to leave etcd.
        removal.reset(machine, self.cri_socket, self.etcd_folder, alone=mode == "init")
        tree.remove_all(membership.SHIPPED)
        if tree.is_folder(f"{_BEFORE}/kubernetes"):
            _put_back(machine, f"{_BEFORE}/kubernetes", FOLDER)
        tree.remove(RECORD)
        tree.remove_all(_BEFORE)

    def _await_components(self, machine: Machine, exits: diagnosis.Exits) -> None:
        """kubeadm may end well before the scheduler or kube-proxy has shown that it can run."""
        found = running.until_read(
            machine,
            partial(running.local, machine),
            self.components,
            self.timeout,
            exits.looping,
        )
        if silent := [
            f"{name} does not answer: {i.error}." for name, i in found.items() if i.error
        ]:
            raise Refusal("\n".join(silent))

    def _attempt(self, machine: Machine, since: float, lock: int) -> None:
        tree = machine.tree
        mode = self.record.mode
        config = _PRIVATE_CONFIG if self.private_config else self.config
        exits = diagnosis.Exits(machine, since)
        with (
            _passing_file(tree, self.discovery_path, self.discovery),
            _passing_file(tree, _PRIVATE_CONFIG, self.private_config),
        ):
            shipped.write(tree, self.files)
            quiet = ["--skip-token-print"] if mode == "init" else []
            kubeadm.run(
                machine,
                [mode, "--config", config, *quiet],
                exits,
                lock,
                kubeadm.LONGEST + self.timeout,
            )
        self._await_components(machine, exits)
        if mode == "init" and not self.keep_tokens:
            tokens.remove_all(Admin(machine))
        ca = digest(tree.read(CA))
        written = installed.files(tree)
        write_record(tree, replace(self.record, joined=True, ca=ca, written=written))

    def _clear_the_way(self, machine: Machine, found: membership.Membership) -> None:
        if found.state == membership.INTERRUPTED:
            earlier = found.record.mode
            if earlier == "init" and _in_use(machine):
                cause = "An earlier kubeadm init was cut off here, and its cluster has been put to use since."
                raise Refusal(
                    cause, "if that cluster is not needed, run `kubeadm reset` on the host"
                )
            self._take_back(machine, earlier, keep_data=earlier == "init")
        elif found.remains:
            raise Refusal(f"The host has files of another cluster: {', '.join(found.remains)}.")
        pod_range.forget(machine)
        _save_own_files(machine)

    def serve(self, machine: Machine) -> None:
        tree = machine.tree
        with machine.locked(
            membership.ATTEMPT_LOCK, 0, "Another run's kubeadm on this host"
        ) as lock:
            if (found := membership.observe(tree, self.etcd_folder)).state == membership.MEMBER:
                return
            self._clear_the_way(machine, found)
            write_record(tree, self.record)
            mode = self.record.mode
            since = machine.now()
            try:
                self._attempt(machine, since, lock)
            except Exception as failure:
                lines = [
                    f"kubeadm {mode} failed.",
                    explained(failure),
                    diagnosis.explain(machine, since),
                ]
                cause = diagnosis.redact("\n".join(filter(None, lines)))
                try:
                    self._take_back(machine, mode, keep_data=False)
                except Refusal as second:
                    raise Refusal(f"{cause}\n{second.cause}", second.fix) from None
                except OSError as second:
                    fix = "mend that, and run again: the next run takes the attempt back"
                    raise Refusal(f"{cause}\n{explained(second)}", fix) from None
                fix = "mend the cause and run again; the attempt has been taken back"
                raise Refusal(cause, fix) from None
            tree.remove_all(_BEFORE)
