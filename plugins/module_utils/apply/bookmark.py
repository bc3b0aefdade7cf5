"""How far a restart or a reboot has got. It is in a ConfigMap for as long as the roll is unfinished."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..kube.admin import Admin
from ..kube.client import SYSTEM
from ..machine import Machine
from ..messages import Command, Message, Question
from .guards import Leader

NAME = "lockstep-roll"
_PATH = f"{SYSTEM}/configmaps/{NAME}"


@dataclass(frozen=True)
class Bookmark(Message):
    # What the roll was asked to do. Only a run with the same task goes on with it.
    task: str
    # When its first run began, by the leader's clock.
    began: int
    # What is done, each as NODE/PART.
    done: Sequence[str] = ()


class ReadBookmark(Question[Bookmark]):
    """The answer has no task if no roll is unfinished."""

    def serve(self, machine: Machine) -> Bookmark:
        data = (Admin(machine).find(_PATH) or {}).get("data", {})
        began = data.get("began", "")
        return Bookmark(
            data.get("task", ""),
            int(began) if began.isdecimal() else 0,
            data.get("done", "").split(),
        )


@dataclass(frozen=True)
class SetBookmark(Command[None]):
    leader: Leader
    # None at the end of the roll.
    bookmark: Bookmark | None

    def serve(self, machine: Machine) -> None:
        api = self.leader.locked(machine)
        if not self.bookmark:
            api.delete(_PATH)
            return
        data = {
            "task": self.bookmark.task,
            "began": str(self.bookmark.began),
            "done": "\n".join(self.bookmark.done),
        }
        if api.find(_PATH):
            api.write("PATCH", _PATH, {"data": data})
        else:
            api.write("POST", f"{SYSTEM}/configmaps", {"metadata": {"name": NAME}, "data": data})
