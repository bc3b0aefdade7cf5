"""The views of a plan: JSON, the text that is made from it, and Ansible's diff."""

import copy
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from ...module_utils.files import changed_lines
from ...module_utils.findings import NOTE, Finding, errors
from ..engine.plan import Plan, Summary
from ..model.located import Place, listing
from ..model.secrets import conceal, conceal_finding
from . import diff as diffs
from .secret_digests import CHARTS, Key

FORMAT = 1
_MOST_LINES = 20
_WIDEST = 200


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
    evicts: list[str]


class PlanJson(TypedDict):
    format: int
    playbook: str
    pending: bool
    findings: list[dict[str, object]]
    steps: list[StepJson]
    # A keyed digest for each variable that holds a secret, and one that tells the key from others.
    secrets: dict[str, str]
    secrets_key: str | None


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
        evicts=list(summary.evicts),
    )


def _leaves_out_a_host(plan: Plan) -> bool:
    open_findings = (finding for finding in plan.findings if finding.severity != NOTE)
    return any((f.code, f.subject) == ("unverified", "host") for f in open_findings)


def as_json(plan: Plan, secrets: frozenset[str], unwell: bool = False) -> PlanJson:
    """Return the plan for programs. `unwell` says that the last check would fail now."""
    steps = [_step(summary, secrets) for summary in plan.summaries]
    findings = [conceal_finding(finding, secrets).as_json() for finding in plan.findings]
    return PlanJson(
        format=FORMAT,
        playbook=plan.playbook,
        pending=bool(steps or unwell or errors(plan.findings) or _leaves_out_a_host(plan)),
        findings=findings,
        steps=steps,
        secrets={},
        secrets_key=None,
    )


def with_digests(document: PlanJson, values: Mapping[str, object], key: Key) -> PlanJson:
    """Return the plan with a keyed digest of each of these hidden values."""
    keyed = copy.deepcopy(document)
    keyed["secrets"] = {name: key.digest([name, value]) for name, value in values.items()}
    keyed["secrets_key"] = key.digest("key")
    if any(name.startswith(CHARTS) for name in values):
        # A chart's plain digest covers its values, so it would confirm a guess at a secret.
        for change in (change for step in keyed["steps"] for change in step["changes"]):
            if change["component"] == "network":
                change["after"] = key.digest(change["after"])
    return keyed


def _line(change: ChangeJson) -> str:
    what = f"{change['component']} {change['setting']}"
    if change["before"] is None and change["after"] is None:
        return what
    before, after = ((side or "unset")[:_WIDEST] for side in (change["before"], change["after"]))
    return f"{what}: {before} -> {after}"


def as_text(document: PlanJson, brief: bool = False) -> Iterator[str]:
    """If `brief`, only restarts come with their settings."""
    if document["steps"]:
        yield "The plan, one step after the other:"
    elif document["pending"]:
        yield "No step is planned, but a part of the cluster is unread or unwell: see the warnings."
    else:
        yield "Nothing is pending."
    yield from _step_lines(document["steps"], brief)


def _step_lines(steps: Sequence[StepJson], brief: bool = False) -> Iterator[str]:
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
        if step["evicts"]:
            lines.append(f"Evicts {listing(step['evicts'], 20)}.")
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


def _comparable(steps: Sequence[StepJson]) -> list[StepJson]:
    """Return the steps without what they evict, since pods come and go."""
    return [{**step, "evicts": []} for step in steps]


def _difference(saved: PlanJson, now: PlanJson) -> str:
    if saved["playbook"] != now["playbook"]:
        return f"It is a plan of {saved['playbook']}, not of {now['playbook']}."
    pairs = itertools.zip_longest(_comparable(saved["steps"]), _comparable(now["steps"]))
    for theirs, ours in pairs:
        if theirs != ours:
            sides = [
                "\n".join(_step_lines([step])) if step else "  nothing more"
                for step in (theirs, ours)
            ]
            return f"Where it has\n{sides[0]}\nthis run has\n{sides[1]}"
    return ""


def _difference_with_secrets(saved: PlanJson, now: PlanJson, key: Key | None) -> str:
    if key and saved["secrets_key"] not in (None, now["secrets_key"]):
        return (
            "Its secrets cannot be compared, since it was made with another key. "
            f"This run's key comes from {key.origin}."
        )
    names = sorted({*saved["secrets"], *now["secrets"]})
    changed = [name for name in names if saved["secrets"].get(name) != now["secrets"].get(name)]
    if changed and saved["steps"] and now["steps"]:
        return _difference(saved, now) or f"A hidden value has changed in {listing(changed)}."
    return _difference(saved, now)


def unless_expected(
    plain: PlanJson, keyed: PlanJson, key: Key | None, path: str, place: Place
) -> Iterator[Finding]:
    """Report plan-changed, unless the file has a plan with just these steps and secrets.

    `keyed` is `plain` with its digests. A saved plan that has none is compared with `plain`.
    """
    fix = "make a new plan with `lockstep plan --format json`, read it, and run with that"
    try:
        with open(path, "rb") as file:
            saved = json.load(file)
        if saved["format"] != FORMAT:
            why = f"It has format {saved['format']!r}."
        elif "secrets" in saved:
            why = _difference_with_secrets(saved, keyed, key)
        else:
            why = _difference(saved, plain)
            if keyed["secrets"] and not why:
                message = (
                    f"{path} has no digests of secrets, so a changed one would not be noticed."
                )
                yield place.warning("unverified", "plan", message, fix)
    except OSError as error:
        why = f"It cannot be read: {error.strerror}."
    except json.JSONDecodeError as error:
        why = f"It is not JSON: line {error.lineno}: {error.msg}."
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        why = "It is not a plan of Lockstep's."
    if why:
        yield place.error(
            "plan-changed", path, f"This run would not do just what {path} says. {why}", fix
        )
