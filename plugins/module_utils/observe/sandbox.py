"""Start a control-plane component apart from the cluster, and see whether its settings stop it.

It gets an empty network namespace, so it has no port of the node's, no etcd and no lease. What it
would write goes to a folder that is thrown away. It reads its files, and so may ask a KMS plugin
whether it is healthy.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..commands import Done
from ..machine import Machine

# What each logs once it has accepted its settings, and begins to wait for its peers.
_WAITING = {
    "kube-apiserver": "Using reconciler",
    "kube-controller-manager": "ttempting to acquire leader lease",
    "kube-scheduler": "Serving securely",
    "etcd": "configuring client listeners",
}
# These name a socket in the file system, which a network namespace does not keep it from.
_LEFT_OUT = ("egress-selector-config-file", "debug-socket-path")
# Seconds to wait for that line, and after it for a fault that follows at once.
_PATIENCE = 8
_LAST_WORD = 0.2


def _confined(component: str, flags: Sequence[str], folder: str) -> list[str]:
    if component == "etcd":
        replaced = {
            "data-dir": f"{folder}/data",
            "wal-dir": "",
            "log-outputs": "stderr",
            # A member that has its data ignores these. With none, it would look for its peers.
            "initial-cluster-state": "new",
            "discovery": "",
            "discovery-srv": "",
        }
        added = [f"--data-dir={folder}/data"]
    else:
        replaced = {"audit-log-path": "-", "write-config-to": os.devnull}
        added = ["--bind-address=0.0.0.0", f"--cert-dir={folder}"]
    kept = []
    for flag in flags:
        name, _equals, value = flag.lstrip("-").partition("=")
        name = name.replace("_", "-")
        if value and name in replaced:
            kept.append(f"--{name}={replaced[name]}")
        elif name not in _LEFT_OUT:
            kept.append(flag)
    return kept + added


def can_confine(component: str, flags: Sequence[str]) -> bool:
    """Not where a value stands apart from its flag, or where the settings lead around the namespace."""
    escapes = ("--config-file", "--service-account-signing-endpoint")
    return component in _WAITING and all(
        flag.startswith("--")
        and not flag.startswith(escapes)
        and "unix:" not in flag
        and "unixs:" not in flag
        for flag in flags
    )


def start(machine: Machine, component: str, binary: str, flags: Sequence[str]) -> Done | None:
    """How it ended, with the code 0 if it was still running. None if there are no namespaces here."""
    isolate = ["unshare", "--net"]
    if os.geteuid():
        isolate.append("--map-root-user")
    with machine.tree.temporary_folder() as folder:
        command = [*isolate, binary, *_confined(component, flags, machine.tree.real(folder))]
        try:
            with machine.start(*command, folder=folder) as child:
                machine.wait_for(
                    lambda: child.wait(0) is None and _WAITING[component] not in child.errors(),
                    _PATIENCE,
                    pause=0.03,
                )
                done = Done(child.wait(_LAST_WORD) or 0, "", child.errors())
        except OSError:
            return None
    return None if done.err.startswith("unshare:") else done
