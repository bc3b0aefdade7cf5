"""RPM packages, with DNF 4 or 5: signed packages, exact versions, and excludes as holds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ..commands import Done
from ..files import MARK, File
from ..findings import Refusal
from ..machine import Machine
from ..outcome import Outcome
from . import excludes, openpgp
from .manager import RENEW, Installed, Manager
from .repository import Repository, fetch_key

NAME = "lockstep-kubernetes"
SOURCE = f"/etc/yum.repos.d/{NAME}.repo"
KEY = f"/etc/pki/rpm-gpg/{NAME}.asc"
SETTINGS = "/etc/dnf/dnf.conf"
_VARIABLES = "/etc/dnf/vars"
_ONLY_OURS = (f"--repo={NAME}",)
_PAST_HOLDS = "--setopt=disable_excludes=main"
_SIGNATURE = re.compile(r"not signed|signature|GPG check|public key|OpenPGP", re.IGNORECASE)


def _beside(url: str) -> str:
    return re.sub(r"/deb/$", "/rpm/", url)


def of_rpms(repository: Repository) -> Repository:
    """The official layout has rpm/ beside deb/, so one setting serves hosts of both kinds."""
    url = _beside(repository.url)
    if repository.key != f"{repository.url}Release.key":
        return replace(repository, url=url)
    key, *later = (
        _beside(key.removesuffix("Release.key")) + "repodata/repomd.xml.key"
        for key in (repository.key, *repository.later_keys)
    )
    return replace(repository, url=url, key=key, later_keys=later)


def source(
    repository: Repository, path: str = SOURCE, key: str = KEY, variables: str = _VARIABLES
) -> dict[str, File | None]:
    """The login is in dnf's variables, so that anyone may read the repository's file."""
    login = repository.login
    lines = [
        f"# {MARK} from the inventory.",
        f"[{NAME}]",
        "name=Kubernetes",
        f"baseurl={repository.url}",
        "skip_if_unavailable=0",
        "gpgcheck=1",
        f"gpgkey=file://{key}",
        *(["username=$lockstep_user", "password=$lockstep_password"] if login else []),
    ]
    files: dict[str, File | None] = {path: File("\n".join(lines) + "\n")}
    for part in ("user", "password"):
        secret = File(f"{login[part]}\n", 0o600, secret=True) if login else None
        files[f"{variables}/lockstep_{part}"] = secret
    return files


def refused_signature(text: str) -> Refusal:
    expired = "expired" in text.lower()
    fix = RENEW if expired else "check lockstep_package_key"
    return Refusal(
        f"rpm refuses a package's signature: {text}",
        f"{fix}. Lockstep never installs unverified packages",
    )


def versions_of(machine: Machine, name: str) -> list[str]:
    """An install that was cut off can leave two."""
    listing = machine.attempt("rpm", "--query", "--queryformat", "%{VERSION}\n", name)
    return [] if listing.code else listing.out.replace("~", "-").split()


class Dnf(Manager):
    name = "dnf"
    package_of = {"conntrack": "conntrack-tools", "ip": "iproute"}  # noqa: RUF012
    _locked = re.compile(r"already locked by|transaction lock")

    def _command(self, *words: str) -> tuple[str, ...]:
        return ("dnf", "--setopt=exit_on_lock=1", "--setopt=install_weak_deps=0", *words)

    def _failure(self, command: Sequence[str], done: Done) -> Refusal:
        if re.search(r"(No match for argument|Unable to find a match):.* containerd", done.err):
            fix = "add Docker's repository, which has containerd.io, or install containerd yourself"
            return Refusal("None of the host's repositories has containerd.", fix)
        if _SIGNATURE.search(done.err):
            return refused_signature(done.text)
        return super()._failure(command, done)

    def installed(self, *names: str) -> dict[str, Installed]:
        held = excludes.read(self.machine.tree.read(SETTINGS) or "")
        found = {
            name: " and ".join(dict.fromkeys(versions_of(self.machine, name))) for name in names
        }
        return {name: Installed(own, own, name in held) for name, own in found.items() if own}

    def _read(self, url: str) -> None:
        done = self._attempt(*self._command(*_ONLY_OURS, "--refresh", "makecache"))
        if done.code:
            fix = "correct lockstep_package_repository"
            raise Refusal(f"dnf cannot read {url}: {done.text}", fix)

    def _trust(self, path: str) -> None:
        """rpm keeps the copy of a key that it has, even one that has expired since."""
        for fingerprint in {
            key.fingerprint.lower() for key in openpgp.keys(self.machine.tree.read(path) or "")
        }:
            for name in (fingerprint[-8:], fingerprint):
                self._attempt("rpm", "--erase", "--allmatches", f"gpg-pubkey-{name}")
        if (done := self._attempt("rpm", "--import", path)).code:
            raise refused_signature(done.text)

    def add_repository(self, repository: Repository, outcome: Outcome) -> None:
        tree = self.machine.tree
        repository = of_rpms(repository)
        if not outcome.check:
            tree.stage(KEY, File(fetch_key(self.machine, repository, self.proxy)))
        for path, file in source(repository).items():
            tree.stage(path, file)
        outcome.write(tree)
        if outcome.check:
            return
        try:
            self._read(repository.url)
            self._trust(KEY)
        except Refusal:
            tree.undo()
            raise

    def keep_key(self, repository: Repository, outcome: Outcome) -> None:
        """dnf needs the key only to install from that repository, and each install fetches it anew."""

    def _offers(self, name: str) -> dict[str, str]:
        query = ("--quiet", "repoquery", "--queryformat", "%{version}\n", name)
        found = self._attempt(*self._command(*_ONLY_OURS, _PAST_HOLDS, *query)).out.split()
        return {version.replace("~", "-"): f"{name}-{version}" for version in found}

    def _transaction(self, *words: str) -> tuple[str, ...]:
        return self._command(_PAST_HOLDS, *words)

    def install(self, packages: Sequence[str]) -> None:
        self._run(*self._transaction("--assumeyes", "install", *packages))

    def hold(self, names: Sequence[str]) -> None:
        """For all repositories: the host may list Kubernetes' a second time."""
        tree = self.machine.tree
        tree.edit(SETTINGS, excludes.added(tree.read(SETTINGS) or "", names))
        tree.commit()
