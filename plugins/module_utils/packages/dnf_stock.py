"""RPM packages that are fetched ahead."""

from __future__ import annotations

import os
import tarfile
from collections.abc import Mapping, Sequence

from ..files import File, Tree
from ..findings import Refusal
from . import dnf
from .manager import Stock
from .repository import Repository, fetch_key

_KUBEADM = "./usr/bin/kubeadm"
_CONTENT_ONLY = ("--nodeps", "--noconfig", "--nomode", "--nomtime", "--nouser", "--nogroup")


class DnfStock(Stock, dnf.Dnf):
    def _command(self, *words: str) -> tuple[str, ...]:
        return super()._command(
            "--noplugins",
            f"--setopt=reposdir={self._folder}",
            f"--setopt=cachedir={self._folder}/cache",
            f"--setopt=system_cachedir={self._folder}/cache",
            f"--setopt=varsdir={self._folder}/vars",
            "--setopt=keepcache=1",
            "--setopt=metadata_expire=never",
            *words,
        )

    def open(self, repository: Repository) -> None:
        repository = dnf.of_rpms(repository)
        tree = self.machine.tree
        own = f"{self._folder}/{dnf.NAME}.repo"
        tree.stage(self._key, File(fetch_key(self.machine, repository, self.proxy)))
        for path, file in dnf.source(repository, own, self._key, f"{self._folder}/vars").items():
            tree.stage(path, file)
        tree.commit()
        self._read(repository.url)

    def _by_verb(self, names: Sequence[str]) -> dict[str, list[str]]:
        """dnf installs only what the host lacks, and installs again only what it has."""
        found: dict[str, list[str]] = {}
        for name, pin in zip(names, self._pins(names)):
            verb = "reinstall" if self.version in dnf.versions_of(self.machine, name) else "install"
            found.setdefault(verb, []).append(pin)
        return found

    def rehearse(self, names: Sequence[str]) -> None:
        for verb, pins in self._by_verb(names).items():
            command = self._transaction("--assumeno", verb, *pins)
            if (done := self._attempt(*command)).code and "Operation aborted" not in done.err:
                raise self._failure(command, done)

    def _packages(self) -> list[str]:
        return self.machine.tree.glob(f"{self._folder}/cache/*/packages/*.rpm")

    def _verify(self) -> None:
        """With a database of its own: dnf would put the key into the host's, in check mode too."""
        rpm = ("rpm", f"--dbpath={self._folder}/keys")
        self.machine.tree.remove_all(f"{self._folder}/keys")
        imported = self.machine.attempt(*rpm, "--import", self._key)
        for path in self._packages():
            done = self.machine.attempt(*rpm, "--checksig", path)
            if done.code or "signatures OK" not in done.out:
                self.machine.tree.remove(path)
                raise dnf.refused_signature(f"{imported.err}{done.err}{done.out}".strip())

    def download(self, names: Sequence[str]) -> None:
        for verb, pins in self._by_verb(names).items():
            self._run(
                *self._transaction("--assumeyes", "--nogpgcheck", verb, "--downloadonly", *pins),
            )
        self._verify()

    def kubeadm(self) -> str:
        path = f"{self._folder}/unpacked/kubeadm"
        if not self.machine.tree.exists(path):
            self.download(["kubeadm"])
            package = self._newest(f"{self._folder}/cache/*/packages/kubeadm-*.rpm")
            self.machine.tree.write(path, self._program(package), 0o755)
        return path

    def _program(self, package: str) -> bytes:
        """rpm2archive comes with rpm, and cpio need not be there."""
        tree = self.machine.tree
        with tree.temporary_file(self._folder, "") as converted:
            script = 'rpm2archive - <"$1" >"$2"'
            self.machine.run("sh", "-c", script, "sh", tree.real(package), tree.real(converted))
            with tree.open(converted) as file, tarfile.open(fileobj=file, mode="r|*") as archive:
                for member in archive:
                    if member.name == _KUBEADM and (content := archive.extractfile(member)):
                        return content.read()
        raise Refusal(f"{os.path.basename(package)} has no {_KUBEADM[1:]}.")

    def _is_whole(self, name: str) -> bool:
        """An install that was cut off may have replaced files, and not yet the database's entry."""
        only = dnf.versions_of(self.machine, name) == [self.version]
        return only and not self.machine.attempt("rpm", "--verify", *_CONTENT_ONLY, name).code

    def put_in_place(self, names: Sequence[str]) -> None:
        if not self._packages():
            raise self._not_fetched()
        if wrong := [name for name in names if not self._is_whole(name)]:
            self._trust(self._key)
        for verb, pins in self._by_verb(wrong).items():
            self._run(*self._transaction("--assumeyes", "--cacheonly", verb, *pins))
        self.hold(names)

    def host_source(self, repository: Repository, tree: Tree) -> Mapping[str, File | None]:
        if not tree.exists(dnf.SOURCE):
            return {}
        key = File(tree.read(self._key) or "")
        return {**dnf.source(dnf.of_rpms(repository)), dnf.KEY: key}
