"""The steps that end a change of settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....module_utils.apply import guards
from ....module_utils.apply.shipped import RemoveShipped
from ...cluster import shared
from ...cluster.model import Texts
from ...engine.plan import Change, FileChange, Guard, Step, Summary
from ...engine.run import Run
from ...model.located import listing
from ...rolling.restart_batch import changes


@dataclass
class UpdateConfigMaps(Step):
    """Joins and upgrades read them, so they change when every node has shown that it can run so."""

    guard = Guard.LOCK
    host: str
    texts: Mapping[str, Texts]

    def describe(self) -> Summary:
        found = [
            change
            for name, texts in self.texts.items()
            for change in changes(name, *(shared.read(name, text) for text in texts))
        ]
        return Summary(
            "configmaps",
            f"Update {listing(self.texts)} in kube-system",
            [self.host],
            changes=list(dict.fromkeys(found)),
            files=[FileChange(f"ConfigMap {name}", *texts) for name, texts in self.texts.items()],
        )

    def perform(self, run: Run) -> None:
        texts = {name: texts.after or "" for name, texts in self.texts.items()}
        run.ask_leader(guards.WriteConfigMaps(run.leader(), texts))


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
