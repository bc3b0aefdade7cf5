"""What containerd has on a node."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import TypedDict

from ..files import MARK, Tree
from ..findings import Refusal
from ..machine import Machine
from ..messages import Question
from ..packages.ensure import version_of
from . import containers, services
from .membership import KUBELET_CONF
from .observed import CONTAINERD

CONFIG = "/etc/containerd/config.toml"
SOCKET = "/run/containerd/containerd.sock"
HOSTS_FOLDER = "/etc/containerd/certs.d"
PROXY_DROP_IN = "/etc/systemd/system/containerd.service.d/lockstep-proxy.conf"
PROXY_VALUES = "/etc/containerd/lockstep-proxy.env"
# Beside a registry's hosts.toml. containerd would take up any *.crt there by itself.
REGISTRY_CA = "lockstep-ca.pem"
_CANDIDATE = ".candidate"
# Changes to these take a restart. A registry's hosts.toml is read at each pull.
READ_AT_START = (CONFIG, PROXY_DROP_IN, PROXY_VALUES)


class ContainerdFacts(TypedDict, total=False):
    """A mapping, since it is also the result of the module containerd_info."""

    version: str | None
    pause: str | None
    files: dict[str, str | None]
    # What `containerd config dump` prints.
    effective: str
    # Only root can read its file.
    private: bool
    # The host is a node of some cluster.
    joined: bool
    command: services.CommandLine
    # The values that running pods have of its settings. On a node, only if its files may have others.
    in_use: dict[str, list[str]]


def release(version: str | None) -> tuple[int, ...]:
    """Empty where there is no containerd."""
    return tuple(map(int, re.findall(r"\d+", version or "")[:3]))


def pause_image(machine: Machine, version: str, repository: str) -> str | None:
    listing = machine.attempt(
        "kubeadm",
        "config",
        "images",
        "list",
        "--kubernetes-version",
        version,
        "--image-repository",
        repository,
    )
    return next((image for image in listing.out.split() if "/pause:" in image), None)


def hosts_folders(tree: Tree) -> list[str]:
    """Those that its configuration names."""
    return re.findall(r"""(?m)^\s*config_path\s*=\s*["'](/[^"':]+)""", tree.read(CONFIG) or "")


def files_of(tree: Tree) -> dict[str, str | None]:
    files = {path: tree.read(path) for path in READ_AT_START}
    for folder in {HOSTS_FOLDER, *hosts_folders(tree)}:
        for path in (f"{folder}/{name}/hosts.toml" for name in tree.names(folder)):
            if (text := tree.read(path)) is not None:
                # Only the ownership of a user's own file matters, and it may hold a password.
                files[path] = text if MARK in text else "# another owner's\n"
        for path in (f"{folder}/{name}/{REGISTRY_CA}" for name in tree.names(folder)):
            if (text := tree.read(path)) is not None:
                files[path] = text
    return files


def is_private(tree: Tree) -> bool:
    return not tree.mode(CONFIG) & 0o077


def _may_be_edited(machine: Machine, dump: str) -> bool:
    """Whether containerd may not run with its file, or with the files that this imports."""
    tree = machine.tree
    running = machine.processes(CONTAINERD)
    if not running:
        return True
    lists = re.findall(r"(?m)^\s*imports\s*=\s*\[([^\]]*)", f"{tree.read(CONFIG)}\n{dump}")
    imports = re.findall(r"""["']([^"']+)["']""", " ".join(lists))
    patterns = [os.path.join(os.path.dirname(CONFIG), name) for name in (CONFIG, *imports)]
    # A file that was deleted shows only in its folder.
    patterns += [os.path.dirname(pattern) for pattern in patterns]
    times = (tree.status(path).st_ctime for pattern in patterns for path in tree.glob(pattern))
    return any(running[0].is_older_than(at, machine.now()) for at in times)


def state_of(machine: Machine, dump: str) -> ContainerdFacts:
    """What a new start of containerd could take from the pods that run."""
    if not machine.tree.live:
        return {}
    joined = machine.tree.exists(KUBELET_CONF)
    in_use = (
        containers.containerd_settings(machine)
        if not joined or _may_be_edited(machine, dump)
        else {}
    )
    folders = re.findall(r"""(?m)^(?:root|state) = ["'](.+)["']""", dump)
    paths = [CONFIG, *folders, *in_use.get("root", ())]
    return {
        "joined": joined,
        "command": services.command_line(machine, CONTAINERD, paths),
        "in_use": in_use,
    }


def observe(machine: Machine, version: str, image_repository: str) -> ContainerdFacts:
    tree = machine.tree
    ask_kubeadm = tree.live and version_of(machine, "kubeadm") == version
    return {
        "version": version_of(machine, "containerd") if tree.live else None,
        "pause": pause_image(machine, version, image_repository) if ask_kubeadm else None,
        "files": files_of(tree),
        "private": is_private(tree),
    }


def effective(machine: Machine, text: str | None, version: str | None) -> str:
    """The configuration that containerd itself makes of `text`, or of its file, imports included."""
    # In these releases, dump drops what a file of format 2 says about CRI. migrate only prints too.
    verb = "migrate" if (2, 0, 0) <= release(version) < (2, 0, 6) else "dump"
    if text is None:
        done = machine.attempt("containerd", "config", verb)
    else:
        tree = machine.tree
        # Beside the real file, where relative imports resolve.
        folder = os.path.dirname(CONFIG)
        # One that a power cut has left may hold a login.
        for path in tree.glob(f"{folder}/.lockstep-*{_CANDIDATE}"):
            tree.remove(path)
        with tree.temporary_file(folder, text, _CANDIDATE) as candidate:
            done = machine.attempt("containerd", "--config", tree.real(candidate), "config", verb)
    if done.code:
        raise Refusal(f"containerd refuses its configuration: {done.text}", f"correct {CONFIG}")
    return done.out


@dataclass(frozen=True)
class ReadContainerd(Question[ContainerdFacts]):
    """Read containerd's version and files. The answer can hold registry passwords."""

    root: str
    version: str
    image_repository: str
    # A configuration for containerd to judge, in place of its file.
    candidate: str | None = None

    def serve(self, machine: Machine) -> ContainerdFacts:
        machine = machine.under(self.root)
        facts = observe(machine, self.version, self.image_repository)
        if facts["version"]:
            facts["effective"] = effective(machine, self.candidate, facts["version"])
            facts.update(state_of(machine, facts["effective"]))
        return facts
