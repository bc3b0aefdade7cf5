"""What this node's own kubeadm makes of a configuration. Nothing outside a scratch folder is touched.

The last answer is kept under the controller's `key` for all that went into it, so a converged
run starts no kubeadm.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..commands import Done, kubeadm_errors
from ..files import Tree, digest
from ..findings import Refusal
from ..kube import configmaps
from ..machine import Machine
from ..messages import Message, Question, decode, encode
from . import external_ca, installed
from .membership import CACHE_FOLDER

_CACHE = f"{CACHE_FOLDER}/survey.json"
# Stands for the folder of patches in a configuration.
PATCHES = "/LOCKSTEP-PATCHES"
_PHASES = {
    "kube-apiserver": ("control-plane", "all"),
    "etcd": ("etcd", "local"),
    "kubelet": ("kubelet-start",),
}


def patches(tree: Tree, folder: str) -> dict[str, str]:
    texts = {name: tree.read(f"{folder}/{name}") for name in tree.names(folder)}
    return {name: text for name, text in texts.items() if text is not None}


@dataclass(frozen=True)
class Survey(Message):
    """Files by component, and the ConfigMaps by name."""

    key: str
    # From the inventory.
    wanted: Mapping[str, str] = field(default_factory=dict)
    # From the ConfigMaps, if any file differs from the wanted one.
    base: Mapping[str, str] = field(default_factory=dict)
    shared: Mapping[str, str] = field(default_factory=dict)
    error: str = ""


def cached(tree: Tree) -> Survey | None:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        if isinstance(found := decode(tree.read(_CACHE) or ""), Survey):
            return found
    return None


class _Kubeadm:
    def __init__(
        self, machine: Machine, folder: str, config: str, patch_files: Mapping[str, str]
    ) -> None:
        self._machine = machine
        self._out = f"{folder}/out"
        tree = machine.tree
        tree.make_folder(self._out)
        tree.make_folder(f"{folder}/patches")
        for name, text in patch_files.items():
            tree.write(f"{folder}/patches/{name}", text, 0o600)
        tree.write(
            f"{folder}/kubeadm.yaml",
            config.replace(PATCHES, tree.real(f"{folder}/patches"), 1),
            0o600,
        )
        self.config = tree.real(f"{folder}/kubeadm.yaml")

    def attempt(self, *words: str) -> Done:
        env = {"KUBEADM_INIT_DRYRUN_DIR": self._machine.tree.real(self._out)}
        return self._machine.attempt("kubeadm", *words, env=env, timeout=120)

    def run(self, *words: str) -> str:
        if (done := self.attempt(*words)).code:
            raise Refusal("\n".join(kubeadm_errors(done.text)[-5:]))
        return done.out

    def files(self, components: Sequence[str]) -> dict[str, str]:
        for component in filter(_PHASES.__contains__, components):
            self.run("init", "phase", *_PHASES[component], "--config", self.config, "--dry-run")
        tree = self._machine.tree
        # Older versions make folders of their own inside.
        made = {os.path.basename(path): path for path in tree.files_below(self._out)}
        paths = {name: made.get(os.path.basename(installed.PATHS[name])) for name in components}
        return {name: tree.read(path) or "" for name, path in paths.items() if path}

    def cluster(self) -> str:
        documents = self.run("config", "migrate", "--old-config", self.config).split("\n---\n")
        found = next(text for text in documents if "\nkind: ClusterConfiguration\n" in text)
        return found.rstrip("\n") + "\n"

    def proxy(self) -> str:
        phase = ("init", "phase", "addon", "kube-proxy", "--config", self.config)
        printed = self.attempt(*phase, "--print-manifest")
        # Older versions refuse that flag beside --config; newer ones want a cluster for --dry-run.
        out = self.run(*phase, "--dry-run") if printed.code else printed.out
        if not (match := re.search(r"(?m)^([ \t]+)config\.conf: \|-?\n((?:\1  .*\n)+)", out)):
            raise Refusal("kubeadm printed no configuration for kube-proxy.")
        return "\n".join(line[len(match[1]) + 2 :] for line in match[2].splitlines())


def generate(
    machine: Machine, config: str, patch_files: Mapping[str, str], components: Sequence[str]
) -> dict[str, str]:
    """The files of these components, by component."""
    with machine.tree.temporary_folder() as folder:
        return _Kubeadm(machine, folder, config, patch_files).files(components)


def generate_shared(machine: Machine, config: str, proxy: bool) -> dict[str, str]:
    """The ConfigMaps' texts."""
    with machine.tree.temporary_folder() as folder:
        kubeadm = _Kubeadm(machine, folder, config, {})
        return {
            configmaps.CLUSTER: kubeadm.cluster(),
            configmaps.KUBELET: kubeadm.files(["kubelet"])["kubelet"],
            **({configmaps.PROXY: kubeadm.proxy()} if proxy else {}),
        }


@dataclass(frozen=True)
class GenerateFiles(Question[Survey]):
    """`wanted`, `base` and `shared` are kubeadm files in JSON. The last two may be empty."""

    components: Sequence[str]
    wanted: str
    base: str
    shared: str
    proxy: bool
    patch_folder: str
    patch: Mapping[str, str | None]
    key: str = ""
    # Whether the answer may stay on the host.
    keep: bool = False

    def _files(
        self, machine: Machine, config: str, patch_files: Mapping[str, str]
    ) -> dict[str, str]:
        files = partial(generate, machine, patch_files=patch_files, components=self.components)
        return external_ca.generated(machine.tree, config, files, manifests=True)

    def _configmaps(self, machine: Machine) -> dict[str, str]:
        texts = partial(generate_shared, machine, proxy=self.proxy)
        return external_ca.generated(machine.tree, self.shared, texts, manifests=False)

    def serve(self, machine: Machine) -> Survey:
        tree = machine.tree
        live = installed.files(tree)
        there = patches(tree, self.patch_folder)
        ours = {name: text for name, text in {**there, **self.patch}.items() if text is not None}
        try:
            wanted = self._files(machine, self.wanted, ours)
            shared = self._configmaps(machine) if self.shared else {}
        except Refusal as refusal:
            return Survey(self.key, error=refusal.cause)
        base = {}
        if self.base and any(live.get(name) != text for name, text in wanted.items()):
            # Without a base, all that Lockstep did not write itself counts as an edit by hand.
            with contextlib.suppress(Refusal):
                base = self._files(machine, self.base, there)
        found = Survey(self.key, wanted, base, shared)
        if self.keep:
            with contextlib.suppress(OSError):  # It is only a cache, and the disk may be full.
                tree.write(_CACHE, encode(found), 0o600)
        return found


def patches_digest(tree: Tree, folder: str) -> str | None:
    return digest(json.dumps(patches(tree, folder)))
