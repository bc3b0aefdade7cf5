"""Bringing an archive from a control-plane node to the controller."""

import base64
import contextlib
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ...module_utils.apply.backup import PIECE, DropPacked, NoteBackup, Pack, ReadPiece
from ...module_utils.apply.snapshot_timer import SnapshotTimer
from ...module_utils.findings import Refusal
from ..model.located import listing
from ..preflight import backups
from ..run.plan import Change, Step, Summary
from ..run.state import Run


@dataclass
class TakeBackup(Step):
    """It takes no lock: it changes nothing that runs, and is wanted most when the API is down."""

    host: str
    request: Pack
    folder: Path
    keep: int
    encrypt: bool

    def describe(self) -> Summary:
        title = f"Bring a backup from {self.host} to {self.folder} on the controller"
        notes = [f"This cluster's last {self.keep} stay there."]
        return Summary("backup", title, [self.host], notes=notes, major=True)

    def _fetch(self, run: Run, file: IO[bytes], vault: backups.Vault | None) -> None:
        size = run.ask(self.host, self.request)
        if vault and size > backups.LARGEST_FOR_VAULT:
            cause = f"The archive has {size >> 20} MiB, and the vault takes {backups.LARGEST_FOR_VAULT >> 20}."
            raise Refusal(cause, "set lockstep_backup_encrypt: false, and encrypt it another way")
        for start in range(0, size, PIECE):
            file.write(base64.b64decode(run.ask(self.host, ReadPiece(self.request.run, start))))
        file.flush()
        os.fsync(file.fileno())

    def perform(self, run: Run) -> None:
        vault = run.vault if self.encrypt else None
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # What is to be encrypted never lies in that folder in the clear.
        with (
            tempfile.TemporaryDirectory(
                prefix=".lockstep-", dir=run.folder if vault else self.folder
            ) as scratch,
            Path(scratch, "archive").open("w+b") as file,
        ):
            os.fchmod(file.fileno(), 0o600)
            try:
                self._fetch(run, file, vault)
            finally:
                with contextlib.suppress(Refusal):
                    run.ask(self.host, DropPacked(self.request.run))
            path = backups.save(file, self.folder, vault)
        run.progress.backup = str(path)
        state = "encrypted with the vault's password" if vault else "not encrypted"
        run.say(f"The backup is {path}: {path.stat().st_size / 2**20:.1f} MiB, verified, {state}.")
        if gone := backups.prune(path, self.request.index, self.keep):
            run.say(f"Deleted {listing(old.name for old in gone)}.")
        try:
            run.ask(self.host, NoteBackup())
        except Refusal as refusal:
            run.say(f"The audit will not know of it: {refusal.cause}")


@dataclass
class SetTimers(Step):
    # By host: the timer that it has, and the one that it is to get.
    timers: Mapping[str, tuple[SnapshotTimer, SnapshotTimer]]

    def describe(self) -> Summary:
        def text(timer: SnapshotTimer) -> str | None:
            return f"every {timer.seconds} s, keeping {timer.keep}" if timer.running else None

        changes = (Change("etcd", "snapshots", *map(text, pair)) for pair in self.timers.values())
        title = f"Set the timer for snapshots on {listing(self.timers)}"
        return Summary("timer", title, list(self.timers), changes=list(dict.fromkeys(changes)))

    def perform(self, run: Run) -> None:
        run.on_each(lambda host: run.ask(host, self.timers[host][1]), list(self.timers))
