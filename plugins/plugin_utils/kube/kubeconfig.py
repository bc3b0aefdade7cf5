"""A kubeconfig, read as kubectl reads it, with a file and line for every fault."""

import base64
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ...module_utils.findings import Finding, Refusal
from ..files.loader import documents
from ..files.text import LARGEST
from ..model.located import Located, listing, nearest

_T = TypeVar("_T")
_KINDS = {str: "text", bool: "true or false", list: "a list", dict: "a mapping"}


@dataclass(frozen=True)
class Entry:
    """A mapping in a kubeconfig. Messages never quote its values, since some are secrets."""

    source: Located

    def fault(self, key: str, problem: str, fix: str = "correct it") -> Refusal:
        at = self.source.child(key) if key in self.source.value else self.source
        return Refusal(f"{at.place.file}:{at.place.line}: {key} {problem}.", fix)

    def get(self, key: str, default: _T) -> _T:
        value: Any = self.source.value.get(key)
        if value is None:
            return default
        if isinstance(default, str) and type(value) is int:
            value = str(value)
        if not isinstance(value, type(default)):
            raise self.fault(key, f"must be {_KINDS[type(default)]}")
        return value

    def child(self, key: str) -> "Entry":
        found = self.get(key, dict[str, Any]())
        return Entry(self.source.child(key) if found else self.source.holding({}))

    def children(self, key: str) -> list["Entry"]:
        if not all(isinstance(item, dict) for item in self.get(key, list[Any]())):
            raise self.fault(key, "must be a list of mappings")
        present = self.source.value.get(key)
        return [Entry(item) for item in self.source.child(key).elements()] if present else []

    def path(self, key: str) -> Path:
        """A relative path begins at the kubeconfig's folder."""
        return Path(self.source.place.file or "").absolute().parent / self.get(key, "")

    def file(self, key: str) -> bytes:
        if not self.get(key, ""):
            return b""
        try:
            with self.path(key).open("rb") as opened:
                return opened.read(LARGEST)
        except (OSError, ValueError) as error:
            problem = f"names {self.path(key)}: {getattr(error, 'strerror', error)}"
            raise self.fault(key, problem, "correct the path") from None

    def pem(self, key: str) -> str:
        """From `KEY-data`, or else from the file that `KEY` names."""
        try:
            data = base64.b64decode("".join(self.get(f"{key}-data", "").split()), validate=True)
        except ValueError:
            raise self.fault(f"{key}-data", "is not base64", "copy the whole value again") from None
        return (data or self.file(key)).decode("ascii", "ignore")


@dataclass(frozen=True)
class Context:
    name: str
    namespace: str
    cluster: Entry
    user: Entry


def parse(data: bytes, name: str) -> Entry:
    faults: list[Finding] = []
    if len(data) > LARGEST:
        raise Refusal(f"{name} is larger than 10 MB.", "give a file such as admin.conf")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal(f"{name}:{line}: This is not UTF-8.", "save the file as UTF-8") from None
    found = list(documents(text, name, faults))
    if faults:
        raise Refusal(f"{name}:{faults[0].line}: {faults[0].message}", faults[0].fix)
    if found and not isinstance(found[0].value, dict):
        raise Refusal(f"{name} is not a kubeconfig.", "give a file such as admin.conf")
    return Entry(found[0] if found else Located({}))


def read(given: str | None) -> list[Entry]:
    """The given file, or those of $KUBECONFIG that exist, or ~/.kube/config."""
    names = [given] if given else os.environ.get("KUBECONFIG", "").split(os.pathsep)
    paths = [os.path.expanduser(name) for name in list(filter(None, names)) or ["~/.kube/config"]]
    files = []
    for path in filter(os.path.exists, paths):
        try:
            with open(path, "rb") as opened:
                files.append(parse(opened.read(LARGEST + 1), path))
        except OSError as error:
            raise Refusal(f"{path} cannot be read: {error.strerror}.", "check the path") from None
    if not files:
        raise Refusal(
            f"There is no kubeconfig at {listing(paths)}.",
            "give --kubeconfig; `site` writes one into ~/.kube/lockstep",
        )
    return files


def _named(files: Sequence[Entry], kind: str, name: str) -> Entry:
    """Where several files have a name, the first wins."""
    known = {
        entry.get("name", ""): entry
        for file in reversed(files)
        for entry in file.children(f"{kind}s")
    }
    if name in known:
        return known[name].child(kind)
    where = listing(file.source.place.file or "The kubeconfig" for file in files)
    guess = nearest(name, known)
    raise Refusal(
        f"{where} has no {kind} {name!r}." if name else f"{where} names no current {kind}.",
        f"did you mean {guess}?"
        if guess
        else f"choose one of {listing(known)}" + (" with --context" if kind == "context" else "")
        if known
        else "give a kubeconfig, such as a copy of /etc/kubernetes/admin.conf",
    )


def choose(files: Sequence[Entry], name: str | None = None) -> Context:
    name = name or next(filter(None, (file.get("current-context", "") for file in files)), "")
    context = _named(files, "context", name)
    user = context.get("user", "")
    cluster = _named(files, "cluster", context.get("cluster", ""))
    if not re.fullmatch(r"(https?://)?[\w.\[][!-~]*", cluster.get("server", "").strip(), re.ASCII):
        raise cluster.fault("server", "is not a URL", "write it as https://HOST:6443")
    return Context(
        name,
        context.get("namespace", "") or "default",
        cluster,
        _named(files, "user", user) if user else Entry(context.source.holding({})),
    )
