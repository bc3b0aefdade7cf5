"""Bringing an archive to the controller, and the snapshots that stay on the hosts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from ....module_utils.apply.snapshot_timer import SnapshotTimer
from ....module_utils.features import backup
from ....module_utils.findings import Refusal
from ...engine.plan import Change, Guard, Step, Summary
from ...engine.run import Run
from ...model.located import listing
from . import archives as backups


@dataclass
class TakeBackup(Step):
    # It changes nothing that runs, and is wanted most when the API is down or takes no writes.
    guard = Guard.OFFLINE
    host: str
    request: backup.Pack
    folder: Path
    keep: int
    encrypt: bool
    # With none, the vault's password encrypts it.
    recipients: Sequence[str] = ()

    @property
    def _protection(self) -> str:
        if not self.encrypt:
            return "not encrypted"
        if self.recipients:
            return "encrypted to lockstep_backup_recipients"
        return "encrypted with the vault's password"

    def describe(self) -> Summary:
        title = f"Bring a backup from {self.host} to {self.folder} on the controller"
        notes = [f"It is {self._protection}. This cluster's last {self.keep} stay there."]
        return Summary("backup", title, [self.host], notes=notes, major=True)

    def _password(self, run: Run) -> bytes | None:
        if self.recipients or not self.encrypt:
            return None
        if not run.vault:
            raise Refusal("The run has no vault password to encrypt the backup with.")
        return run.vault.passwords[0]

    def _fetch(self, run: Run, size: int, target: IO[bytes]) -> None:
        for start in range(0, size, backup.PIECE):
            target.write(run.ask(self.host, backup.ReadPiece(self.request.run, start)))

    def _drop_copy(self, run: Run) -> None:
        try:
            run.ask(self.host, backup.DropPacked(self.request.run))
        except Refusal as refusal:
            run.say(f"The archive's copy on {self.host} is not deleted yet: {refusal.cause}")

    def perform(self, run: Run) -> None:
        password = self._password(run)
        try:
            fetch = partial(self._fetch, run, run.ask(self.host, self.request))
            path = backups.save(fetch, self.folder, self.recipients, password)
        except OSError as error:
            cause = f"The backup cannot be written to {self.folder} on the controller: {error.strerror}."
            raise Refusal(cause, "make room there, or choose another lockstep_backup_dir") from None
        finally:
            self._drop_copy(run)
        run.progress.backup = str(path)
        size = f"{path.stat().st_size / 2**20:.1f} MiB"
        run.say(f"The backup is {path}: {size}, verified, {self._protection}.")
        if gone := backups.prune(path, self.request.index, self.keep):
            run.say(f"Deleted {listing(old.name for old in gone)}.")
        try:
            run.ask(self.host, backup.NoteBackup())
        except Refusal as refusal:
            run.say(f"The audit will not know of it: {refusal.cause}")


@dataclass
class SetTimers(Step):
    guard = Guard.OFFLINE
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
