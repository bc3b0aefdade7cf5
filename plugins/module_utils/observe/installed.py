"""The files that a node's components run from, and whatever else sets the kubelet's gates."""

from __future__ import annotations

import re
from typing import Any

from ..files import Tree
from .membership import STATIC_PODS, manifest

KUBELET_CONFIG, KUBELET_FLAGS = "/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env"
PATHS = {**{name: manifest(name) for name in STATIC_PODS}, "kubelet": KUBELET_CONFIG}
# An earlier folder's unit or drop-in hides a later one's of the same name.
_UNIT_FOLDERS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")


def files(tree: Tree) -> dict[str, str]:
    """By component."""
    texts = {name: tree.read(path) for name, path in PATHS.items()}
    return {name: text for name, text in texts.items() if text is not None}


def _unit_files(tree: Tree) -> list[str]:
    found: dict[str, str] = {}
    for folder in (f"{prefix}/systemd/system" for prefix in _UNIT_FOLDERS):
        drop_ins = [n for n in tree.names(f"{folder}/kubelet.service.d") if n.endswith(".conf")]
        for name in ("kubelet.service", *(f"kubelet.service.d/{n}" for n in drop_ins)):
            if tree.exists(f"{folder}/{name}"):
                found.setdefault(name, f"{folder}/{name}")
    return list(found.values())


def _below(tree: Tree, folder: str, depth: int = 8) -> list[str]:
    paths = [f"{folder}/{name}" for name in tree.names(folder) if depth]
    return [
        p
        for path in paths
        for p in ([path] if tree.is_file(path) else _below(tree, path, depth - 1))
    ]


def kubelet_sources(tree: Tree) -> dict[str, Any]:
    """What beats the kubelet's file: its `flags`, by file and line, and its `drop_ins`, whole."""

    def lines(paths: list[str]) -> list[tuple[str, int, str]]:
        return [
            (path, number, line)
            for path in paths
            for number, line in enumerate((tree.read(path) or "").splitlines(), 1)
            if not line.lstrip().startswith(("#", ";"))
        ]

    found = lines(_unit_files(tree))
    named = re.findall(
        r"(?m)^\s*EnvironmentFile\s*=\s*-?(/\S+)", "\n".join(row[2] for row in found)
    )
    found += lines(list(dict.fromkeys(named)))
    folders = re.findall(
        r"""--config-dir[= ]+["']?(/[^\s"']+)""", "\n".join(row[2] for row in found)
    )
    return {
        "flags": [row for row in found if re.search(r"--feature[-_]gates", row[2])],
        "drop_ins": {
            path: tree.read(path)
            for folder in folders
            for path in _below(tree, folder.rstrip("/"))
            if path.endswith(".conf")
        },
    }
