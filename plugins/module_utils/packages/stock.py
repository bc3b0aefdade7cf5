"""One version's packages, fetched ahead into a folder of their own.

apt has its own source, key and lists there, so the host's stay as they are until an install.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence

from ..commands import Done, run
from ..files import as_bytes, make_folder, write_atomically
from ..findings import Refusal
from ..observe.membership import CACHE_FOLDER
from . import apt
from .repository import Repository, fetch_key

FOLDER = f"{CACHE_FOLDER}/upgrade"


class Stock(apt.Apt):
    def __init__(
        self, version: str, proxy: Mapping[str, str], patience: float, folder: str = FOLDER
    ) -> None:
        super().__init__(proxy, patience)
        self.version, self._folder = version, f"{folder}/{version}"
        self.keyring = f"{self._folder}/key.asc"

    def _attempt(self, *command: str) -> Done:
        own = (
            f"-oDir::Etc::sourcelist={self._folder}/source.list",
            "-oDir::Etc::sourceparts=-",
            f"-oDir::Etc::netrc={self._folder}/login.conf",
            f"-oDir::State::lists={self._folder}/lists",
            f"-oDir::Cache={self._folder}",
        )
        return super()._attempt(*command, *(own if command[0].startswith("apt-") else ()))

    def open(self, repository: Repository) -> None:
        for part in ("lists/partial", "archives/partial"):
            make_folder(f"{self._folder}/{part}")
        for path, text, mode in (
            (self.keyring, fetch_key(repository, self.proxy), 0o644),
            (f"{self._folder}/source.list", apt.source_text(repository.url, self.keyring), 0o644),
            (f"{self._folder}/login.conf", apt.login_text(repository) or "", 0o600),
        ):
            write_atomically(path, as_bytes(text), mode)
        if (done := self._attempt("apt-get", "update", "-oAPT::Update::Error-Mode=any")).code:
            raise apt.unreadable(repository.url, done)

    def _pins(self, names: Sequence[str]) -> list[str]:
        return [self.pin(name, self.version, "The repository") for name in names]

    def rehearse(self, names: Sequence[str]) -> None:
        self._install("--simulate", *self._pins(names))

    def download(self, names: Sequence[str]) -> None:
        """With what they depend on."""
        self._install("--download-only", "--reinstall", *self._pins(names))

    def kubeadm(self) -> str:
        """The path of this version's kubeadm, which is not installed by that."""
        unpacked = f"{self._folder}/unpacked"
        if not os.path.isdir(unpacked):
            self.download(["kubeadm"])
            package = max(glob.glob(f"{self._folder}/archives/kubeadm_*.deb"), key=os.path.getctime)
            run("dpkg-deb", "--extract", package, f"{unpacked}.partial")
            os.rename(f"{unpacked}.partial", unpacked)
        return f"{unpacked}/usr/bin/kubeadm"

    def put_in_place(self, names: Sequence[str]) -> None:
        if not os.path.isdir(f"{self._folder}/archives"):
            raise Refusal(f"The packages of {self.version} could not be fetched beforehand.")
        there = apt.installed(*names)
        wrong = [
            n for n in names if n not in there or apt.upstream(there[n].version) != self.version
        ]
        if wrong:
            self._finish_earlier()
            self._install("--no-download", "--reinstall", *self._pins(wrong))
        self.hold(names)
