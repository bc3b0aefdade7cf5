"""What an upgrade needs on a node: packages, images and room. First looked for, then fetched."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..commands import Done
from ..files import Tree
from ..findings import ERROR, WARNING, Finding, Refusal, explained
from ..machine import Machine
from ..messages import Command, Message, Question
from ..observe import images
from ..observe.membership import CACHE_FOLDER, FOLDER, STATE_FOLDER
from ..packages import family
from ..packages.ensure import KUBERNETES, version_of
from ..packages.manager import STOCK_FOLDER, Stock
from ..packages.repository import Repository

CODE = "upgrade-blocked"
# Generous guesses, in MiB: a version's packages, its installed programs, and an unpacked image.
_PACKAGES = 250
_PROGRAMS = 300
_IMAGE = 150
_ON_A_WORKER = ("/kube-proxy:", "/coredns:")


@dataclass(frozen=True)
class Release(Message):
    version: str
    # None where the user puts the binaries in place.
    repository: Repository | None
    # A kubeadm file that decides the images. Empty if the node needs none for this version.
    config: str = ""


@dataclass(frozen=True)
class DownloadOrder(Message):
    releases: Sequence[Release]
    # Those that the node has, for the way back.
    previous: Sequence[Release]
    control_plane: bool
    containerd: bool
    etcd_folder: str | None
    proxy: Mapping[str, str]
    timeout: int

    def stock_of(self, machine: Machine, release: Release, folder: str = STOCK_FOLDER) -> Stock:
        return family.own(machine).stock(machine, release.version, self.proxy, self.timeout, folder)

    def kubeadm(self, machine: Machine, release: Release, folder: str = STOCK_FOLDER) -> str | None:
        if release.repository:
            return self.stock_of(machine, release, folder).kubeadm()
        return (
            machine.which("kubeadm") if version_of(machine, "kubeadm") == release.version else None
        )

    def images(self, machine: Machine, kubeadm: str, release: Release) -> list[str]:
        if (done := _images(machine, kubeadm, "list", release)).code:
            raise Refusal(f"kubeadm refuses the settings: {done.text}", "correct what it names")
        return [
            image
            for image in done.out.split()
            if self.control_plane or any(name in image for name in _ON_A_WORKER)
        ]


def _images(machine: Machine, kubeadm: str, verb: str, release: Release) -> Done:
    command = (kubeadm, "config", "images", verb, "--config=/dev/stdin")
    return machine.attempt(*command, stdin=release.config, timeout=1800)


def _mebibytes(machine: Machine, folder: str) -> int:
    return int((machine.attempt("du", "-sm", folder).out.split() or ["0"])[0])


def lack_of_room(tree: Tree, needs: Sequence[tuple[str, int]]) -> Iterator[Finding]:
    """Each folder with the MiB that it will get. Those on one file system add up."""
    devices: dict[int, list[tuple[str, int]]] = {}
    for path, size in needs:
        folder = path
        while not tree.exists(folder):
            folder = os.path.dirname(folder)
        if size:
            devices.setdefault(tree.status(folder).st_dev, []).append((folder, size))
    for shares in devices.values():
        folder = shares[0][0]
        need = sum(size for _folder, size in shares)
        if (free := tree.free_bytes(folder) >> 20) < need:
            message = (
                f"The disk of {folder} has {free} MiB free, and the upgrade needs about {need}."
            )
            yield Finding(CODE, ERROR, "disk", message, "make room there")


@dataclass(frozen=True)
class UpgradeSupplies(Message):
    findings: list[Finding] = field(default_factory=list)
    # By version, where its kubeadm could be asked.
    images: dict[str, list[str]] = field(default_factory=dict)
    # The packages that the node has can be had again.
    way_back: bool = False


@contextlib.contextmanager
def _folder(tree: Tree, keep: bool) -> Iterator[str]:
    """Not in /tmp, from which nothing may be run on some hosts."""
    if keep:
        yield STOCK_FOLDER
        return
    with tree.temporary_folder(CACHE_FOLDER) as folder:
        tree.change_mode(folder, 0o755)
        yield folder


@dataclass(frozen=True)
class FindPackagesAndImages(Question[UpgradeSupplies]):
    """Only kubeadm's package is downloaded, to ask it for the images."""

    order: DownloadOrder
    # Whether what is downloaded may stay on the host.
    keep: bool = False

    def _rehearse(self, machine: Machine, release: Release, folder: str) -> None:
        if release.repository:
            own = self.order.stock_of(machine, release, folder)
            own.open(release.repository)
            own.rehearse(KUBERNETES)

    def _way_back(self, machine: Machine, folder: str, out: list[Finding]) -> bool:
        try:
            for release in self.order.previous:
                self._rehearse(machine, release, folder)
        except (Refusal, OSError) as error:
            cause = explained(error).partition("\n")[0]
            message = f"If this node fails, it cannot get its present packages back. {cause}"
            fix = "put them into the repository again"
            out.append(Finding(CODE, WARNING, "rollback", message, fix))
            return False
        return bool(self.order.previous)

    def _unpullable(self, machine: Machine, image: str) -> Iterator[Finding]:
        fault = images.fault(machine, self.order.proxy, image) if self.order.containerd else None
        if fault:
            fix = "put it into the registry or onto the node, or correct lockstep_registry_mirrors"
            yield Finding(CODE, ERROR, image, f"The image {image} cannot be had: {fault}", fix)
        elif fault is None:
            message = f"Only a pull can show whether {image} can be had. That precedes any restart."
            yield Finding("unverified", WARNING, image, message, "")

    def _needs(self, machine: Machine, missing: int) -> list[tuple[str, int]]:
        order = self.order
        versions = sum(bool(release.repository) for release in (*order.releases, *order.previous))
        etcd = order.etcd_folder
        return [
            (CACHE_FOLDER, _PACKAGES * versions),
            ("/usr/bin", _PROGRAMS if versions else 0),
            ("/var/lib/containerd", _IMAGE * missing),
            # kubeadm's copy of etcd's data, and the snapshot.
            (FOLDER, _mebibytes(machine, etcd) if etcd else 0),
            (STATE_FOLDER, 3 * _mebibytes(machine, f"{etcd}/member/snap") if etcd else 0),
        ]

    def serve(self, machine: Machine) -> UpgradeSupplies:
        tree = machine.tree
        found: dict[str, list[str]] = {}
        if out := list(lack_of_room(tree, self._needs(machine, 0))):
            return UpgradeSupplies(out)
        with _folder(tree, self.keep) as folder:
            for release in self.order.releases:
                try:
                    self._rehearse(machine, release, folder)
                    if release.config and (kubeadm := self.order.kubeadm(machine, release, folder)):
                        found[release.version] = self.order.images(machine, kubeadm, release)
                except Refusal as refusal:
                    message = f"For {release.version}: {refusal.cause}"
                    out.append(Finding(CODE, ERROR, "packages", message, refusal.fix))
            way_back = self._way_back(machine, folder, out)
        missing = sorted(
            {image for own in found.values() for image in own} - images.present(machine)
        )
        out += [finding for image in missing for finding in self._unpullable(machine, image)]
        return UpgradeSupplies(
            [*out, *lack_of_room(tree, self._needs(machine, len(missing)))], found, way_back
        )


@dataclass(frozen=True)
class DownloadPackagesAndImages(Command[None]):
    """Download what `FindPackagesAndImages` has found."""

    order: DownloadOrder

    def _pull(self, machine: Machine, release: Release, kubeadm: str) -> None:
        order = self.order
        there = images.present(machine)
        for image in (
            image for image in order.images(machine, kubeadm, release) if image not in there
        ):
            pull = ("images", "pull")
            if (
                order.containerd
                and not images.ctr(machine, order.proxy, *pull, image=image, timeout=1800).code
            ):
                continue
            # That goes through the runtime with all its settings, but takes every image.
            if (done := _images(machine, kubeadm, "pull", release)).code:
                raise Refusal(f"The images of {release.version} cannot be pulled: {done.text}")
            return

    def serve(self, machine: Machine) -> None:
        for release in self.order.previous:
            self.order.stock_of(machine, release).download(KUBERNETES)
        for release in self.order.releases:
            if release.repository:
                self.order.stock_of(machine, release).download(KUBERNETES)
            if release.config and (kubeadm := self.order.kubeadm(machine, release)):
                self._pull(machine, release, kubeadm)


class DeleteDownloads(Command[None]):
    def serve(self, machine: Machine) -> None:
        with contextlib.suppress(OSError):  # It is only a cache.
            machine.tree.remove_all(STOCK_FOLDER)
