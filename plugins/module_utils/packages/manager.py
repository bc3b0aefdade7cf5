"""What apt and dnf are asked to do, in the same words."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..commands import Done
from ..files import File, Tree
from ..findings import Refusal
from ..machine import Machine
from ..observe.membership import CACHE_FOLDER
from ..outcome import Outcome
from .repository import Repository

STOCK_FOLDER = f"{CACHE_FOLDER}/upgrade"
RENEW = "set lockstep_package_key to the URL of a current copy, such as a maintained minor's Release.key"


class Installed(NamedTuple):
    # The package's own, and that of Kubernetes.
    version: str
    upstream: str
    held: bool


class Manager(ABC):
    name: str
    # The package of each program that kubeadm may insist on.
    package_of: Mapping[str, str]
    _locked: re.Pattern[str]
    _environment: Mapping[str, str] = {}

    def __init__(self, machine: Machine, proxy: Mapping[str, str], patience: float) -> None:
        self.machine = machine
        self.proxy = proxy
        self.patience = patience

    def _attempt(self, *command: str) -> Done:
        """A fresh host is often busy upgrading itself, so wait for its lock."""
        deadline = self.machine.monotonic() + self.patience
        while True:
            done = self.machine.attempt(
                *command, env={**self._environment, **self.proxy}, timeout=3600
            )
            if not done.code or not self._locked.search(done.err):
                return done
            if self.machine.monotonic() > deadline:
                held = f"Another program held {self.name}'s lock for {self.patience:.0f} s"
                fix = "let it finish and run again, or raise lockstep_timeout"
                raise Refusal(f"{held}: {done.text}", fix)
            self.machine.sleep(1)

    def _failure(self, command: Sequence[str], done: Done) -> Refusal:
        cause = f"`{' '.join(command)}` failed: {done.text}"
        return Refusal(cause, f"mend what {self.name} names, and run again")

    def _run(self, *command: str) -> None:
        if (done := self._attempt(*command)).code:
            raise self._failure(command, done)

    @abstractmethod
    def installed(self, *names: str) -> dict[str, Installed]: ...

    @abstractmethod
    def add_repository(self, repository: Repository, outcome: Outcome) -> None:
        """Leaves the host as it was if the repository cannot be read."""

    @abstractmethod
    def keep_key(self, repository: Repository, outcome: Outcome) -> None:
        """On a host that has its packages."""

    @abstractmethod
    def _offers(self, name: str) -> dict[str, str]:
        """For each version of Kubernetes, the word that installs its newest package."""

    def pin(self, name: str, version: str, url: str) -> str:
        if version in (offers := self._offers(name)):
            return offers[version]
        raise Refusal(
            f"{url} has no {name} {version}. It has: {', '.join(offers) or 'none'}.",
            "correct lockstep_kubernetes_version",
        )

    @abstractmethod
    def install(self, packages: Sequence[str]) -> None: ...

    @abstractmethod
    def hold(self, names: Sequence[str]) -> None: ...


class Stock(Manager):
    """One version's packages, fetched ahead into a folder of their own.

    The source, the key and the lists are there too, so the host's stay as they are until an install.
    """

    def __init__(
        self,
        machine: Machine,
        version: str,
        proxy: Mapping[str, str],
        patience: float,
        folder: str = STOCK_FOLDER,
    ) -> None:
        super().__init__(machine, proxy, patience)
        self.version = version
        self._folder = f"{folder}/{version}"
        self._key = f"{self._folder}/key.asc"

    def _pins(self, names: Sequence[str]) -> list[str]:
        return [self.pin(name, self.version, "The repository") for name in names]

    def _newest(self, pattern: str) -> str:
        tree = self.machine.tree
        return max(tree.glob(pattern), key=lambda path: tree.status(path).st_ctime)

    def _not_fetched(self) -> Refusal:
        return Refusal(f"The packages of {self.version} could not be fetched beforehand.")

    @abstractmethod
    def open(self, repository: Repository) -> None: ...

    @abstractmethod
    def rehearse(self, names: Sequence[str]) -> None: ...

    @abstractmethod
    def download(self, names: Sequence[str]) -> None:
        """With what they depend on."""

    @abstractmethod
    def kubeadm(self) -> str:
        """The path of this version's kubeadm, which is not installed by that."""

    @abstractmethod
    def put_in_place(self, names: Sequence[str]) -> None:
        """With no network. It also finishes an install that was cut off."""

    @abstractmethod
    def host_source(self, repository: Repository, tree: Tree) -> Mapping[str, File | None]:
        """The files that move the host's own source to this repository, if it has one of Lockstep's."""
