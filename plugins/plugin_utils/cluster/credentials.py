"""Changes that would cut off running pods or nodes: of who issues tokens, for whom, with which key, and of CAs."""

import base64
import hashlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes

from ...module_utils.findings import Finding
from ...module_utils.observe.named import NamedFile
from ...module_utils.observe.references import ENCRYPTION, SIGNING_KEY, TOKEN_KEYS
from ..kubernetes import certificates
from ..model.config import API_SERVER, ARGS, CONTROLLER_MANAGER
from ..model.flags import ISSUER
from ..model.located import Place, listing
from . import reading
from .encryption import UNSAFE
from .reading import Flags, Reading
from .site import Site

AUDIENCES = "api-audiences"
# With these, one API server reads or accepts what another has written.
SHARED_BY_SERVERS = tuple(
    (API_SERVER, flag) for flag in (ENCRYPTION, ISSUER, AUDIENCES, SIGNING_KEY, TOKEN_KEYS)
)
# Each with the CA that it must have, and who rests on that.
AUTHORITIES = {
    (API_SERVER, "client-ca-file"): ("ca.crt", "every kubelet and the admin's kubeconfig"),
    (API_SERVER, "requestheader-client-ca-file"): ("front-proxy-ca.crt", "aggregated APIs"),
    (CONTROLLER_MANAGER, "root-ca-file"): ("ca.crt", "every pod that calls the API"),
}
# A kubelet renews a pod's token within this many seconds, unless the pod has asked for a longer life.
_RENEWED_WITHIN = 3600
_BLOCK = re.compile(r"-----BEGIN ([A-Z ]+)-----[^-]*-----END \1-----")


class Tokens(NamedTuple):
    """What an API server puts into a token, and what it looks for in one."""

    signs: Sequence[str]
    accepts: Sequence[str]


def _id_of(kind: str, pem: bytes) -> str:
    """As the API server names a key."""
    key: PublicKeyTypes
    if kind == "CERTIFICATE":
        key = x509.load_pem_x509_certificate(pem).public_key()
    elif "PRIVATE" in kind:
        key = serialization.load_pem_private_key(pem, None).public_key()
    else:
        key = serialization.load_pem_public_key(pem)
    der = key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return base64.urlsafe_b64encode(hashlib.sha256(der).digest()).decode().rstrip("=")


def _key_ids(files: Sequence[NamedFile]) -> Iterator[str]:
    for match in (match for file in files for match in _BLOCK.finditer(file.text or "")):
        try:
            yield _id_of(match[1], match[0].encode())
        except (ValueError, TypeError, UnsupportedAlgorithm):  # The API server passes over it too.
            continue


def _issuers(flags: Flags) -> Tokens:
    return Tokens(flags.get(ISSUER, ())[:1], flags.get(ISSUER, ()))


def _audiences(flags: Flags) -> Tokens:
    given = [name for value in flags.get(AUDIENCES, ()) for name in value.split(",") if name]
    return Tokens(given or flags.get(ISSUER, ()), given or flags.get(ISSUER, ()))


def _keys(view: Reading) -> Tokens:
    return Tokens(
        *(list(_key_ids(view.given_to(API_SERVER, f))) for f in (SIGNING_KEY, TOKEN_KEYS))
    )


def keys_may_change(site: Site) -> bool:
    """A node sends its private key only then."""
    views = (reading.as_it_is(site.members[host]) for host in site.control_plane)
    files = (file for view in views for file in view.named.files.get(API_SERVER, {}).values())
    return any("PRIVATE KEY" in (file.text or "") for file in files)


def _shares(one: Collection[str], other: Collection[str]) -> bool:
    return bool(set(one) & set(other))


def _retired(
    site: Site, flag: str, place: Place, hosts: list[str], names: Collection[str]
) -> Finding:
    age = min(site.members[host].process(API_SERVER).age for host in hosts)
    message = f"--{flag} would no longer accept {listing(sorted(names))}."
    if age >= _RENEWED_WITHIN:
        message += " Tokens in Secrets, and pods that never read theirs anew, may still need that."
        return place.warning(UNSAFE, flag, message, "restart such pods, and make such Secrets anew")
    message += " Pods may have tokens that need it: a kubelet renews each within an hour."
    fix = (
        f"wait {(_RENEWED_WITHIN - age) // 60 + 1:.0f} min; or restart all pods, and add "
        f"{UNSAFE}:{flag} to lockstep_allow"
    )
    return place.error(UNSAFE, flag, message, fix)


def _judge(
    site: Site, flag: str, have: Mapping[str, Tokens], wanted: Tokens, way: str
) -> Iterator[Finding]:
    place = site.cluster.config.place(ARGS, API_SERVER, flag)
    have = {host: own for host, own in have.items() if own.signs}
    if not (have and wanted.signs):
        return
    if cut := [own.signs for own in have.values() if not _shares(own.signs, wanted.accepts)]:
        message = (
            f"Running pods have tokens with {listing(cut[0])}, which --{flag} would no longer accept. "
            "kube-proxy and the network plugin would get Unauthorized."
        )
        yield place.error(UNSAFE, flag, message, way)
    elif len(have) > 1 and not all(_shares(wanted.signs, own.accepts) for own in have.values()):
        message = f"The first API server to restart would issue tokens with {wanted.signs[0]}, which the others refuse."
        yield place.error(UNSAFE, flag, message, way)
    elif retired := {name for own in have.values() for name in own.accepts} - set(wanted.accepts):
        yield _retired(
            site, flag, place, [h for h in have if _shares(have[h].accepts, retired)], retired
        )


def _of_flags(site: Site, flags: Flags) -> Iterator[Finding]:
    running = {
        host: reading.running_flags(site.members[host], API_SERVER) for host in site.control_plane
    }
    old, new = (
        next(iter(side.get(ISSUER, ())), "OLD") for side in (running[site.layout.leader], flags)
    )
    way = f"run site with {ISSUER}: [{old}, {new}]; then with [{new}, {old}]; and an hour later with {new} alone"
    yield from _judge(
        site, ISSUER, {h: _issuers(own) for h, own in running.items()}, _issuers(flags), way
    )
    if any(AUDIENCES in own for own in (flags, *running.values())):
        both = dict.fromkeys(
            [*_audiences(flags).signs, *_audiences(running[site.layout.leader]).signs]
        )
        way = f"run site with {AUDIENCES}: {','.join(both)}; and drop the former an hour later"
        have = {host: _audiences(own) for host, own in running.items()}
        yield from _judge(site, AUDIENCES, have, _audiences(flags), way)


def _of_keys(site: Site, view: Reading) -> Iterator[Finding]:
    seen = {
        host: site.inspection.token_keys.get(site.members[host].identity.name)
        for host in site.control_plane
    }
    have = {host: Tokens([own.signs], own.accepts) for host, own in seen.items() if own}
    way = (
        f"add the new public key to {TOKEN_KEYS} and run site; then make it the signing key and run "
        "site; and drop the former an hour later"
    )
    wanted = _keys(view)
    if wanted.signs and not _shares(wanted.signs, wanted.accepts):
        message = f"--{TOKEN_KEYS} lacks the public half of the signing key, so no new token would be accepted."
        yield site.cluster.config.place(ARGS, API_SERVER, SIGNING_KEY).error(
            UNSAFE, TOKEN_KEYS, message, way
        )
    else:
        yield from _judge(site, TOKEN_KEYS, have, wanted, way)


def _of_authorities(site: Site, host: str, view: Reading) -> Iterator[Finding]:
    held = site.facts[host].certificates
    for (component, flag), (name, users) in AUTHORITIES.items():
        own = certificates.blocks(held.pems.get(f"{held.folder}/{name}", ""))
        # Pods must trust whoever has signed the certificate that the API server shows.
        if flag == "root-ca-file" and "tls-cert-file" in site.cluster.config.args(API_SERVER):
            continue
        for file in view.given_to(component, flag):
            if own and file.pending and file.text and not own & certificates.blocks(file.text):
                message = f"--{flag} would lack the cluster's own {name}, and so cut off {users}."
                fix = f"add the content of {held.folder}/{name} to that file"
                yield site.cluster.config.place(ARGS, component, flag).error(
                    UNSAFE, flag, message, fix
                )


def refusals(site: Site, readings: Mapping[str, Reading]) -> Iterator[Finding]:
    """`readings` has what the members of the control plane will read."""
    found: list[Finding] = []
    for host, view in readings.items():
        found += [*_of_flags(site, view.flags[API_SERVER]), *_of_keys(site, view)]
        found += _of_authorities(site, host, view)
    return iter(dict.fromkeys(found))
