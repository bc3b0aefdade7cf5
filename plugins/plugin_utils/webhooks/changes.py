"""The difference between an object that was sent and the one that would be stored."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..model.config import same

_BOOKKEEPING = re.compile(
    r"status|metadata\.(uid|creationTimestamp|managedFields|generation|resourceVersion|name|namespace)"
)
_TOKEN_VOLUME = re.compile(r"kube-api-access-[a-z0-9]{5}")
# What Kubernetes itself fills in. The value counts too, so that a webhook's own is never hidden.
_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "apiVersion": ("v1",),
    "defaultMode": (0o644,),
    "dnsPolicy": ("ClusterFirst",),
    "enableServiceLinks": (True,),
    "failureThreshold": (3,),
    "imagePullPolicy": ("IfNotPresent", "Always"),
    "periodSeconds": (10,),
    "preemptionPolicy": ("PreemptLowerPriority",),
    "priority": (0,),
    "progressDeadlineSeconds": (600,),
    "protocol": ("TCP",),
    "replicas": (1,),
    "restartPolicy": ("Always",),
    "revisionHistoryLimit": (10,),
    "schedulerName": ("default-scheduler",),
    "scheme": ("HTTP",),
    "serviceAccount": ("default",),
    "serviceAccountName": ("default",),
    "strategy": ({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},),
    "successThreshold": (1,),
    "terminationGracePeriodSeconds": (30,),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "timeoutSeconds": (1,),
    "tolerations": tuple(
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ),
    "resizePolicy": tuple({"resourceName": n, "restartPolicy": "NotRequired"} for n in ("cpu", "memory")),
}  # fmt: skip


class Change(NamedTuple):
    path: str
    before: Any
    after: Any
    # Whether Kubernetes does this with no webhook at all.
    default: bool = False


def _is_default(key: str, value: Any) -> bool:
    if isinstance(value, dict) and _TOKEN_VOLUME.fullmatch(str(value.get("name"))):
        return True
    return any(same(value, default) for default in _DEFAULTS.get(key, ()))


def _without_defaults(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_defaults(item) for item in value if not _is_default("", item)]
    if not isinstance(value, dict):
        return value
    kept = {k: _without_defaults(v) for k, v in value.items() if not _is_default(k, v)}
    return {key: child for key, child in kept.items() if child not in ({}, [])}


def _named(items: list[Any]) -> dict[str, Any] | None:
    names = [item.get("name") if isinstance(item, dict) else None for item in items]
    usable = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return dict(zip(map(str, names), items, strict=True)) if usable else None


def _in_list(sent: list[Any], got: list[Any], path: str, key: str) -> Iterator[Change]:
    old = _named(sent)
    new = _named(got)
    if old is not None and new is not None:
        if (before := [n for n in old if n in new]) != (after := [n for n in new if n in old]):
            yield Change(f"{path} (order)", before, after)
        for name in old | new:
            yield from between(old.get(name), new.get(name), f"{path}[{name}]", key)
    else:
        for index in range(max(len(sent), len(got))):
            one, other = (side[index] if index < len(side) else None for side in (sent, got))
            yield from between(one, other, f"{path}[{index}]", key)


def between(sent: Any, got: Any, path: str = "", key: str = "") -> Iterator[Change]:
    """A list's items go by their names where they have them. Nothing and empty are the same."""
    if _BOOKKEEPING.fullmatch(path) or (sent in (None, {}, []) and got in (None, {}, [])):
        return
    if isinstance(got, list) and isinstance(sent, list | None):
        yield from _in_list(sent or [], got, path, key)
    elif isinstance(got, dict) and isinstance(sent, dict):
        for name in sent | got:
            yield from between(sent.get(name), got.get(name), f"{path}.{name}".lstrip("."), name)
    elif sent is None:
        default = _is_default(key, got)
        yield Change(path, None, got if default else _without_defaults(got) or got, default)
    elif not same(sent, got):
        # The API server leaves out a field that has the zero of its type.
        yield Change(path, sent, got, got is None and not sent)
