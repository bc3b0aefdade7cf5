"""The files that flags name, before anything restarts: is each there, usable, and the same on all nodes?"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe import references
from ...module_utils.observe.certificates import AUTHORITIES, ISSUED, with_key
from ...module_utils.observe.references import ENCRYPTION, SIGNING_KEY, TOKEN_KEYS
from ..kubernetes.version import Minor
from ..model.config import KUBELET
from ..model.located import listing
from ..rules import contents
from .reading import Read, Reading

# What goes wrong if nodes have different ones.
_MUST_AGREE = {
    ENCRYPTION: "A Secret that one API server writes may be unreadable through another.",
    SIGNING_KEY: "A token from one API server may be refused by another.",
    TOKEN_KEYS: "A token that one API server accepts may be refused by another.",
}


def made_by_kubeadm(pki: str) -> set[str]:
    pairs = [
        *(f"{pki}/{name}.crt" for name in AUTHORITIES),
        *(i.path(pki) for i in ISSUED.values()),
    ]
    return {f"{pki}/sa.key", f"{pki}/sa.pub", *(path for one in pairs for path in with_key(one))}


def _missing(read: Read) -> Finding:
    how = "leads to" if read.nested else "names"
    message = (
        f"--{read.flag} of {read.component} {how} {read.where}, and the host has no such file. "
        "The component would not start."
    )
    fix = "put it there; or give the flag the file itself, as {src: PATH}, and Lockstep ships it"
    if references.is_shipped(read.file.path):
        fix = "run site, which ships it"
    return Finding("file-missing", ERROR, read.flag, message, fix, read.where)


def of_node(
    host: str, reading: Reading, minor: Minor | None = None, coming: Collection[str] = ()
) -> Iterator[Finding]:
    """A file that the component runs with is known to be usable. `coming` are made before its start."""
    for read in reading.all():
        file = read.file
        found = []
        if file.digest is None and file.path not in coming:
            found = [_missing(read)]
        elif file.pending and file.text and file.path not in reading.shipped:
            faults = contents.check("" if read.nested else read.flag, read.where, file.text, minor)
            # The component has the last word on a user's file, so this must be one that can be accepted.
            found = [
                replace(f, code="value-invalid") if f.code == "yaml-syntax" else f for f in faults
            ]
        yield from (replace(finding, host=host) for finding in found)


def _is_shared(read: Read) -> bool:
    """Not a node's own certificate, key or kubeconfig."""
    own = references.PER_NODE.search(read.flag) or read.component == KUBELET
    return not (own or (read.nested and read.file.path.endswith((".crt", ".key", ".pem", ".conf"))))


def between_nodes(readings: Mapping[str, Reading]) -> Iterator[Finding]:
    seen: dict[str, tuple[Read, dict[str, dict[str, None]]]] = {}
    for host, reading in readings.items():
        for read in filter(_is_shared, reading.all()):
            if read.file.digest:
                versions = seen.setdefault(read.file.path, (read, {}))[1]
                versions.setdefault(read.file.digest, {})[host] = None
    for read, versions in seen.values():
        if len(versions) > 1:
            sides = "; ".join(f"one on {listing(hosts)}" for hosts in versions.values())
            harm = "" if read.nested else _MUST_AGREE.get(read.flag, "")
            message = (
                f"{read.where}, for --{read.flag}, has {len(versions)} contents: {sides}. {harm}"
            )
            fix = "give every node the same file" + (", with all of their keys" if harm else "")
            severity = ERROR if harm else WARNING
            yield Finding("file-differs", severity, read.flag, message.strip(), fix, read.where)
