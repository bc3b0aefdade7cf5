"""containerd on a node: what it has now, and putting new files into effect."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping
from typing import Any

from .commands import attempt, enabled, run, which
from .files import MARK, File, Tree, make_folder, write_atomically
from .findings import Refusal
from .outcome import Outcome
from .packages.ensure import version_of

CONFIG = "/etc/containerd/config.toml"
HOSTS_FOLDER = "/etc/containerd/certs.d"
PROXY_DROP_IN = "/etc/systemd/system/containerd.service.d/lockstep-proxy.conf"
PROXY_VALUES = "/etc/containerd/lockstep-proxy.env"
# Changes to these take a restart. A registry's hosts.toml is read at each pull.
READ_AT_START = (CONFIG, PROXY_DROP_IN, PROXY_VALUES)
# Exists from the write until the restart, so that a run that is cut off between them is finished.
_PENDING = "/run/lockstep/containerd-restart"
_DEBIAN_PLUGINS = "/usr/lib/cni"


def pause_image(version: str, repository: str) -> str | None:
    listing = attempt(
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


def files_of(tree: Tree) -> dict[str, str | None]:
    files = {path: tree.read(path) for path in READ_AT_START}
    named = re.findall(r"""(?m)^\s*config_path\s*=\s*["'](/[^"':]+)""", files[CONFIG] or "")
    for folder in {HOSTS_FOLDER, *named}:
        for path in (f"{folder}/{name}/hosts.toml" for name in tree.names(folder)):
            if (text := tree.read(path)) is not None:
                # Only the ownership of a user's own file matters, and it may hold a password.
                files[path] = text if MARK in text else "# another owner's\n"
    return files


def observe(tree: Tree, version: str, image_repository: str) -> dict[str, Any]:
    ask_kubeadm = tree.live and version_of("kubeadm") == version
    return {
        "version": version_of("containerd") if tree.live else None,
        "pause": pause_image(version, image_repository) if ask_kubeadm else None,
        "files": files_of(tree),
    }


def effective(text: str | None) -> str:
    """The configuration that containerd itself makes of `text`, or of its file, imports included."""
    if text is None:
        done = attempt("containerd", "config", "dump")
    else:
        make_folder(os.path.dirname(CONFIG))
        # Beside the real file, where relative imports resolve.
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix=".lockstep-", dir=os.path.dirname(CONFIG)
        ) as candidate:
            candidate.write(text)
            candidate.flush()
            done = attempt("containerd", "--config", candidate.name, "config", "dump")
    if done.code:
        raise Refusal(f"containerd refuses its configuration: {done.text}", f"correct {CONFIG}")
    return done.out


def carry_plugins(sources: list[str], target: str, outcome: Outcome) -> None:
    """Network plugins that containerd would lose with the new folder are copied into it."""
    there = set(Tree().names(target))
    for source in (*sources, _DEBIAN_PLUGINS):
        missing = [
            n for n in Tree().names(source) if n not in there and os.path.isfile(f"{source}/{n}")
        ]
        there.update(missing)
        if missing and outcome.will(f"copy {', '.join(missing)} from {source} to {target}"):
            for name in missing:
                with open(f"{source}/{name}", "rb") as plugin:
                    write_atomically(f"{target}/{name}", plugin.read(), 0o755)


def restart() -> str:
    """Restart containerd, and return what is wrong with it afterwards."""
    run("systemctl", "daemon-reload")
    if attempt("systemctl", "restart", "containerd").code:
        state = "does not start"
    elif which("ctr") and re.search(
        r"(?m)^\S+cri\S*\s.*\berror\b|^\S+\s+cri\s.*\berror\b", attempt("ctr", "plugins", "ls").out
    ):
        state = "runs without its CRI plugin"
    else:
        return ""
    log = attempt(
        "journalctl", "-u", "containerd", "-n", "200", "-o", "cat", "--no-pager"
    ).out.splitlines()
    causes = [
        line
        for line in log
        if re.search(r"^containerd: |failed to load plugin.*cri|level=fatal", line)
    ]
    return "\n".join([f"containerd {state} with the new settings:", *(causes or log)[-3:]])


def stage(tree: Tree, path: str, text: str | None) -> None:
    """Plan one of containerd's files, with the mode that it needs."""
    if path == CONFIG and text is not None:
        tree.edit(path, text)
    else:
        secret = path == PROXY_VALUES
        tree.stage(path, None if text is None else File(text, 0o600 if secret else 0o644, secret))


def configure(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    tree = Tree(wanted["root"])
    for path, text in wanted["files"].items():
        stage(tree, path, text)
    if not tree.live:
        outcome.write(tree)
        return
    stale = any(tree.resolve(path) in tree.changed for path in READ_AT_START)
    if stale:
        carry_plugins(wanted["old_cni_bin_dirs"], wanted["cni_bin_dir"], outcome)
        if not outcome.check:
            write_atomically(_PENDING, b"", 0o644)
    outcome.write(tree)
    if not enabled("containerd") and outcome.will("start containerd at boot"):
        run("systemctl", "enable", "containerd", fix="install containerd with its systemd unit")
    stopped = attempt("systemctl", "is-active", "containerd").code
    if (stale or stopped or os.path.exists(_PENDING)) and outcome.will("restart containerd"):
        if fault := restart():
            tree.undo()
            restart()
            raise Refusal(f"{fault}\nIts old files are back.", f"correct {CONFIG}")
        if os.path.exists(_PENDING):
            os.unlink(_PENDING)


def report(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    outcome.data.update(
        observe(Tree(wanted["root"]), wanted["version"], wanted["image_repository"])
    )
    if outcome.data["version"]:
        outcome.data["effective"] = effective(wanted["candidate"])
