"""Steps on the controller's copy of the admin kubeconfig."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...module_utils.disk import as_bytes, write_atomically
from ...module_utils.observe.inspection import ReadKubeconfig
from ..engine.plan import Guard, Step, Summary
from ..engine.run import Run
from ..model.located import listing


@dataclass
class FetchKubeconfig(Step):
    guard = Guard.OFFLINE
    host: str
    path: str

    def describe(self) -> Summary:
        return Summary("kubeconfig", f"Write {self.path} on the controller", [self.host])

    def perform(self, run: Run) -> None:
        text = run.ask_leader(ReadKubeconfig())
        Path(self.path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self.path, as_bytes(text), 0o600)


@dataclass
class DeleteKubeconfigs(Step):
    guard = Guard.OFFLINE
    paths: Sequence[str]

    def describe(self) -> Summary:
        title = f"Remove {listing(self.paths)} on the controller"
        return Summary("kubeconfig", title, [], reversible=False)

    def perform(self, run: Run) -> None:
        for path in self.paths:
            Path(path).unlink(missing_ok=True)
