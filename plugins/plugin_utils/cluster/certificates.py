"""Which of a node's certificates run out, and who can renew them."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from ...module_utils.findings import WARNING, Finding
from ...module_utils.observe.certificates import (
    AUTHORITIES,
    ISSUED,
    KUBELET_CLIENT,
    KUBELET_SERVING,
)
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.membership import KUBELET_CONF
from ..kubernetes.certificates import Certificate, read
from ..model.located import Place, listing

CODE = "certificate-expiry"
RENEW = "run the playbook lockstep.kubeadm.certificates"
NEW_CA = "replace that CA as Kubernetes' manual describes; Lockstep does not"


class HostCertificate(NamedTuple):
    """A certificate in a node's file."""

    path: str
    certificate: Certificate
    # Whether the node has the key that signed it.
    renewable: bool = True


def clock(facts: NodeFacts) -> datetime:
    return datetime.fromtimestamp(facts.time, UTC)


def _in(facts: NodeFacts, path: str) -> list[Certificate]:
    return read(facts.certificates.pems.get(path, ""))


def authorities(facts: NodeFacts) -> dict[str, HostCertificate]:
    """A CA's file may hold the old certificate beside the new one."""
    paths = {name: f"{facts.certificates.folder}/{name}.crt" for name in AUTHORITIES}
    return {
        name: HostCertificate(path, max(found, key=lambda certificate: certificate.ends))
        for name, path in paths.items()
        if (found := _in(facts, path))
    }


def issued(facts: NodeFacts) -> dict[str, HostCertificate]:
    """By kubeadm's names."""
    own = facts.certificates
    signers = authorities(facts)
    found = {}
    for name, kind in ISSUED.items():
        path = kind.path(own.folder)
        signer = signers.get(kind.authority)
        for certificate in _in(facts, path)[:1]:
            ours = signer is not None and signer.certificate.subject == certificate.issuer
            found[name] = HostCertificate(path, certificate, ours and kind.authority in own.signers)
    return found


def kubelet_client(facts: NodeFacts) -> HostCertificate | None:
    """One in kubelet.conf is read at each start, even where the kubelet has a newer one."""
    found = (
        HostCertificate(p, c) for p in (KUBELET_CONF, KUBELET_CLIENT) for c in _in(facts, p)[:1]
    )
    return min(found, key=lambda held: held.certificate.ends, default=None)


def kubelet_serving(facts: NodeFacts) -> HostCertificate | None:
    """The one that a kubelet has signed itself, with a CA that it made for the purpose."""
    found = _in(facts, KUBELET_SERVING)
    return (
        HostCertificate(KUBELET_SERVING, found[0]) if found and "-ca@" in found[0].issuer else None
    )


def _vital(facts: NodeFacts) -> list[HostCertificate]:
    return list(filter(None, [*issued(facts).values(), kubelet_client(facts)]))


def expired(facts: NodeFacts) -> list[HostCertificate]:
    """Of those that the node needs."""
    return [held for held in _vital(facts) if held.certificate.ends < clock(facts)]


def expiring_authorities(host: str, facts: NodeFacts) -> Iterator[Finding]:
    for path, certificate, _renewable in authorities(facts).values():
        if fault := certificate.fault(clock(facts)):
            message = f"This CA {fault[1]}, and all that it has signed with it."
            finding = Place("", path).finding(fault[0], CODE, path, message, NEW_CA)
            yield replace(finding, host=host)


def warnings(host: str, facts: NodeFacts) -> Iterator[Finding]:
    """One for each node, since its certificates are of one age."""
    now = clock(facts)
    if ending := [held for held in _vital(facts) if held.certificate.fault(now)]:
        path, first, _renewable = min(ending, key=lambda held: held.certificate.ends)
        others = listing((held.path for held in ending if held.path != path), 3)
        message = f"The certificate in {path} {(first.fault(now) or ('', ''))[1]}."
        message += f" So do, or soon will, those in {others}." if others else ""
        yield Finding(CODE, WARNING, path, message, RENEW, host=host)
    if issued(facts):
        yield from (replace(f, severity=WARNING) for f in expiring_authorities(host, facts))


def to_be_signed(held: HostCertificate) -> str:
    """What an external CA must be asked for."""
    names = ", ".join(held.certificate.names)
    return f"{held.path}: {held.certificate.subject}" + (f", for {names}" if names else "")
