"""kubeadm init and join, as one attempt that is finished or taken back.

The record says "not joined" while an attempt runs. If the run is cut off, the next one finds
that and takes the attempt back first. Nothing else is ever reset.
"""

from __future__ import annotations

import base64
import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..commands import attempt, environment
from ..files import Tree, make_folder, write_atomically
from ..findings import Refusal
from ..kube.admin import NODES, Api
from ..observe import diagnosis, installed, membership, metrics
from ..observe.membership import CA, FOLDER, RECORD, STATE_FOLDER
from ..outcome import Outcome
from . import removal, tokens

# What /etc/kubernetes held before the attempt: kubeadm reset would delete a user's own CA.
_BEFORE = f"{STATE_FOLDER}/before-attempt"
_PRIVATE_CONFIG = "/run/lockstep/join.yaml"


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
        write_atomically(path, text.encode(), 0o600)
    try:
        yield
    finally:
        if text:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)


def _in_use() -> bool:
    """Whether somebody has gone on with the cluster that a cut-off init left."""
    try:
        api = Api()
        pods = api.call("/api/v1/pods?limit=1&fieldSelector=metadata.namespace!%3Dkube-system")
        return bool(pods["items"]) or len(api.call(f"{NODES}?limit=2")["items"]) > 1
    except Refusal:
        return False


def _take_back(wanted: Mapping[str, Any], mode: str, keep_data: bool) -> None:
    etcd = wanted["etcd_folder"] and f"{wanted['etcd_folder']}/member"
    attempt("systemctl", "stop", "kubelet")
    if keep_data and etcd and os.path.exists(etcd):
        # With its API server down, nothing shows whether that cluster was used, so it is kept.
        aside = f"{STATE_FOLDER}/unfinished-{time.strftime('%Y%m%dT%H%M%S')}"
        os.makedirs(aside, 0o700)
        shutil.copytree(FOLDER, f"{aside}/kubernetes", symlinks=True)
        shutil.copytree(etcd, f"{aside}/etcd/member")
    # A join needs the API to leave etcd.
    removal.reset(wanted["cri_socket"], wanted["etcd_folder"], alone=mode == "init")
    if os.path.isdir(_BEFORE):
        attempt("cp", "-a", "-n", f"{_BEFORE}/kubernetes/.", FOLDER)
    os.unlink(RECORD)


def _kubeadm(mode: str, config: str, since: float, lock: int) -> None:
    command = ["kubeadm", mode, "--config", config, *["--skip-token-print"] * (mode == "init")]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        # kubeadm holds the lock too, in case it outlives this process.
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            env=environment(),
            pass_fds=[lock],
        )
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(3)
                break
            if component := diagnosis.crash_looping(since):
                process.kill()
                process.wait()
                raise Refusal(f"{component} keeps exiting.")
        if process.returncode:
            log.seek(0)
            chatter = re.compile(r"\s*(\[WARNING|[IW]\d{4} |To see the stack|$)")
            raise Refusal(
                "\n".join([line.rstrip() for line in log if not chatter.match(line)][-12:])
            )


def _attempt(wanted: Mapping[str, Any], since: float, lock: int) -> None:
    mode, access = wanted["mode"], wanted["discovery"] or {}
    kubeconfig = access and tokens.discovery_kubeconfig(
        access["server"], base64.b64encode(access["ca"].encode()).decode(), access["token"]
    )
    private = wanted["private_config"]
    with (
        _passing_file(access.get("path", ""), kubeconfig or None),
        _passing_file(_PRIVATE_CONFIG, private),
    ):
        _kubeadm(mode, _PRIVATE_CONFIG if private else wanted["config"], since, lock)
    # kubeadm may end well before the scheduler or kube-proxy has shown that it can run.
    readings = metrics.read_all(
        wanted["probes"], wanted["timeout"], lambda: diagnosis.crash_looping(since)
    )
    if silent := [f"{r['component']} does not run: {r['error']}" for r in readings if "error" in r]:
        raise Refusal("\n".join(silent))
    if mode == "init" and not wanted["keep_tokens"]:
        tokens.remove_all(Api())


def bootstrap(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    mode = wanted["mode"]
    with contextlib.nullcontext(-1) if outcome.check else _only_attempt() as lock:
        found = membership.observe(Tree(), wanted["etcd_folder"])
        if found["state"] == membership.MEMBER:
            return
        if wanted["adopt"] and wanted["adopt"] == found["fingerprint"]:
            if outcome.will(f"adopt the node: write {RECORD}"):
                marks = {"mode": mode, "joined": True, "adopted": True, "ca": found["ca"]}
                membership.write_record({**wanted["record"], **marks})
            return
        if found["state"] == membership.INTERRUPTED:
            earlier = found["record"]["mode"]
            if earlier == "init" and _in_use():
                cause = "An earlier kubeadm init was cut off here, and its cluster has been put to use since."
                raise Refusal(
                    cause, "if that cluster is not needed, run `kubeadm reset` on the host"
                )
            if outcome.will(f"take back an unfinished kubeadm {earlier}"):
                _take_back(wanted, earlier, keep_data=earlier == "init")
        elif found["remains"]:
            raise Refusal(f"The host has files of another cluster: {', '.join(found['remains'])}.")
        if not outcome.will(f"kubeadm {mode}"):
            return
        shutil.rmtree(_BEFORE, ignore_errors=True)
        os.makedirs(_BEFORE, 0o700)
        attempt("cp", "-a", FOLDER, f"{_BEFORE}/kubernetes")
        record = {**wanted["record"], "mode": mode}
        membership.write_record({**record, "joined": False})
        since = time.time()
        try:
            _attempt(wanted, since, lock)
        except Refusal as failure:
            cause = "\n".join(
                filter(None, [f"kubeadm {mode} failed.", failure.cause, diagnosis.explain(since)])
            )
            try:
                _take_back(wanted, mode, keep_data=False)
            except Refusal as second:
                raise Refusal(diagnosis.redact(f"{cause}\n{second.cause}"), second.fix) from None
            fix = "mend the cause and run again; the attempt has been taken back"
            raise Refusal(diagnosis.redact(cause), fix) from None
        ca, written = membership.digest(Tree().read(CA)), installed.files(Tree())
        membership.write_record({**record, "joined": True, "ca": ca, "written": written})
        shutil.rmtree(_BEFORE)
