"""What the roles before the runner do, each host for itself. The plan has it from their check mode."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..model.located import listing
from ..run.plan import Change, Summary

# By the module's name: the step's kind, and its title.
KINDS = {
    "kernel": ("kernel", "Set the kernel settings"),
    "packages": ("packages", "Install or hold packages"),
    "containerd": ("containerd", "Configure containerd"),
    "virtual_address": ("virtual-address", "Configure the virtual address"),
    "kubeadm_config": ("kubeadm-file", "Write the kubeadm file"),
}


@dataclass
class Preparation:
    """One host's changes by module: those that check mode has found, and those that were made."""

    planned: dict[str, tuple[Change, ...]] = field(default_factory=dict)
    done: dict[str, tuple[Change, ...]] = field(default_factory=dict)


def summaries(
    hosts: Mapping[str, Mapping[str, tuple[Change, ...]]], merged: bool = False
) -> Iterator[Summary]:
    """Hosts with the same changes share a step; if `merged`, all hosts do."""
    for module, (kind, title) in KINDS.items():
        alike: dict[tuple[Change, ...], list[str]] = {}
        for host, modules in hosts.items():
            if changes := modules.get(module):
                alike.setdefault(() if merged else changes, []).append(host)
        for changes, names in alike.items():
            yield Summary(
                kind,
                f"{title} on {listing(names)}",
                names,
                reversible=kind != "packages",
                changes=changes,
            )
