"""Debian packages: a signed repository, exact versions, and holds."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..commands import Done, attempt
from ..files import MARK, File, Tree
from ..findings import WARNING, Finding, Refusal
from ..outcome import Outcome
from .repository import Repository, expiry, fetch_key, is_due, renewed

SOURCE = "/etc/apt/sources.list.d/lockstep-kubernetes.list"
KEYRING = "/etc/apt/keyrings/lockstep-kubernetes.asc"
LOGIN = "/etc/apt/auth.conf.d/lockstep-kubernetes.conf"
_LOCKED = re.compile(
    r"Could not get lock|Unable to acquire|Unable to lock|lock was locked|is locked by"
)
_SIGNATURE = re.compile(r"not signed|signature|NO_PUBKEY|sqv|GPG error", re.IGNORECASE)
# In the words of gpgv and of sqv.
_EXPIRED = re.compile(r"EXPKEYSIG|Expired on")
_RENEW = "set lockstep_package_key to the URL of a current copy, such as a maintained minor's Release.key"


class Installed(NamedTuple):
    version: str
    held: bool


def installed(*names: str) -> dict[str, Installed]:
    listing = attempt(
        "dpkg-query", "-W", "-f", "${Package} ${db:Status-Abbrev} ${Version}\n", *names
    )
    rows = (line.split() for line in listing.out.splitlines())
    return {
        row[0]: Installed(row[2], row[1][0] == "h")
        for row in rows
        if len(row) == 3 and row[1][1:] == "i"
    }


def upstream(version: str) -> str:
    """1.33.0~rc.1-1.1 is a package of 1.33.0-rc.1."""
    return version.rsplit("-", 1)[0].replace("~", "-")


def source_text(url: str, keyring: str = KEYRING) -> str:
    return f"# {MARK} from the inventory.\ndeb [signed-by={keyring}] {url} /\n"


def login_text(repository: Repository) -> str | None:
    if not (login := repository.login):
        return None
    return f"machine {repository.url} login {login['user']} password {login['password']}\n"


def source_for(url: str, tree: Tree) -> str:
    """apt refuses one repository with two keys, so an entry of the user's own is used as it is."""
    folder = "/etc/apt/sources.list.d"
    others = [
        "/etc/apt/sources.list",
        *(f"{folder}/{n}" for n in tree.names(folder) if n.endswith((".list", ".sources"))),
    ]
    listed = re.compile(rf"(?m)^[^#\n]*{re.escape(url.rstrip('/'))}/?(\s|$)")
    return next(
        (path for path in others if path != SOURCE and listed.search(tree.read(path) or "")),
        SOURCE,
    )


def unreadable(url: str, update: Done, source: str = SOURCE) -> Refusal:
    """Why `apt-get update` has failed."""
    if _EXPIRED.search(update.err):
        fix = _RENEW if source == SOURCE else f"renew the key that {source} names"
        return Refusal(f"The key of {url} has expired (EXPKEYSIG): {update.text}", fix)
    if _SIGNATURE.search(update.err):
        fix = (
            "check lockstep_package_key. Debian 13 also refuses old signature formats: "
            "then use a mirror that is "
            "signed anew, or lockstep_packages: present. Lockstep never installs unverified packages"
        )
        return Refusal(f"apt refuses the signature of {url}: {update.text}", fix)
    return Refusal(f"apt cannot read {url}: {update.text}", "correct lockstep_package_repository")


class Apt:
    def __init__(self, proxy: Mapping[str, str], patience: float) -> None:
        self.proxy, self.patience = proxy, patience

    def _attempt(self, *command: str) -> Done:
        """A fresh host is often busy upgrading itself, so wait for its lock."""
        deadline = time.monotonic() + self.patience
        env = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", **self.proxy}
        while True:
            done = attempt(*command, env=env, timeout=3600)
            if not done.code or not _LOCKED.search(done.err):
                return done
            if time.monotonic() > deadline:
                cause = f"Another program held apt's lock for {self.patience:.0f} s: {done.text}"
                raise Refusal(cause, "let it finish and run again, or raise lockstep_timeout")
            time.sleep(1)

    def _run(self, *command: str) -> None:
        if (done := self._attempt(*command)).code:
            raise Refusal(
                f"`{' '.join(command)}` failed: {done.text}", "mend what apt names, and run again"
            )

    def keep_key(self, repository: Repository, outcome: Outcome) -> None:
        """With a key that has expired, every `apt update` on the host fails. The node itself runs on."""
        tree = Tree()
        if not tree.exists(SOURCE):
            return
        if (old := tree.read(KEYRING)) is None:
            self.add_repository(repository, outcome)
            return
        if (text := renewed(old, repository, self.proxy)) != old:
            tree.edit(KEYRING, text)
            outcome.write(tree)
        if is_due(text):
            day = time.strftime("%Y-%m-%d", time.gmtime(expiry(text)))
            message = (
                f"The repository's key is valid only until {day}, and no later copy of it could be "
                "fetched. After that day `apt update` can fail with EXPKEYSIG."
            )
            fix = f"{_RENEW}. If the repository has changed its key, also delete {KEYRING}"
            outcome.findings.append(Finding("package-key", WARNING, "expiry", message, fix))

    def add_repository(self, repository: Repository, outcome: Outcome) -> None:
        """Leaves apt as it was if the repository cannot be read or its signature is refused."""
        tree, url = Tree(), repository.url
        if (source := source_for(url, tree)) == SOURCE:
            if not outcome.check:
                tree.stage(KEYRING, File(fetch_key(repository, self.proxy)))
            tree.stage(SOURCE, File(source_text(url)))
            entry = login_text(repository)
            tree.stage(LOGIN, File(entry, 0o600, secret=True) if entry else None)
        outcome.write(tree)
        if outcome.check:
            return
        only = (
            f"-oDir::Etc::sourcelist={source}",
            "-oDir::Etc::sourceparts=-",
            "-oAPT::Get::List-Cleanup=0",
        )
        if (
            done := self._attempt("apt-get", "update", "-oAPT::Update::Error-Mode=any", *only)
        ).code:
            tree.undo()
            raise unreadable(url, done, source)

    def pin(self, name: str, version: str, url: str) -> str:
        """`name=VERSION`, for the newest package of an upstream version."""
        rows = (
            line.split("|") for line in self._attempt("apt-cache", "madison", name).out.splitlines()
        )
        offered = [row[1].strip() for row in rows if len(row) == 3]
        if matching := [found for found in offered if upstream(found) == version]:
            return f"{name}={matching[0]}"
        there = ", ".join(dict.fromkeys(map(upstream, offered))) or "none"
        raise Refusal(
            f"{url} has no {name} {version}. It has: {there}.",
            "correct lockstep_kubernetes_version",
        )

    def install(self, packages: Sequence[str]) -> None:
        # Another repository's fault need not stop us: the install says if something is missing.
        self._attempt("apt-get", "update")
        self._finish_earlier()
        self._install(*packages)

    def _finish_earlier(self) -> None:
        self._run("dpkg", "--force-confold", "--configure", "--pending")

    def _install(self, *words: str) -> None:
        self._run(
            "apt-get", "install", "--yes", "--no-remove", "--no-install-recommends", "--allow-downgrades",
            "--allow-change-held-packages", "-oDpkg::Options::=--force-confold", *words,
        )  # fmt: skip

    def hold(self, names: Sequence[str]) -> None:
        self._run("apt-mark", "hold", *names)
