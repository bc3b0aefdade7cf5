"""Before kubeadm init, the binaries in the control plane's images judge their settings."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Optional

from ...machine import Machine
from ...messages import Object, Question
from ...observe import images, rehearsal

_MOUNTS = "/run/lockstep/images"
_CTR = ("ctr", "--namespace=k8s.io", "images")


def _stored_name(image: str, present: set[str]) -> str | None:
    """containerd puts docker.io/ before a name that has no registry."""
    return next((name for name in (image, f"docker.io/{image}") if name in present), None)


def _snapshotter(machine: Machine) -> str:
    """The one that holds the unpacked images of pods."""
    settings = machine.attempt("containerd", "config", "dump").out
    found = re.search(r"""(?m)^\s*snapshotter = ["'](\w[\w.-]*)["']""", settings)
    return found[1] if found else "overlayfs"


@contextlib.contextmanager
def binary_in(
    machine: Machine, image: str | None, program: str, snapshotter: str
) -> Iterator[str | None]:
    """The program's path while its image is mounted. None if it cannot be had."""
    folder = f"{_MOUNTS}/{program}"
    option = f"--snapshotter={snapshotter}"
    unmount = (*_CTR, "unmount", "--rm", option, folder)
    tree = machine.tree
    tree.make_folder(folder)
    if (
        tree.status(folder).st_dev != tree.status(_MOUNTS).st_dev
    ):  # A run that was cut off has mounted it.
        machine.run(*unmount)
    mounted = bool(image) and not machine.attempt(*_CTR, "mount", option, str(image), folder).code
    try:
        path = f"{folder}/usr/local/bin/{program}"
        yield path if mounted and tree.is_file(path) else None
    finally:
        if mounted:
            machine.run(*unmount, fix=f"run `umount {folder}` on the host, and run again")
        tree.remove(folder)


@dataclass(frozen=True)
class RehearseFirstStart(Question[dict[str, Optional[str]]]):
    """It answers as a rehearsal before a change does."""

    trials: Mapping[str, Object] = field(repr=False)
    # By component. The kubelet has none.
    images: Mapping[str, str]
    # What takes the place of each certificate, key and kubeconfig that init is yet to make.
    stand_ins: Mapping[str, str] = field(repr=False)
    # The file for kubeadm init, or nothing if kubeadm is not to pull images.
    config: str

    def _stored_images(self, machine: Machine) -> dict[str, str | None]:
        """kubeadm's preflight pulls just what init would pull, so that init finds it done."""
        present = images.present(machine)
        if self.config and not all(_stored_name(image, present) for image in self.images.values()):
            # If that fails, init fails in the same way, and says why.
            machine.attempt(
                "kubeadm", "init", "phase", "preflight", "--config", self.config, timeout=1800
            )
            present = images.present(machine)
        return {name: _stored_name(image, present) for name, image in self.images.items()}

    def serve(self, machine: Machine) -> dict[str, str | None]:
        stored = self._stored_images(machine) if self.images and machine.which("ctr") else {}
        snapshotter = _snapshotter(machine) if stored else ""
        absent = {
            path: text for path, text in self.stand_ins.items() if not machine.tree.exists(path)
        }

        def judge(component: str) -> str | None:
            trial = self.trials[component]
            trial = {**trial, "files": {**absent, **trial["files"]}}
            if component not in self.images:
                return rehearsal.verdict(machine, component, trial, machine.which(component))
            with binary_in(machine, stored.get(component), component, snapshotter) as binary:
                complaint = rehearsal.verdict(machine, component, trial, binary)
            # A stand-in's fault is not that of the settings, and it fits no real key or certificate.
            signs = (*absent, "does not match public key") if absent else ()
            return None if any(sign in (complaint or "") for sign in signs) else complaint

        return dict(zip(self.trials, machine.side_by_side(judge, self.trials)))
