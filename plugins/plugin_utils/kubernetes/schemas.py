"""Fields, flags, values and APIs by Kubernetes minor.

tools/schemas.py reads them from binaries. Later minors are changes to the last of those, taken from
upstream's published references.
"""

import json
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from .version import V1BETA3, V1BETA4, Minor, dotted

DATA = Path(__file__).parent / "data" / "schemas"
# Of the files that flags name. It is apart, since most runs do not need it.
FILES = DATA.parent / "files"
_PUBLISHED = DATA.parent / "published"
# The first kubeadm that reads each, and the first that no longer does.
KUBEADM_APIS: Mapping[str, tuple[Minor, Minor | None]] = {
    "kubeadm.k8s.io/v1alpha1": ((1, 4), (1, 12)),
    "kubeadm.k8s.io/v1alpha2": ((1, 11), (1, 13)),
    "kubeadm.k8s.io/v1alpha3": ((1, 12), (1, 15)),
    "kubeadm.k8s.io/v1beta1": ((1, 13), (1, 22)),
    "kubeadm.k8s.io/v1beta2": ((1, 15), (1, 27)),
    V1BETA3: ((1, 22), (1, 37)),
    V1BETA4: ((1, 31), None),
}
# The API groups that are not named FOLDER.k8s.io after their folder in the source.
_GROUPS = {
    **{name: name for name in ("apps", "autoscaling", "batch", "extensions", "policy")},
    "core": "",
    "apiserverinternal": "internal.apiserver.k8s.io",
    "flowcontrol": "flowcontrol.apiserver.k8s.io",
    "rbac": "rbac.authorization.k8s.io",
}
# Those of the two other servers inside kube-apiserver.
_AGGREGATED = {"apiextensions": ["v1", "v1beta1"], "apiregistration": ["v1", "v1beta1"]}


def _listed(folder: Path) -> tuple[Minor, ...]:
    return tuple(sorted((1, int(name.split(".")[1])) for name in os.listdir(folder)))


@cache
def measured() -> tuple[Minor, ...]:
    """The minors whose data comes from binaries."""
    return _listed(DATA)


@cache
def minors() -> tuple[Minor, ...]:
    return (*measured(), *_listed(_PUBLISHED))


@cache
def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _with(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _with(old.get(key), value) for key, value in new.items()}
    return sorted({*old, *new}) if isinstance(old, list) else new


def _without(old: Any, gone: Any) -> Any:
    if isinstance(gone, dict):
        return old | {key: _without(old[key], value) for key, value in gone.items()}
    if isinstance(old, dict):
        return {key: value for key, value in old.items() if key not in gone}
    return [entry for entry in old if entry not in gone]


@cache
def _load(minor: Minor) -> Any:
    if minor in measured():
        return _read(DATA / f"{dotted(minor)}.json")
    changes = _read(_PUBLISHED / f"{dotted(minor)}.json")
    return _without(_with(_load((minor[0], minor[1] - 1)), changes["added"]), changes["removed"])


def basis(minor: Minor) -> str:
    """The minor as a message names it: marked where no binary confirmed the data."""
    return dotted(minor) if minor in measured() else f"{dotted(minor)} (by its published reference)"


def fields(minor: Minor, api: str, kind: str) -> Any:
    """A type is a word, [element], {"*": value} or {field: type}. None if the minor lacks the document."""
    return _load(minor)["fields"].get(f"{api} {kind}")


def nearest_measured(minor: Minor) -> Minor:
    return min(max(minor, measured()[0]), measured()[-1])


def file_fields(minor: Minor) -> Mapping[str, Any]:
    """The type of each document that a flag can name, by "API KIND", in the nearest measured minor."""
    found: Mapping[str, Any] = _read(FILES / f"{dotted(nearest_measured(minor))}.json")["fields"]
    return found


def scheduler_plugins(minor: Minor) -> Mapping[str, list[str]]:
    """Each plugin's extension points, in the nearest measured minor."""
    data = _read(FILES / f"{dotted(nearest_measured(minor))}.json")
    found: Mapping[str, list[str]] = data["scheduler_plugins"]
    return found


def flags(minor: Minor, component: str) -> Mapping[str, str | None]:
    """Each flag with its default, where that is known. Empty for etcd, which is not Kubernetes' own."""
    found: Mapping[str, str | None] = _load(minor)["flags"].get(component, {})
    return found


def flag_types(minor: Minor, component: str) -> Mapping[str, str]:
    """The type of each flag that is not plain text."""
    found: Mapping[str, str] = _load(minor)["types"][component]
    return found


def choices(minor: Minor, component: str, flag: str) -> list[str]:
    found: list[str] = _load(minor)["choices"][component].get(flag, [])
    return found


def phases(minor: Minor, command: str) -> list[str]:
    found: list[str] = _load(minor)["phases"][command]
    return found


def retired_flags(component: str) -> list[str]:
    """Flags that were gone before the data begins."""
    found: list[str] = _read(DATA.parent / "retired-flags.json")[component]
    return found


def etcd_flags() -> Mapping[str, Mapping[str, str]]:
    """The type of each flag, by series of etcd, such as 3.5."""
    found: Mapping[str, Mapping[str, str]] = _read(DATA.parent / "etcd.json")["flags"]
    return found


def defaults(minor: Minor, kind: str) -> Any:
    """kubeadm's defaults in the nearest minor that was measured."""
    return _load(min(max(minor, minors()[0]), minors()[-1]))["defaults"][kind]


def api_groups(minor: Minor) -> Mapping[str, list[str]]:
    """The versions of each group that the API server has registered, whether it serves them or not."""
    folders = {**_load(minor)["apis"], **_AGGREGATED}
    return {
        _GROUPS.get(folder, f"{folder}.k8s.io"): versions
        for folder, versions in folders.items()
        if folder != "abac"
    }
