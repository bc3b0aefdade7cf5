"""Encryption at rest. No API server may write with a key that another cannot read, and none may lose
a key that stored data needs.

The inventory's keys get there in stages. A file of the user's own is only judged.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe.observed import NOT_RUNNING
from ...module_utils.observe.references import ENCRYPTION
from ...module_utils.observe.stored import SECRETS, ReadStored, StoredPrefixes
from ..inventory.shipping import encryption_text
from ..model import keyring
from ..model.config import API_SERVER, ARGS, INIT
from ..model.keyring import IDENTITY, SECRETBOX, Key, Keyring, Keys
from ..model.located import Place, listing
from . import protections, reading
from .model import Member
from .reading import Reading
from .site import Site

UNSAFE = "change-unsafe"
# By host. None where it is not known.
Rings = Mapping[str, Keyring | None]
# The encryption file for each host.
Roll = Mapping[str, str]
_REWRITE = "rewrite them with `kubectl get {} -A -o json | kubectl replace -f -`"


class Rewrite(NamedTuple):
    key: str
    # The prefixes that are to go.
    former: Sequence[str]


@dataclass(frozen=True)
class KeyStages:
    """The stages before the run's ordinary roll, the file that goes with that roll, and the stages after it."""

    before: Sequence[Roll | Rewrite] = ()
    along: Roll = field(default_factory=dict, repr=False)
    after: Sequence[Roll | Rewrite] = ()


def _parsed(text: str | None) -> Keyring | None:
    try:
        return None if text is None else keyring.read(text)
    except ValueError:
        return None


def _to_be_read(view: Reading) -> Keyring | None:
    if not any(view.flags.get(API_SERVER, {}).get(ENCRYPTION, ())):
        return Keyring()
    return next((_parsed(file.text) for file in view.given_to(API_SERVER, ENCRYPTION)), None)


def _loaded(member: Member) -> Keyring | None:
    """One that is down counts with what it would start with."""
    if member.process(API_SERVER).error == NOT_RUNNING:
        return _to_be_read(reading.as_it_is(member))
    if not any(reading.running_flags(member, API_SERVER).get(ENCRYPTION, ())):
        return Keyring()
    return _parsed(member.facts.named.loaded)


def loaded(site: Site) -> Rings:
    return {host: _loaded(site.members[host]) for host in site.control_plane}


def _has_our_file(member: Member) -> bool:
    return keyring.PATH in reading.flags_in(member.facts.files.texts.get(API_SERVER)).get(
        ENCRYPTION, ()
    )


def is_staged(site: Site) -> bool:
    """Whether the inventory has keys, or has dropped them and names no file in their place."""
    if site.leader.host.settings.encryption_keys:
        return True
    own = site.cluster.config.arg(API_SERVER, ENCRYPTION)
    return not own and any(_has_our_file(site.members[host]) for host in site.control_plane)


def question(site: Site) -> ReadStored | None:
    """etcd is read only for the inventory's keys, or when a file's are about to change."""
    have = loaded(site)
    members = [site.members[host] for host in site.control_plane]
    views = [view(member) for member in members for view in (reading.as_it_is, reading.of_new_node)]
    rings = {*have.values(), *map(_to_be_read, views)}
    if len(rings) < 2 and not is_staged(site):
        return None
    everything = any(name != SECRETS for ring in rings if ring for name in ring.resources)
    keys = site.leader.host.settings.encryption_keys
    return ReadStored(everything, keys[0].prefix if keys else "")


def _place(site: Site) -> Place:
    own = site.leader.host
    return (
        own.place("encryption_keys")
        if is_staged(site)
        else own.configs[INIT].place(ARGS, API_SERVER, ENCRYPTION)
    )


def _unread(site: Site, stored: StoredPrefixes) -> Finding:
    message = f"etcd cannot be read, so it is not known which keys its data needs: {stored.error}"
    return _place(site).error("unverified", "encryption", message, "get etcd running")


def _dropped(
    site: Site, have: Sequence[Keys], kept: Collection[Key], stored: Collection[str]
) -> Iterator[Finding]:
    """Of the inventory's keys."""
    lost = {key for keys in have for key in keys if key not in kept}
    needed = {
        key.prefix for key in lost if key.prefix in stored or any(key == keys[0] for keys in have)
    }
    needed |= set(stored) - {key.prefix for key in kept}
    for prefix in sorted(needed):
        name = keyring.name_in(prefix)
        if any(key.prefix == prefix for key in kept):
            message = f"The key {name} has another secret than Secrets were stored with, so they would be lost."
            fix = "put its secret back, and add the new one in front of it under a new name"
        else:
            message = f"Secrets are stored with the key {name}, and the inventory does not have it."
            fix = f"keep {name} behind the new key and run site, which rewrites the Secrets. Then drop it"
        yield _place(site).error(UNSAFE, name, message, fix)


def _stages(
    have: Mapping[str, Keys | None], full: Keys, stored: Collection[str]
) -> Iterator[Roll | Rewrite]:
    """Up to where all write with the first of `full`, and nothing is stored with another."""
    known = [keys for keys in have.values() if keys]
    writers = {keys[0] for keys in known}
    unsure = len(known) < len(have) and writers - {full[0]}
    if len(have) > 1 and (unsure or any(full[0] not in keys for keys in known)):
        yield {host: encryption_text(((keys or known[0])[0], *full)) for host, keys in have.items()}
    yield dict.fromkeys(have, encryption_text(full))
    former = [key.prefix for key in full[1:]]
    if writers != {full[0]} or set(former) & set(stored):
        yield Rewrite(str(full[0]), former)


def staging(site: Site, out: list[Finding]) -> KeyStages:
    if not is_staged(site):
        return KeyStages()
    rings = loaded(site)
    stored = site.inspection.stored
    have = {host: ring.keys() if ring else None for host, ring in rings.items()}
    # Where it is not known what a server has loaded, its file has the keys that must not be lost.
    likely = (ring or _to_be_read(reading.as_it_is(site.members[h])) for h, ring in rings.items())
    known = [ring.keys() for ring in likely if ring]
    stated = site.leader.host.settings.encryption_keys
    prefixes = stored.prefixes.get(SECRETS, ())
    wanted = (*stated, IDENTITY)
    # What the inventory cannot state stays until the Secrets are rewritten.
    carried = [key for keys in known for key in keys if not stated or key.provider != SECRETBOX]
    full = tuple(dict.fromkeys([*(stated or [IDENTITY]), *carried, IDENTITY]))
    if not stated and (any(keys[0] != IDENTITY for keys in known) or any(prefixes)):
        message = "The inventory has no encryption keys, so this run would store every Secret in the clear."
        out.append(protections.refusal("encryption", message, _place(site)))
    if site.layout.offline and not stated:
        message = "The API is down, so the Secrets cannot be rewritten before their keys go."
        fix = "put the keys back into the inventory, at least until the control plane runs"
        out.append(_place(site).error(UNSAFE, "encryption", message, fix))
    if site.layout.offline:
        # With nothing known of the data, each keeps all that it has.
        return KeyStages(
            along={h: encryption_text((*(keys or ()), *full)) for h, keys in have.items() if stated}
        )
    if stored.error:
        # With no key to change, this may be the run that mends etcd.
        same = set(known) == {wanted}
        out.append(replace(_unread(site, stored), severity=WARNING if same else ERROR))
    out += _dropped(site, known, full, prefixes)
    out += _of_other_resources(site, rings)
    stages = list(_stages(have, full, prefixes))
    if not stated:
        return KeyStages(before=stages)
    if full != wanted:
        stages.append(dict.fromkeys(have, encryption_text(wanted)))
    first, *rest = stages
    return KeyStages(along={} if isinstance(first, Rewrite) else first, after=rest)


def _of_other_resources(site: Site, rings: Rings) -> Iterator[Finding]:
    """The inventory's keys are for Secrets alone, so a file that they replace must be done with the rest."""
    only_secrets = dict.fromkeys(rings, Keyring())
    patterns = {name for ring in rings.values() if ring for name in ring.resources} - {SECRETS}
    stored = {name: own for name, own in site.inspection.stored.prefixes.items() if name != SECRETS}
    return _unsafe(_place(site), rings, only_secrets, sorted(patterns), stored)


def _lost(place: Place, name: str, resource: str, why: str) -> Finding:
    message = f"{why} with {name}, and the new encryption settings cannot read that."
    rewrite = _REWRITE.format("RESOURCE" if "*" in resource else resource)
    fix = f"keep {name} behind what is to write and run site; {rewrite}; then drop it"
    return place.error(UNSAFE, name, message, fix)


def _unreadable(place: Place, resource: str, prefix: str) -> Finding:
    return _lost(place, keyring.name_in(prefix), resource, f"etcd has {resource} that are stored")


def _of_new_keys(
    place: Place, resource: str, have: Rings, keys: Keys, stored: Sequence[str]
) -> Iterator[Finding]:
    """One resource, were an API server to get `keys` for it."""
    had = [ring.keys(resource) for ring in have.values() if ring]
    writers = {own[0] for own in had}
    for key in writers.difference(keys):
        yield _lost(place, str(key), resource, f"An API server writes {resource}")
    # A key that is dropped may have left its name to one with another secret.
    kept = {*keys, *writers}
    dropped = {key.prefix for own in had for key in own if key not in kept}
    readable = {key.prefix for key in kept} - dropped
    yield from (_unreadable(place, resource, prefix) for prefix in stored if prefix not in readable)
    writer = keys[0]
    proved = len(had) == len(have) or writer.prefix in stored
    all_read_it = proved and all(writer in own for own in had)
    if len(have) > 1 and not all_read_it and writer not in writers:
        message = (
            f"One API server would write {resource} with {writer} while another may not read that."
        )
        fix = f"put {writer} in second place and run site; then move it to the first, and run site again"
        yield place.error(UNSAFE, str(writer), message, fix)


def _unsafe(
    place: Place,
    have: Rings,
    wanted: Rings,
    resources: Sequence[str],
    stored: Mapping[str, Sequence[str]],
) -> Iterator[Finding]:
    new = [ring for ring in wanted.values() if ring]
    for resource in resources:
        prefixes = stored.get(resource.partition(".")[0], ())
        for keys in dict.fromkeys(ring.keys(resource) for ring in new):
            yield from _of_new_keys(place, resource, have, keys, prefixes)
    # Those under a wildcard have no name of their own in the file.
    unnamed = stored.keys() - {resource.partition(".")[0] for resource in resources}
    for ring in new:
        readable = {"", *(key.prefix for _pattern, keys in ring.entries for key in keys)}
        for resource in unnamed:
            for prefix in set(stored[resource]) - readable:
                yield _unreadable(place, resource, prefix)


def _decrypted(site: Site, have: Rings, changed: Mapping[str, Keyring]) -> Iterator[Finding]:
    """For the resources that an API server encrypts now, and would write in the clear."""
    resources = set()
    for host, new in changed.items():
        if ring := have[host]:
            encrypted = [name for name in ring.resources if ring.keys(name)[0] != IDENTITY]
        else:
            encrypted = [SECRETS] if any(site.inspection.stored.prefixes.get(SECRETS, ())) else []
        resources |= {name for name in encrypted if new.keys(name)[0] == IDENTITY}
    if resources:
        message = (
            f"After this run, the API server would store {listing(sorted(resources))} in the clear."
        )
        yield protections.refusal("encryption", message, _place(site))


def unseen_edit(site: Site, restarting: Collection[str]) -> Iterator[Finding]:
    """For API servers that are to restart with a file that nobody can compare with the keys that they have."""
    members = (site.members[host] for host in site.control_plane if host in restarting)
    unknown = [
        member.host.name
        for member in members
        if member.process(API_SERVER).error != NOT_RUNNING and not _loaded(member)
    ]
    if unknown and not is_staged(site):
        message = (
            f"The encryption file has changed since the API server on {listing(unknown)} began, and no run "
            "has seen it before. If a key has kept its name and lost its secret, a restart loses the Secrets."
        )
        fix = "compare it with your copy of the former file, and add unverified:encryption-file to lockstep_allow"
        yield _place(site).error("unverified", "encryption-file", message, fix)


def of_own_file(site: Site, readings: Mapping[str, Reading]) -> Iterator[Finding]:
    """What the API servers would read at a restart, against what they run with."""
    have = loaded(site)
    wanted = {host: _to_be_read(readings[host]) for host in have if host in readings}
    changed = {host: ring for host, ring in wanted.items() if ring and ring != have[host]}
    if not changed:
        return
    yield from _decrypted(site, have, changed)
    # With no API nothing is known of the data, and only the keys that write are guarded.
    stored = site.inspection.stored
    if stored.error:
        yield _unread(site, stored)
    patterns = (
        name for ring in (*have.values(), *changed.values()) if ring for name in ring.resources
    )
    resources = list(dict.fromkeys([SECRETS, *patterns]))
    yield from dict.fromkeys(_unsafe(_place(site), have, changed, resources, stored.prefixes))
