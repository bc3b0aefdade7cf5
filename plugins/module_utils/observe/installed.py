"""The files that a node's components run from, and whatever else sets the kubelet's gates."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..commands import parse_flags
from ..files import Tree
from ..messages import Message
from .membership import FOLDER, KUBELET_CONF, MANIFESTS, SERVER, STATIC_PODS, manifest

KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
KUBELET_FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
KUBELET_ROOT = "/var/lib/kubelet"
PATHS = {**{name: manifest(name) for name in STATIC_PODS}, "kubelet": KUBELET_CONFIG}
# Each with the component that reads it, if one does.
KUBECONFIGS = {
    KUBELET_CONF: "kubelet",
    **{f"{FOLDER}/{name}.conf": f"kube-{name}" for name in ("controller-manager", "scheduler")},
    **{f"{FOLDER}/{name}.conf": "" for name in ("admin", "super-admin")},
}
# An earlier folder's unit or drop-in hides a later one's of the same name.
_UNIT_FOLDERS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_ADMINISTRATORS_DROP_INS = "/etc/systemd/system/kubelet.service.d"


def files(tree: Tree) -> dict[str, str]:
    """By component."""
    texts = {name: tree.read(path) for name, path in PATHS.items()}
    return {name: text for name, text in texts.items() if text is not None}


def kubelet_root(arguments: Sequence[str]) -> str:
    return parse_flags(arguments).get("root-dir", [KUBELET_ROOT])[-1]


def servers(tree: Tree) -> dict[str, str]:
    found = {path: SERVER.search(tree.read(path) or "") for path in KUBECONFIGS}
    return {path: match[2] for path, match in found.items() if match}


def unit_files(tree: Tree, program: str = "kubelet") -> list[str]:
    """A service's unit and its drop-ins, in the order in which systemd reads them."""
    unit = f"{program}.service"
    paths: dict[str, str] = {}
    for folder in (f"{prefix}/systemd/system" for prefix in _UNIT_FOLDERS):
        drop_ins = [name for name in tree.names(f"{folder}/{unit}.d") if name.endswith(".conf")]
        for name in (unit, *(f"{unit}.d/{drop_in}" for drop_in in drop_ins)):
            if tree.exists(f"{folder}/{name}"):
                paths.setdefault(name, f"{folder}/{name}")
    return [paths[name] for name in sorted(paths)]


@dataclass(frozen=True)
class Line(Message):
    path: str
    number: int
    text: str


@dataclass(frozen=True)
class KubeletSources(Message):
    """What beats the kubelet's file."""

    # Every unit, environment file and folder of drop-ins, also those that are named and missing.
    paths: Sequence[str] = ()
    gate_lines: Sequence[Line] = ()
    drop_ins: Mapping[str, str] = field(default_factory=dict)


def _lines(tree: Tree, paths: Sequence[str]) -> list[Line]:
    return [
        Line(path, number, text)
        for path in paths
        for number, text in enumerate((tree.read(path) or "").splitlines(), 1)
        if not text.lstrip().startswith(("#", ";"))
    ]


def kubelet_sources(tree: Tree, coming_folder: str | None = None) -> KubeletSources:
    """`coming_folder` is the inventory's --config-dir, which the kubelet may not have yet."""

    def matches(pattern: str) -> list[str]:
        return list(dict.fromkeys(m for line in lines for m in re.findall(pattern, line.text)))

    units = unit_files(tree)
    lines = _lines(tree, units)
    environments = matches(r"^\s*EnvironmentFile\s*=\s*-?(/\S+)")
    lines += _lines(tree, environments)
    folders = [folder.rstrip("/") for folder in matches(r"""--config-dir[= ]+["']?(/[^\s"']+)""")]
    folders += [coming_folder.rstrip("/")] if coming_folder else []
    drop_ins = [
        path for folder in folders for path in tree.files_below(folder) if path.endswith(".conf")
    ]
    return KubeletSources(
        [*units, _ADMINISTRATORS_DROP_INS, *environments, *folders, *drop_ins],
        [line for line in lines if re.search(r"--feature[-_]gates", line.text)],
        {path: tree.read(path) or "" for path in drop_ins},
    )


def second_manifests(tree: Tree) -> dict[str, str]:
    """By component. The kubelet runs every file in the folder, and may prefer a backup."""
    found = {}
    for path in (f"{MANIFESTS}/{name}" for name in tree.names(MANIFESTS) if name[0] != "."):
        named = re.search(r"(?m)^  name: (\S+)", tree.start(path, 1 << 16))
        if named and named[1] in STATIC_PODS and path not in PATHS.values():
            found[named[1]] = path
    return found
