"""A change in words: the plan before it, and the state of each node if it stops."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.apply.job import DONE, STUCK, UNDONE
from ...module_utils.files import hide_secrets
from ..compare import settings, shared
from ..compare.model import Change, Edit, Step
from ..kubernetes.version import Minor
from ..model.located import listing
from ..run import order


def title(step: Step) -> str:
    components = dict.fromkeys(edit.component for edits in step.values() for edit in edits)
    return f"{listing(components, 9)} on {listing(step)}"


def _reasons(edit: Edit) -> list[str]:
    paths = settings.differing(edit.before, edit.after)
    return settings.describe(paths, edit.before, edit.after) or [
        "it is older than its configuration"
    ]


def plan(minor: Minor, change: Change, snapshot: bool) -> Iterator[str]:
    yield "The plan, one step after the other:"
    if snapshot:
        yield "  First, save a snapshot of etcd."
    for number, step in enumerate(change.steps, 1):
        yield f"  {number}. Restart {title(step)}."
        lines = (
            f"       {e.component} {reason}"
            for edits in step.values()
            for e in edits
            for reason in _reasons(e)
        )
        yield from dict.fromkeys(lines)
        central = (edit for host in step if host in change.control_plane for edit in step[host])
        if any(order.renews_static_pods(minor, edit) for edit in central):
            yield "       This can also restart the node's API server and etcd."
    for name, texts in change.configmaps.items():
        before, after = (shared.read(name, text) for text in texts)
        changed = dict.fromkeys(map(settings.name, settings.differing(before, after)))
        yield f"  Update the ConfigMap {name}: {listing(changed)}."
    if change.cordoned:
        yield f"  Uncordon {listing(change.cordoned)}, which an earlier run drained."


def diff(change: Change) -> list[dict[str, Any]]:
    """For Ansible's --diff. Hosts with the same change to a file share an entry."""
    hosts: dict[tuple[str, Any], list[str]] = {
        (f"ConfigMap {n}", texts): [] for n, texts in change.configmaps.items()
    }
    for host, edits in (entry for step in change.steps for entry in step.items()):
        for entry in (entry for edit in edits for entry in edit.files.items()):
            hosts.setdefault(entry, []).append(host)
    return [
        {
            **dict.fromkeys(
                ("before_header", "after_header"), path + f" on {listing(names)}" * bool(names)
            ),
            "before": hide_secrets((texts.before or "").rstrip("\n") + "\n"),
            "after": hide_secrets((texts.after or "").rstrip("\n") + "\n"),
        }
        for (path, texts), names in hosts.items()
    ]


def states(change: Change, jobs: Mapping[tuple[int, str], str]) -> Iterator[str]:
    """`jobs` has the state of each host's job that was started, by step."""
    words = {None: "old", DONE: "new", UNDONE: "rolled back", STUCK: "rolled back, and not well"}
    hosts: dict[str, dict[str, list[str]]] = {}
    for number, step in enumerate(change.steps):
        for host, edits in step.items():
            state = words.get(jobs.get((number, host)), "unknown")
            hosts.setdefault(host, {}).setdefault(state, []).extend(
                edit.component for edit in edits
            )
    groups: dict[str, list[str]] = {}
    for host, by_state in hosts.items():
        parts = [
            f"{state} ({listing(dict.fromkeys(names), 9)})" for state, names in by_state.items()
        ]
        groups.setdefault("unchanged" if set(by_state) == {"old"} else "; ".join(parts), []).append(
            host
        )
    for text, names in groups.items():
        yield f"  {', '.join(names)}: {text}"
