"""kubeadm init and join, as one attempt that is finished or taken back.

The record says "not joined" while an attempt runs. If the run is cut off, the next one finds
that and takes the attempt back first. Nothing else is ever reset.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..commands import attempt, run
from ..files import Tree, as_bytes, digest, make_folder, write_atomically
from ..findings import Refusal, explained
from ..kube.admin import Admin
from ..kube.client import NODES
from ..messages import Request
from ..observe import diagnosis, installed, membership, running
from ..observe.membership import CA, FOLDER, RECORD, STATE_FOLDER, Record
from . import kubeadm, pod_range, removal, shipped, tokens
from .removal import write_record

# What /etc/kubernetes held before the attempt: kubeadm reset would delete a user's own CA.
_BEFORE = f"{STATE_FOLDER}/before-attempt"
_PRIVATE_CONFIG = "/run/lockstep/join.yaml"
# systemctl's exit code.
_NO_SUCH_UNIT = 5


@contextlib.contextmanager
def _only_attempt() -> Iterator[int]:
    make_folder("/run/lockstep")
    with open("/run/lockstep/bootstrap.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(
                "Another run's kubeadm is still at work on this host.", "wait for it, and run again"
            ) from None
        yield lock.fileno()


@contextlib.contextmanager
def _passing_file(path: str, text: str | None) -> Iterator[None]:
    if text:
        write_atomically(path, as_bytes(text), 0o600)
    try:
        yield
    finally:
        if text:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)


def _in_use(tree: Tree) -> bool:
    """Whether somebody has gone on with the cluster that a cut-off init left."""
    try:
        api = Admin(tree)
        pods = api.get("/api/v1/pods?limit=1&fieldSelector=metadata.namespace!%3Dkube-system")
        return bool(pods["items"]) or len(api.get(f"{NODES}?limit=2")["items"]) > 1
    except Refusal:
        return False


def _remove(folder: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)


def _save_own_files() -> None:
    """Copy what /etc/kubernetes holds. Without that copy no attempt begins."""
    _remove(_BEFORE)
    os.makedirs(_BEFORE, 0o700)
    fix = f"make room for a copy of {FOLDER} in {STATE_FOLDER}, and run again; kubeadm has not run"
    saved = f"{_BEFORE}/kubernetes"
    if os.path.isdir(FOLDER):
        run("cp", "-a", f"{FOLDER}/.", saved, fix=fix)
    # kubeadm reset follows this link, and empties the folder behind it.
    if os.path.islink(f"{saved}/pki") and os.path.isdir(f"{FOLDER}/pki"):
        os.unlink(f"{saved}/pki")
        run("cp", "-a", f"{FOLDER}/pki/.", f"{saved}/pki", fix=fix)


def _put_back(saved: str, path: str) -> None:
    """Restore what is missing at `path`. A file that is there may be newer, and stays."""
    if not os.path.lexists(path):
        unfinished = f"{path}.lockstep-unfinished"
        fix = f"mend that, and run again; until then your own files are kept in {_BEFORE}"
        run("rm", "-rf", unfinished, fix=fix)
        run("cp", "-a", saved, unfinished, fix=fix)
        os.rename(unfinished, path)
    elif os.path.isdir(saved) and not os.path.islink(saved):
        for name in os.listdir(saved):
            _put_back(f"{saved}/{name}", f"{path}/{name}")


def _stop_kubelet() -> None:
    done = attempt("systemctl", "stop", "kubelet")
    if done.code not in (0, _NO_SUCH_UNIT):
        raise Refusal(f"The kubelet cannot be stopped: {done.text}", "stop it, and run again")


@dataclass(frozen=True)
class Bootstrap(Request[None]):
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

    def _take_back(self, mode: str, keep_data: bool) -> None:
        etcd = self.etcd_folder and f"{self.etcd_folder}/member"
        _stop_kubelet()
        if keep_data and etcd and os.path.exists(etcd):
            # With its API server down, nothing shows whether that cluster was used, so it is kept.
            aside = f"{STATE_FOLDER}/unfinished-{time.strftime('%Y%m%dT%H%M%S')}"
            os.makedirs(aside, 0o700)
            shutil.copytree(FOLDER, f"{aside}/kubernetes", symlinks=True)
            shutil.copytree(etcd, f"{aside}/etcd/member")
        # A join needs the API to leave etcd.
        removal.reset(self.cri_socket, self.etcd_folder, alone=mode == "init")
        _remove(membership.SHIPPED)
        if os.path.isdir(f"{_BEFORE}/kubernetes"):
            _put_back(f"{_BEFORE}/kubernetes", FOLDER)
        os.unlink(RECORD)
        _remove(_BEFORE)

    def _await_components(self, tree: Tree, exits: diagnosis.Exits) -> None:
        """kubeadm may end well before the scheduler or kube-proxy has shown that it can run."""
        found = running.until_read(
            partial(running.local, tree),
            self.components,
            self.timeout,
            exits.looping,
        )
        if silent := [
            f"{name} does not answer: {i.error}." for name, i in found.items() if i.error
        ]:
            raise Refusal("\n".join(silent))

    def _attempt(self, tree: Tree, since: float, lock: int) -> None:
        mode, config = self.record.mode, _PRIVATE_CONFIG if self.private_config else self.config
        exits = diagnosis.Exits(since)
        with (
            _passing_file(self.discovery_path, self.discovery),
            _passing_file(_PRIVATE_CONFIG, self.private_config),
        ):
            shipped.write(tree, self.files)
            quiet = ["--skip-token-print"] if mode == "init" else []
            kubeadm.run(
                [mode, "--config", config, *quiet], exits, lock, kubeadm.LONGEST + self.timeout
            )
        self._await_components(tree, exits)
        if mode == "init" and not self.keep_tokens:
            tokens.remove_all(Admin(tree))
        ca, written = digest(tree.read(CA)), installed.files(tree)
        write_record(tree, replace(self.record, joined=True, ca=ca, written=written))

    def _clear_the_way(self, tree: Tree, found: membership.Membership) -> None:
        if found.state == membership.INTERRUPTED:
            earlier = found.record.mode
            if earlier == "init" and _in_use(tree):
                cause = "An earlier kubeadm init was cut off here, and its cluster has been put to use since."
                raise Refusal(
                    cause, "if that cluster is not needed, run `kubeadm reset` on the host"
                )
            self._take_back(earlier, keep_data=earlier == "init")
        elif found.remains:
            raise Refusal(f"The host has files of another cluster: {', '.join(found.remains)}.")
        pod_range.forget()
        _save_own_files()

    def serve(self, tree: Tree) -> None:
        with _only_attempt() as lock:
            if (found := membership.observe(tree, self.etcd_folder)).state == membership.MEMBER:
                return
            self._clear_the_way(tree, found)
            write_record(tree, self.record)
            mode, since = self.record.mode, time.time()
            try:
                self._attempt(tree, since, lock)
            except Exception as failure:
                lines = [f"kubeadm {mode} failed.", explained(failure), diagnosis.explain(since)]
                cause = diagnosis.redact("\n".join(filter(None, lines)))
                try:
                    self._take_back(mode, keep_data=False)
                except Refusal as second:
                    raise Refusal(f"{cause}\n{second.cause}", second.fix) from None
                except OSError as second:
                    fix = "mend that, and run again: the next run takes the attempt back"
                    raise Refusal(f"{cause}\n{explained(second)}", fix) from None
                fix = "mend the cause and run again; the attempt has been taken back"
                raise Refusal(cause, fix) from None
            shutil.rmtree(_BEFORE)


@dataclass(frozen=True)
class Adopt(Request[None]):
    """A node that has joined by other means only gets its record."""

    record: Record

    def serve(self, tree: Tree) -> None:
        if digest(tree.read(CA)) != self.record.ca:
            raise Refusal("The host has joined another cluster since it was checked.", "run again")
        write_record(tree, self.record)
