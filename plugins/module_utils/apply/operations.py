"""The operations of a change, by name. The controller has decided their order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..files import Tree
from ..kube.admin import Api
from ..observe import rehearsal, survey
from ..outcome import Outcome
from . import guards, job

_GUARDS = {
    "begin": guards.begin,
    "prepare": guards.prepare,
    "confirm": guards.confirm,
    "end": guards.end,
    "abort": guards.abort,
}


def operate(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    operation, details = wanted["operation"], wanted["details"]
    if operation == "survey":
        outcome.data["survey"] = survey.survey(Tree(), details, keep=not outcome.check)
    elif operation == "rehearse":
        outcome.data["verdicts"] = rehearsal.rehearse(details)
    elif outcome.check:
        outcome.will(operation)
    elif operation in _GUARDS:
        _GUARDS[operation](Api(details["servers"].values()), details, outcome)
    elif operation == "start":
        job.start(details)
    else:
        if operation == "undo":
            job.undo(details["id"])
        outcome.data["job"] = job.finish()
