"""Whether restarted components are back: a new process, ready, with the right gates, that stays.

A watch has a `component`, the `flags` that its process must have, the URLs of its `health` and
its `metrics`, and the `gates` that those must show. A `bystander` is a component that the step may
or may not restart: any process of it will do.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..findings import Refusal
from ..kube.admin import Api, ApiError, fault_of, fetch, trusting_anyone
from ..observe import diagnosis, metrics, processes

Watch = Mapping[str, Any]


def _process(watch: Watch, old: Collection[str]) -> str | None:
    """The old process goes on answering for a while, and may even start again with its old flags."""
    for process in processes.find(watch["component"]):
        if process.identity not in old and watch["flags"] in (None, process.argv[1:]):
            return process.identity
    return None


def _fault(watch: Watch, api: Api | None) -> str:
    # With no credentials, as the kubelet probes it.
    if watch["health"] and (fault := fault_of(watch["health"], trusting_anyone())):
        return f"is not ready: {fault}"
    try:
        shown = (
            metrics.parse_gates(fetch(watch["metrics"], api.local if api else None))
            if watch["gates"]
            else {}
        )
    except ApiError as error:
        return f"does not show its gates: {error.cause}"
    return metrics.disagreement(shown, watch["gates"])


def until_settled(
    watches: Sequence[Watch], old: Collection[str], since: float, timeout: float, settle: float
) -> None:
    """Return once all have been well for `settle` seconds on end. Refuse with the reason if not."""
    names = [watch["component"] for watch in watches]
    api = Api() if any(w["gates"] and w["metrics"].startswith("https:") for w in watches) else None
    deadline, well_since = time.monotonic() + timeout, None
    well: dict[str, str | None] = {}
    while True:
        running = {watch["component"]: _process(watch, old) for watch in watches}
        ended = [name for name, identity in well.items() if running[name] != identity]
        if any(watch["bystander"] for watch in watches if watch["component"] in ended):
            # Others exit when the API server does, so all begin again.
            well, well_since = {}, None
        elif ended:
            cause = f"{ended[0]} was ready, and then exited."
            break
        faults = [
            f"{name} {fault}"
            for name, watch in zip(names, watches)
            if (fault := _fault(watch, api) if running[name] else "has no new process")
        ]
        now = time.monotonic()
        if not faults:
            well, well_since = running, well_since or now
            if now - well_since >= settle:
                return
        elif looping := diagnosis.crash_looping(since, names, exits=2):
            cause = f"{looping} keeps exiting."
            break
        elif now > deadline:
            cause = f"After {timeout:.0f} s, {'; '.join(faults)}."
            break
        else:
            well_since = None
        time.sleep(0.5)
    raise Refusal(f"{cause}\n{diagnosis.explain(since, names)}".strip())
