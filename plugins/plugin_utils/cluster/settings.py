"""Manifests, configuration files and ConfigMaps as flat settings, so that order and layout do not count.

A setting's path is the one that it has in a `Config`: (args, component, flag), (gates, component,
gate), or a document's section and then its fields.
"""

import json
import pickle
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import yaml

from ...module_utils.commands import parse_flags
from ...module_utils.files import hide_secrets
from ..model.config import ARGS, ARGS_FIELDS, CLUSTER, GATES, dig, leaves, same
from ..model.flags import GO_BOOLEANS, ISSUER
from ..model.located import Path
from ..model.secrets import ENVIRONMENT, HIDDEN, conceal

Settings = dict[Path, Any]
POD = "pod"
UNREADABLE = ("the file", "as a whole")
ENVIRONMENTS = ("env", ENVIRONMENT)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@lru_cache(maxsize=256)
def _parsed(text: str) -> bytes:
    """A plan reads each manifest dozens of times. From a pickle, each reader gets a copy of its own."""
    try:
        found = yaml.load(text, _LOADER)
        return pickle.dumps(found if isinstance(found, dict) else None)
    except (yaml.YAMLError, ValueError, RecursionError):
        return pickle.dumps(None)


def load(text: str) -> dict[str, Any] | None:
    """Return the mapping in a text of YAML, or None if it has none."""
    found: dict[str, Any] | None = pickle.loads(_parsed(text))
    return found


def flat(section: str, document: Mapping[str, Any]) -> Settings:
    return {
        (section, *path): v for path, v in leaves(dict(document)) if path and v not in (None, {})
    }


def gates_in(value: str) -> dict[str, bool | str]:
    """Of a --feature-gates flag. What is no boolean stays text."""
    pairs = (entry.partition("=") for entry in value.split(",") if entry.strip())
    return {
        name.strip().removeprefix("kube:"): GO_BOOLEANS.get(word.strip(), word)
        for name, _equals, word in pairs
    }


def of_flags(component: str, words: Iterable[str]) -> Settings:
    found: Settings = {}
    for name, values in parse_flags(list(words)).items():
        if name == "feature-gates" and component != "etcd":
            found |= {(GATES, component, g): on for g, on in gates_in(",".join(values)).items()}
        else:
            found[ARGS, component, name] = values if name == ISSUER else sorted(values)
    return found


def container(pod: Mapping[str, Any] | None) -> dict[str, Any]:
    found = dig(pod, "spec", "containers")
    return found[0] if isinstance(found, list) and found and isinstance(found[0], dict) else {}


def command(pod: Mapping[str, Any] | None) -> list[str]:
    """The flags, without the program."""
    parts = (container(pod).get(field) for field in ("command", "args"))
    return [str(word) for part in parts if isinstance(part, list) for word in part][1:]


def _by_name(parent: dict[str, Any], field: str) -> None:
    entries = parent.get(field)
    if isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries):
        named = {
            str(entry.get("name")): json.dumps(entry, sort_keys=True, default=str)
            for entry in entries
        }
        parent[field] = named if len(named) == len(entries) else entries


def of_pod(component: str, text: str) -> Settings:
    if not (main := container(pod := load(text))) or not pod:
        return {UNREADABLE: "unreadable"}
    flags = of_flags(component, command(pod))
    rest = {key: value for key, value in main.items() if key not in ("command", "args")}
    spec = {**pod["spec"], "containers": pod["spec"]["containers"][1:] or None}
    for parent, field in ((rest, "env"), (rest, "volumeMounts"), (spec, "volumes")):
        _by_name(parent, field)
    return flags | flat(POD, {**spec, **rest, "metadata": pod.get("metadata")})


def of_document(section: str, text: str) -> Settings:
    """A KubeletConfiguration or a KubeProxyConfiguration."""
    if (document := load(text)) is None:
        return {UNREADABLE: "unreadable"}
    gates = document.pop("featureGates") if isinstance(document.get("featureGates"), dict) else {}
    return flat(section, document) | {(GATES, section, name): on for name, on in gates.items()}


def of_cluster(text: str) -> Settings:
    if (document := load(text)) is None:
        return {UNREADABLE: "unreadable"}
    found: Settings = {}
    for path, component in ARGS_FIELDS.items():
        if path[0] == CLUSTER and (given := dig(document, *path[1:])):
            del dig(document, *path[1:-1])[path[-1]]
            pairs = (
                given.items()
                if isinstance(given, dict)
                else [(dig(e, "name"), dig(e, "value", default="")) for e in given]
            )
            found |= of_flags(component, (f"--{name}={value}" for name, value in pairs))
    gates = document.pop("featureGates", None) or {}
    return found | flat(CLUSTER, document) | {(GATES, "kubeadm", n): on for n, on in gates.items()}


def differing(before: Settings, after: Settings) -> list[Path]:
    return [path for path in after | before if not same(before.get(path), after.get(path))]


def gates(settings: Settings) -> dict[str, bool]:
    return {path[2]: value for path, value in settings.items() if path[0] == GATES}


def name(path: Path) -> str:
    if path[0] in (GATES, ARGS):
        return f"--{path[2]}" if path[0] == ARGS else str(path[2])
    return " ".join(path) if path == UNREADABLE else ".".join(map(str, path[1:]))


def text_of(path: Path, value: Any) -> str | None:
    """A value as it may be shown, but for what came from a vault, which only the inventory knows."""
    if value is None:
        return None
    value = ",".join(value) if path[0] == ARGS else value
    text = value if isinstance(value, str) and value else json.dumps(value, default=str)
    environment = any(key in path or f'"{key}":' in text for key in ENVIRONMENTS)
    # What was typed into a file by hand can be told only by its name.
    suspect = re.search(r"(?i)password|secret|token", name(path)) and path[0] != GATES
    return HIDDEN if environment or suspect else conceal(hide_secrets(text), ())


def shown(path: Path, value: Any) -> str:
    return text_of(path, value) or "unset"


def describe(paths: Iterable[Path], before: Settings, after: Settings) -> list[str]:
    return [f"{name(p)}: {shown(p, before.get(p))} -> {shown(p, after.get(p))}" for p in paths]
