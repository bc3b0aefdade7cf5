"""Debian packages: a signed repository, exact versions, and holds."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence

from ..commands import Done
from ..files import MARK, File, Tree
from ..findings import WARNING, Finding, Refusal
from ..outcome import Outcome
from .manager import RENEW, Installed, Manager
from .repository import Repository, expiry, fetch_key, is_due, renewed

SOURCE = "/etc/apt/sources.list.d/lockstep-kubernetes.list"
KEYRING = "/etc/apt/keyrings/lockstep-kubernetes.asc"
LOGIN = "/etc/apt/auth.conf.d/lockstep-kubernetes.conf"
_SIGNATURE = re.compile(r"not signed|signature|NO_PUBKEY|sqv|GPG error", re.IGNORECASE)
# In the words of gpgv and of sqv.
_EXPIRED = re.compile(r"EXPKEYSIG|Expired on")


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
        fix = RENEW if source == SOURCE else f"renew the key that {source} names"
        return Refusal(f"The key of {url} has expired (EXPKEYSIG): {update.text}", fix)
    if _SIGNATURE.search(update.err):
        fix = (
            "check lockstep_package_key. Debian 13 also refuses old signature formats: "
            "then use a mirror that is "
            "signed anew, or lockstep_packages: present. Lockstep never installs unverified packages"
        )
        return Refusal(f"apt refuses the signature of {url}: {update.text}", fix)
    return Refusal(f"apt cannot read {url}: {update.text}", "correct lockstep_package_repository")


class Apt(Manager):
    name = "apt"
    package_of = {"conntrack": "conntrack", "ip": "iproute2"}  # noqa: RUF012
    _locked = re.compile(
        r"Could not get lock|Unable to acquire|Unable to lock|lock was locked|is locked by"
    )
    _environment = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}  # noqa: RUF012

    def installed(self, *names: str) -> dict[str, Installed]:
        listing = self.machine.attempt(
            "dpkg-query", "-W", "-f", "${Package} ${db:Status-Abbrev} ${Version}\n", *names
        )
        rows = (line.split() for line in listing.out.splitlines())
        return {
            row[0]: Installed(row[2], upstream(row[2]), row[1][0] == "h")
            for row in rows
            if len(row) == 3 and row[1][1:] == "i"
        }

    def keep_key(self, repository: Repository, outcome: Outcome) -> None:
        """With a key that has expired, every `apt update` on the host fails. The node itself runs on."""
        tree = self.machine.tree
        if not tree.exists(SOURCE):
            return
        if (old := tree.read(KEYRING)) is None:
            self.add_repository(repository, outcome)
            return
        if (text := renewed(self.machine, old, repository, self.proxy)) != old:
            tree.edit(KEYRING, text)
            outcome.write(tree)
        if is_due(self.machine, text):
            day = time.strftime("%Y-%m-%d", time.gmtime(expiry(text)))
            message = (
                f"The repository's key is valid only until {day}, and no later copy of it could be "
                "fetched. After that day `apt update` can fail with EXPKEYSIG."
            )
            fix = f"{RENEW}. If the repository has changed its key, also delete {KEYRING}"
            outcome.findings.append(Finding("package-key", WARNING, "expiry", message, fix))

    def add_repository(self, repository: Repository, outcome: Outcome) -> None:
        """Leaves apt as it was if the repository cannot be read or its signature is refused."""
        tree = self.machine.tree
        url = repository.url
        if (source := source_for(url, tree)) == SOURCE:
            if not outcome.check:
                tree.stage(KEYRING, File(fetch_key(self.machine, repository, self.proxy)))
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

    def _offers(self, name: str) -> dict[str, str]:
        listing = self._attempt("apt-cache", "madison", name).out
        found: dict[str, str] = {}
        for row in (line.split("|") for line in listing.splitlines()):
            if len(row) == 3:
                found.setdefault(upstream(row[1].strip()), f"{name}={row[1].strip()}")
        return found

    def install(self, packages: Sequence[str]) -> None:
        # Another repository's fault need not stop us: the install says if something is missing.
        self._attempt("apt-get", "update")
        self._finish_earlier()
        self._install(*packages)

    def _finish_earlier(self) -> None:
        self._run("dpkg", "--force-confold", "--configure", "--pending")

    def _install(self, *words: str) -> None:
        self._run(
            "apt-get",
            "install",
            "--yes",
            "--no-remove",
            "--no-install-recommends",
            "--allow-downgrades",
            "--allow-change-held-packages",
            "-oDpkg::Options::=--force-confold",
            *words,
        )

    def hold(self, names: Sequence[str]) -> None:
        self._run("apt-mark", "hold", *names)
