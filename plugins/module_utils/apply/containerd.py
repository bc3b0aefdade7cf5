"""Putting new files of containerd into effect."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..files import File, Tree
from ..findings import Refusal
from ..machine import Machine
from ..messages import Convergence
from ..observe.containerd import CONFIG, PROXY_VALUES, READ_AT_START, is_private
from ..outcome import Outcome

# Exists from the write until the restart, so that a run that is cut off between them is finished.
_PENDING = "/run/lockstep/containerd-restart"
_DEBIAN_PLUGINS = "/usr/lib/cni"


def carry_plugins(tree: Tree, sources: Sequence[str], target: str, outcome: Outcome) -> None:
    """Network plugins that containerd would lose with the new folder are copied into it."""
    there = set(tree.names(target))
    for source in (*sources, _DEBIAN_PLUGINS):
        missing = [
            n for n in tree.names(source) if n not in there and tree.is_file(f"{source}/{n}")
        ]
        there.update(missing)
        if missing and outcome.will(f"copy {', '.join(missing)} from {source} to {target}"):
            for name in missing:
                with tree.open(f"{source}/{name}") as plugin:
                    tree.write(f"{target}/{name}", plugin.read(), 0o755)


def restart(machine: Machine) -> str:
    """Restart containerd, and return what is wrong with it afterwards."""
    machine.run("systemctl", "daemon-reload")
    if machine.attempt("systemctl", "restart", "containerd").code:
        state = "does not start"
    elif machine.which("ctr") and re.search(
        r"(?m)^\S+cri\S*\s.*\berror\b|^\S+\s+cri\s.*\berror\b",
        machine.attempt("ctr", "plugins", "ls").out,
    ):
        state = "runs without its CRI plugin"
    else:
        return ""
    log = machine.attempt(
        "journalctl", "-u", "containerd", "-n", "200", "-o", "cat", "--no-pager"
    ).out.splitlines()
    causes = [
        line
        for line in log
        if re.search(r"^containerd: |failed to load plugin.*cri|level=fatal", line)
    ]
    return "\n".join([f"containerd {state} with the new settings:", *(causes or log)[-3:]])


def _stage(tree: Tree, path: str, text: str | None, private: bool) -> None:
    """Plan one of containerd's files, with the mode that it needs."""
    if path == CONFIG and text is not None:
        tree.edit(path, text, 0o600 if private else 0)
    else:
        secret = path == PROXY_VALUES
        tree.stage(path, None if text is None else File(text, 0o600 if secret else 0o644, secret))


@dataclass(frozen=True)
class ContainerdFiles(Convergence):
    root: str
    files: Mapping[str, str | None]
    cni_bin_dir: str
    old_cni_bin_dirs: Sequence[str]
    # Its own file holds a login.
    private: bool = False

    def converge(self, machine: Machine, outcome: Outcome) -> None:
        _configure(machine, self, outcome)


def _configure(machine: Machine, wanted: ContainerdFiles, outcome: Outcome) -> None:
    tree = machine.under(wanted.root).tree
    for path, text in wanted.files.items():
        _stage(tree, path, text, wanted.private)
    exposed = wanted.private and CONFIG not in wanted.files and not is_private(tree)
    if exposed and outcome.will(f"let only root read {CONFIG}"):
        tree.change_mode(CONFIG, 0o600)
    if not tree.live:
        outcome.write(tree)
        return
    stale = any(tree.resolve(path) in tree.changed for path in READ_AT_START)
    if stale:
        carry_plugins(tree, wanted.old_cni_bin_dirs, wanted.cni_bin_dir, outcome)
        if not outcome.check:
            tree.write(_PENDING, "", 0o644)
    outcome.write(tree)
    if not machine.is_enabled("containerd") and outcome.will("start containerd at boot"):
        machine.run(
            "systemctl", "enable", "containerd", fix="install containerd with its systemd unit"
        )
    stopped = not machine.is_active("containerd")
    if (stale or stopped or tree.exists(_PENDING)) and outcome.will("restart containerd"):
        if fault := restart(machine):
            tree.undo()
            restart(machine)
            raise Refusal(f"{fault}\nIts old files are back.", f"correct {CONFIG}")
        tree.remove(_PENDING)
