"""The views of a plan: JSON, the text that is made from it, and Ansible's diff."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import TypedDict

from ...module_utils.files import changed_lines
from ...module_utils.findings import Finding
from ..model.located import Place, listing
from ..model.secrets import conceal, conceal_finding
from ..run.plan import Plan, Summary
from . import diff as diffs

FORMAT = 1
_MOST_LINES, _WIDEST = 20, 200


class ChangeJson(TypedDict):
    component: str
    setting: str
    before: str | None
    after: str | None


class StepJson(TypedDict):
    kind: str
    title: str
    hosts: list[str]
    restarts: list[str]
    reversible: bool
    changes: list[ChangeJson]
    notes: list[str]
    major: bool


class PlanJson(TypedDict):
    format: int
    playbook: str
    pending: bool
    findings: list[dict[str, object]]
    steps: list[StepJson]


def _step(summary: Summary, secrets: frozenset[str]) -> StepJson:
    def hidden(text: str | None) -> str | None:
        return text and conceal(text, secrets)

    return StepJson(
        kind=summary.kind,
        title=summary.title,
        hosts=list(summary.hosts),
        restarts=list(summary.restarts),
        reversible=summary.reversible,
        changes=[
            ChangeJson(
                component=c.component,
                setting=c.setting,
                before=hidden(c.before),
                after=hidden(c.after),
            )
            for c in summary.changes
        ],
        notes=list(summary.notes),
        major=summary.major,
    )


def as_json(plan: Plan, secrets: frozenset[str]) -> PlanJson:
    steps = [_step(summary, secrets) for summary in plan.summaries]
    findings = [conceal_finding(finding, secrets).as_json() for finding in plan.findings]
    return PlanJson(
        format=FORMAT, playbook=plan.playbook, pending=bool(steps), findings=findings, steps=steps
    )


def _line(change: ChangeJson) -> str:
    what = f"{change['component']} {change['setting']}"
    if change["before"] is None and change["after"] is None:
        return what
    before, after = ((side or "unset")[:_WIDEST] for side in (change["before"], change["after"]))
    return f"{what}: {before} -> {after}"


def as_text(steps: Sequence[StepJson], brief: bool = False) -> Iterator[str]:
    """If `brief`, only restarts come with their settings."""
    yield "The plan, one step after the other:" if steps else "Nothing is pending."
    counted = 0
    for step in steps:
        number = ""
        if step["major"]:
            counted += 1
            number = f"{counted}. "
        yield f"  {number}{step['title']}."
        lines = [] if brief and not step["restarts"] else list(map(_line, step["changes"]))
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES - 1 :] = [f"and {len(lines) - _MOST_LINES + 1} more"]
        yield from (f"       {line}" for line in (*lines, *step["notes"]))


def as_diff(plan: Plan, secrets: frozenset[str]) -> list[dict[str, str]]:
    """Hosts with the same change to a file share an entry."""
    hosts: dict[tuple[str, str, str], list[str]] = {}
    for file in (file for summary in plan.summaries for file in summary.files):
        is_yaml = file.path.endswith(".yaml") or not file.host
        sides = (diffs.shown(text, secrets, is_yaml) for text in (file.before, file.after))
        hosts.setdefault((file.path, *changed_lines(*sides)), []).extend(filter(None, [file.host]))
    entries = []
    for (path, before, after), names in hosts.items():
        header = f"{path} on {listing(names)}" if names else path
        entries.append(
            {"before_header": header, "after_header": header, "before": before, "after": after}
        )
    return entries


def _difference(saved: PlanJson, now: PlanJson) -> str:
    if saved["playbook"] != now["playbook"]:
        return f"It is a plan of {saved['playbook']}, not of {now['playbook']}."
    for theirs, ours in itertools.zip_longest(saved["steps"], now["steps"]):
        if theirs != ours:
            sides = [
                "\n".join(list(as_text([step]))[1:]) if step else "  nothing more"
                for step in (theirs, ours)
            ]
            return f"Where it has\n{sides[0]}\nthis run has\n{sides[1]}"
    return ""


def unless_expected(now: PlanJson, path: str, place: Place) -> Iterator[Finding]:
    """plan-changed, unless the file has a plan with just these steps."""
    fix = "make a new plan with `lockstep plan --format json`, read it, and run with that"
    try:
        with open(path, "rb") as file:
            saved = json.load(file)
        why = (
            _difference(saved, now)
            if saved["format"] == FORMAT
            else f"It has format {saved['format']!r}."
        )
    except OSError as error:
        why = f"It cannot be read: {error.strerror}."
    except json.JSONDecodeError as error:
        why = f"It is not JSON: line {error.lineno}: {error.msg}."
    except (ValueError, KeyError, TypeError, RecursionError):
        why = "It is not a plan of Lockstep's."
    if why:
        yield place.error(
            "plan-changed", path, f"This run would not do just what {path} says. {why}", fix
        )
