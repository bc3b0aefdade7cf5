"""Debian packages that are fetched ahead."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..commands import Done
from ..files import File, Tree
from ..findings import Refusal
from . import apt
from .manager import Stock
from .repository import Repository, fetch_key


class AptStock(Stock, apt.Apt):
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
            self.machine.tree.make_folder(f"{self._folder}/{part}")
        for path, text, mode in (
            (self._key, fetch_key(self.machine, repository, self.proxy), 0o644),
            (f"{self._folder}/source.list", apt.source_text(repository.url, self._key), 0o644),
            (f"{self._folder}/login.conf", apt.login_text(repository) or "", 0o600),
        ):
            self.machine.tree.write(path, text, mode)
        if (done := self._attempt("apt-get", "update", "-oAPT::Update::Error-Mode=any")).code:
            raise apt.unreadable(repository.url, done)

    def rehearse(self, names: Sequence[str]) -> None:
        self._install("--simulate", *self._pins(names))

    def download(self, names: Sequence[str]) -> None:
        self._install("--download-only", "--reinstall", *self._pins(names))

    def kubeadm(self) -> str:
        unpacked = f"{self._folder}/unpacked"
        tree = self.machine.tree
        if not tree.is_folder(unpacked):
            self.download(["kubeadm"])
            package = self._newest(f"{self._folder}/archives/kubeadm_*.deb")
            self.machine.run("dpkg-deb", "--extract", package, f"{unpacked}.partial")
            if not tree.exists(f"{unpacked}.partial/usr/bin/kubeadm"):
                raise Refusal(
                    f"The repository's package kubeadm {self.version} lacks the program /usr/bin/kubeadm.",
                    "correct lockstep_kubernetes_version, or lockstep_package_repository",
                )
            tree.rename(f"{unpacked}.partial", unpacked)
        return f"{unpacked}/usr/bin/kubeadm"

    def put_in_place(self, names: Sequence[str]) -> None:
        if not self.machine.tree.is_folder(f"{self._folder}/archives"):
            raise self._not_fetched()
        there = self.installed(*names)
        wrong = [n for n in names if n not in there or there[n].upstream != self.version]
        if wrong:
            self._finish_earlier()
            self._install("--no-download", "--reinstall", *self._pins(wrong))
        self.hold(names)

    def host_source(self, repository: Repository, tree: Tree) -> Mapping[str, File | None]:
        if not tree.exists(apt.SOURCE):
            return {}
        login = apt.login_text(repository)
        files = {
            apt.SOURCE: File(apt.source_text(repository.url)),
            apt.KEYRING: File(tree.read(self._key) or ""),
            apt.LOGIN: File(login, 0o600) if login else None,
        }
        return files if apt.source_for(repository.url, tree) == apt.SOURCE else dict.fromkeys(files)
