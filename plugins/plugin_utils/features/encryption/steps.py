"""The step of a change of keys that restarts nothing."""

from dataclasses import dataclass

from ....module_utils.features.encryption import RewriteSecrets
from ...cluster.encryption import Rewrite
from ...engine.plan import Guard, Step, Summary
from ...engine.run import Run
from ...model.keyring import IDENTITY


@dataclass
class RewriteAll(Step):
    guard = Guard.HEALTHY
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
