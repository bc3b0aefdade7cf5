"""Steps for the inventory's files and keys that restart nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...module_utils.apply.secrets import RewriteSecrets
from ...module_utils.apply.shipped import RemoveShipped
from ..compare.encryption import Rewrite
from ..model.keyring import IDENTITY
from ..model.located import listing
from ..run.plan import Change, Guard, Step, Summary
from ..run.state import Run


@dataclass
class RewriteAll(Step):
    guard = Guard.WHOLE
    host: str
    rewrite: Rewrite

    def describe(self) -> Summary:
        key = self.rewrite.key
        how = "in the clear" if key == str(IDENTITY) else f"with the key {key}"
        return Summary(
            "rewrite", f"Store every Secret {how}", [self.host], reversible=False, major=True
        )

    def perform(self, run: Run) -> None:
        count = run.ask_leader(RewriteSecrets(run.leader(), self.rewrite.former))
        run.say(f"Secrets rewritten: {count:,}. etcd has none with a former key.")


@dataclass
class RemoveFiles(Step):
    """Only now, when no rollback can need them."""

    guard = Guard.LOCK
    paths: Mapping[str, Sequence[str]]

    def describe(self) -> Summary:
        paths = dict.fromkeys(path for own in self.paths.values() for path in own)
        return Summary(
            "remove-files",
            f"Remove the files that the inventory has dropped from {listing(self.paths)}",
            list(self.paths),
            reversible=False,
            changes=[Change("file", path, "present") for path in paths],
        )

    def perform(self, run: Run) -> None:
        run.on_each(lambda host: run.ask(host, RemoveShipped(self.paths[host])), list(self.paths))
