"""The order of restarts.

A component must never use a feature that an API server does not serve yet, or any more. So the
API servers are first to get a gate and last to lose one, and restart twice if a change does both.
They are also last to begin verifying the kubelets, which must have signed certificates by then.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...module_utils.observe.observed import CONTAINERD, ETCD
from ..cluster import settings
from ..cluster.model import Batch, Edit, Texts
from ..inventory.hardening import KUBELET_CA
from ..kubernetes import catalogue
from ..kubernetes.version import Minor
from ..model.config import API_SERVER, ARGS, GATES, KUBELET
from ..render import yaml_out
from ..rules.gates import RESIZE, word

_APIS = (ARGS, API_SERVER, "runtime-config")
_VERIFIES = (ARGS, API_SERVER, KUBELET_CA)


def turned(minor: Minor, edit: Edit) -> dict[str, bool]:
    """The gates whose value changes, with the new one. An unknown default is taken to be the opposite."""
    before, after = (
        catalogue.in_effect(minor, edit.component, settings.gates(side))
        for side in (edit.before, edit.after)
    )
    return {
        name: after.get(name, not before.get(name))
        for name in before | after
        if before.get(name) != after.get(name)
    }


def renews_static_pods(minor: Minor, edit: Edit) -> bool:
    """A static pod is known by a hash that includes its defaults, and the resize gate adds some."""
    return edit.component == CONTAINERD or (
        edit.component == KUBELET and RESIZE in turned(minor, edit)
    )


def _begins_to_verify(edit: Edit) -> bool:
    return any(edit.after.get(_VERIFIES, ())) and not any(edit.before.get(_VERIFIES, ()))


def _halves(minor: Minor, edit: Edit) -> tuple[Edit, Edit]:
    """Up to a manifest with the old gates and APIs and the new ones, and from there on."""
    ((path, texts),) = edit.files.items()
    gates = settings.gates(edit.after) | {
        name: True for name, on in turned(minor, edit).items() if not on
    }
    entries = (
        e.partition("=")
        for side in (edit.before, edit.after)
        for v in side.get(_APIS, ())
        for e in v.split(",")
    )
    apis: dict[str, str] = {}
    for name, _equals, value in entries:
        apis[name] = "true" if "true" in (value or "true", apis.get(name)) else value
    pod = settings.load(texts.after or "") or {}
    main = settings.container(pod)
    waits = [_VERIFIES] if _begins_to_verify(edit) else []
    left_out = ("--feature-gates=", "--runtime-config=", *(f"--{path[2]}=" for path in waits))
    main["command"] = [
        *(flag for flag in main["command"] if not flag.startswith(left_out)),
        "--feature-gates=" + ",".join(f"{name}={word(gates[name])}" for name in sorted(gates)),
    ]
    if apis:
        main["command"].append("--runtime-config=" + ",".join(f"{n}={v}" for n, v in apis.items()))
    text = yaml_out.dump(pod) + "\n"
    both = {path: value for path, value in edit.after.items() if path not in waits} | {
        p: v for p, v in settings.of_pod(API_SERVER, text).items() if p[0] == GATES or p == _APIS
    }
    return (
        replace(edit, after=both, files={path: Texts(texts.before, text)}),
        replace(edit, before=both, files={path: Texts(text, texts.after)}),
    )


def in_turn(hosts: Sequence[str], control_plane: Sequence[str], batch: int) -> list[list[str]]:
    """Each control-plane host alone, then the workers in batches."""
    workers = [host for host in hosts if host not in control_plane]
    return [
        *([host] for host in control_plane if host in hosts),
        *(workers[n : n + batch] for n in range(0, len(workers), batch)),
    ]


def _with_the_api_server(edits: Sequence[Edit]) -> list[Edit]:
    """Those that read the same new file, so that one rollback can take it back for all."""
    paths = {path for edit in edits if edit.component == API_SERVER for path in edit.ships}
    return [edit for edit in edits if edit.component != API_SERVER and paths & edit.ships.keys()]


def batches(
    minor: Minor,
    edits: Mapping[str, list[Edit]],
    control_plane: Sequence[str],
    batch: int,
) -> list[Batch]:
    waiting = {host: found for host, found in edits.items() if found}
    along = {host: _with_the_api_server(found) for host, found in waiting.items()}
    others = {
        host: [e for e in found if e.component not in (API_SERVER, ETCD) and e not in along[host]]
        for host, found in waiting.items()
    }
    workers = [host for host in waiting if host not in control_plane]
    middle: list[Batch] = [{host: others[host]} for host in control_plane if others.get(host)]
    of_workers: list[Batch] = [
        {host: others[host] for host in workers[n : n + batch]}
        for n in range(0, len(workers), batch)
    ]
    directions = {
        on for found in waiting.values() for edit in found for on in turned(minor, edit).values()
    }
    middle = [*of_workers, *middle] if directions == {False} else [*middle, *of_workers]

    def own(component: str) -> list[tuple[str, Edit]]:
        return [
            (h, e) for h in control_plane for e in waiting.get(h, ()) if e.component == component
        ]

    first: list[Batch] = [{host: [edit]} for host, edit in own(ETCD)]
    last: list[Batch] = []
    for host, edit in own(API_SERVER):
        ways = set(turned(minor, edit).values()) | ({False} if _begins_to_verify(edit) else set())
        if ways == {True, False} and middle and edit.files:
            early, late = _halves(minor, edit)
            first.append({host: [early, *along[host]]})
            last.append({host: [late]})
        else:
            (last if False in ways else first).append({host: [edit, *along[host]]})
    return [*first, *middle, *last]
