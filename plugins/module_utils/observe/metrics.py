"""The gates that components really run with, from their /metrics."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..kube.admin import Api, ApiError, fetch
from ..outcome import Outcome
from . import diagnosis

_GATE = re.compile(r'(?m)^kubernetes_feature_enabled\{name="([^"]+)"[^}]*\} ([01])')
Probe = Mapping[str, str]


def parse_gates(metrics: str) -> dict[str, bool]:
    return {name: value == "1" for name, value in _GATE.findall(metrics)}


def disagreement(shown: Mapping[str, bool], wanted: Mapping[str, bool]) -> str:
    """How a component's gates differ from the wanted ones, or nothing."""
    for name, value in wanted.items():
        if name not in shown:
            return f"does not know {name}"
        if shown[name] != value:
            return f"runs with {name} {'on' if shown[name] else 'off'}"
    return ""


def read_all(
    probes: Sequence[Probe], timeout: float, give_up: Callable[[], object] = bool
) -> list[dict[str, Any]]:
    """Each probe with its `gates`, or with the `error` that remained at the end.

    A probe's `url` is on this node, or it is a path that the API server relays.
    """
    api = Api() if any(not probe["url"].startswith("http:") for probe in probes) else None

    def read(probe: Probe) -> dict[str, Any]:
        url = probe["url"]
        try:
            gates = parse_gates(
                api.text(url)
                if api and url.startswith("/")
                else fetch(url, api.local if api else None)
            )
        except ApiError as error:
            return {**probe, "error": str(error)}
        return (
            {**probe, "gates": gates} if gates else {**probe, "error": "its metrics list no gates"}
        )

    deadline, done, pending = time.monotonic() + timeout, [], list(probes)
    with ThreadPoolExecutor(16) as pool:
        while True:
            readings = list(pool.map(read, pending))
            done += [reading for reading in readings if "gates" in reading]
            failed = [reading for reading in readings if "gates" not in reading]
            if not failed or time.monotonic() > deadline or give_up():
                return done + failed
            pending = [probe for probe, reading in zip(pending, readings) if "gates" not in reading]
            time.sleep(0.4)


def report(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    since = time.time() - 600
    outcome.data["readings"] = readings = read_all(wanted["probes"], wanted["timeout"])
    if any("error" in reading for reading in readings):
        outcome.data["logs"] = diagnosis.explain(since)
