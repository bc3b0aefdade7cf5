"""The few series that Lockstep takes from a component's /metrics."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MUTATING = "mutating"
VALIDATING = "validating"
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_GATE = re.compile(r'(?m)^kubernetes_feature_enabled\{name="([^"]+)"[^}]*\} ([01])')


# A thousand kubelets give the same lines, and then share one mapping.
@lru_cache(64)
def _gates(lines: str) -> dict[str, bool]:
    return {name: value == "1" for name, value in _GATE.findall(lines)}


def _family(metrics: bytes, name: str) -> str:
    """From the first to the last line of one name, found without splitting megabytes."""
    key = f"\n{name}".encode()
    start = 0 if metrics.startswith(key[1:]) else metrics.find(key)
    if start < 0:
        return ""
    end = metrics.find(b"\n", metrics.rfind(key) + 1)
    return metrics[start : end if end >= 0 else None].decode("utf-8", "replace")


def series(metrics: bytes, name: str) -> Iterator[tuple[dict[str, str], float]]:
    pattern = rf"(?m)^{name}(?:\{{(.*)\}})? (\d+(?:\.\d+)?(?:e[-+]?\d\d?)?)(?: \d+)?$"
    for labels, value in re.findall(pattern, _family(metrics, name)):
        yield dict(_LABEL.findall(labels)), float(value)


def gauge(metrics: bytes, name: str) -> int:
    """Return 0 if there is none."""
    return int(next((value for _labels, value in series(metrics, name)), 0))


def gates(metrics: bytes) -> dict[str, bool]:
    return _gates(_family(metrics, "kubernetes_feature_enabled"))


def version(metrics: bytes) -> str:
    built = (
        labels.get("git_version", "") for labels, _ in series(metrics, "kubernetes_build_info")
    )
    return next(built, "")


def _by_webhook(metrics: bytes, name: str, **only: str) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for labels, value in series(metrics, f"apiserver_admission_{name}"):
        if only.items() <= labels.items():
            kind = MUTATING if labels.get("type") in ("admit", MUTATING) else VALIDATING
            counts[f"{kind}/{labels.get('name')}"] += int(value)
    return dict(counts)


def admission(metrics: bytes) -> dict[str, Any]:
    """Counts since the API server started, by KIND/NAME of the webhook, and the plugins that ran."""
    ran = series(metrics, "apiserver_admission_controller_admission_duration_seconds_count")
    return {
        "started": next((at for _, at in series(metrics, "process_start_time_seconds")), None),
        "plugins": sorted({labels.get("name", "") for labels, _ in ran}),
        "creations": _by_webhook(
            metrics, "webhook_admission_duration_seconds_count", operation="CREATE"
        ),
        "exclusions": _by_webhook(
            metrics, "match_condition_exclusions_total", kind="webhook", operation="CREATE"
        ),
        "failed_open": _by_webhook(metrics, "webhook_fail_open_count"),
        "failed_closed": _by_webhook(
            metrics, "webhook_rejection_count", error_type="calling_webhook_error"
        ),
    }
