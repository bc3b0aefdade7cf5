"""The feature gates of each Kubernetes minor. docs/catalogue.md describes the data."""

import json
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from .version import Minor, dotted

DATA = Path(__file__).parent / "data" / "gates"
# These two switch every unlocked gate of a stage that is not set by name.
STAGE_SWITCHES = {"AllAlpha": "alpha", "AllBeta": "beta"}


class Gate(NamedTuple):
    stage: str
    default: bool
    locked: bool
    requires: tuple[str, ...] = ()
    component_defaults: Mapping[str, bool] = {}

    def default_in(self, component: str) -> bool:
        return self.component_defaults.get(component, self.default)


class ApiNeed(NamedTuple):
    gate: str
    api: str
    effect: str
    component: str | None


def _minor(text: str) -> Minor:
    major, minor = text.split(".")
    return int(major), int(minor)


@cache
def _load(name: str) -> Any:
    return json.loads((DATA / f"{name}.json").read_bytes())


@cache
def minors() -> tuple[Minor, ...]:
    return tuple(sorted(_minor(path.stem) for path in DATA.glob("[0-9]*.json")))


def origin(minor: Minor) -> str:
    """Which release the data describes; other patch releases can differ."""
    return str(_load(dotted(minor))["checked_against"])


@cache
def gates(minor: Minor, kubeadm: bool = False) -> Mapping[str, Gate]:
    """The components' gates in a catalogued minor, or kubeadm's own."""
    listed = _load(dotted(minor))["kubeadm_gates" if kubeadm else "gates"]
    return {
        name: Gate(**{**gate, "requires": tuple(gate.get("requires", ()))})
        for name, gate in listed.items()
    }


def life(name: str, kubeadm: bool = False) -> dict[Minor, Gate]:
    return {m: gates(m, kubeadm)[name] for m in minors() if name in gates(m, kubeadm)}


def refuses(minor: Minor, name: str, value: bool, kubeadm: bool = False) -> bool:
    """Whether a component of this minor would not start with it. A name that no minor has may be a patch release's."""
    if minor not in minors() or not (life(name, kubeadm) or name in removed_earlier()):
        return False
    gate = gates(minor, kubeadm).get(name)
    return not gate or (gate.locked and gate.default != value)


def removed_earlier() -> Mapping[str, Minor]:
    """Gates that were gone before the catalogue begins, with the last minor that had them."""
    return {name: _minor(last) for name, last in _load("removed-earlier")["last_version"].items()}


def effective(minor: Minor, component: str, settings: Mapping[str, bool]) -> dict[str, bool]:
    """Every gate's value in a component that was given `settings`."""
    return _effective(minor, component, tuple(settings.items())).copy()


# Hosts with kubelet settings of their own all ask the same.
@lru_cache(maxsize=64)
def _effective(
    minor: Minor, component: str, given: tuple[tuple[str, bool], ...]
) -> dict[str, bool]:
    settings = dict(given)
    by_stage = {stage: settings[name] for name, stage in STAGE_SWITCHES.items() if name in settings}
    return {
        name: gate.default
        if gate.locked
        else settings.get(name, by_stage.get(gate.stage, gate.default_in(component)))
        for name, gate in gates(minor).items()
    }


def in_effect(minor: Minor | None, component: str, given: Mapping[str, bool]) -> dict[str, bool]:
    """Every gate whose value is known: those `given`, and all others if the catalogue has this minor."""
    return {**given, **(effective(minor, component, given) if minor and minor in minors() else {})}


def api_needs(minor: Minor, on: Mapping[str, bool]) -> list[ApiNeed]:
    """The APIs, off by default, that the gates which are `on` need."""
    return [
        ApiNeed(name, api, need["effect"], need.get("component"))
        for name, by_minor in _load("needs-api")["needs_api"].items()
        if (need := by_minor.get(dotted(minor)))
        and all(on.get(gate) for gate in (name, *need.get("when", ())))
        for api in need["runtime_config"]
    ]


def api_need_unmeasured(minor: Minor, name: str) -> bool:
    """Whether a gate needed an API in some minor, and this minor was not measured."""
    data = _load("needs-api")
    return dotted(minor) not in data["checked_against"] and name in data["needs_api"]
