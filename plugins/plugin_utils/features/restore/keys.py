"""Whether the API servers will be able to read the restored data, and the keys that they need for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ....module_utils.findings import Finding
from ....module_utils.observe.references import ENCRYPTION, on_host
from ....module_utils.observe.stored import SECRETS
from ...cluster import reading
from ...cluster.site import Site
from ...inventory.shipping import encryption_text
from ...model import ciphers, keyring
from ...model.config import API_SERVER, INIT
from ...model.keyring import IDENTITY, Key, Keyring, Keys
from ...model.located import listing
from ...rules import pods
from ..backup import planner as backup
from ..backup.archives import CODE, Opened, Sample
from .refusals import planes_of
from .site import RestoreSite


class Need(NamedTuple):
    """What a resource's data can be read with: a key of the archive, or any key that opens a sample."""

    resource: str
    proof: Key | Sample

    def is_met_by(self, key: Key) -> bool:
        if isinstance(self.proof, Key):
            return key == self.proof
        same_name = key.prefix == self.proof.prefix
        return same_name and ciphers.opens(key, self.proof.path, self.proof.value)


class EncryptionFile(NamedTuple):
    """The file that a host's API server will start with, if the restore brings it none."""

    # On the host. Empty if the API server has no such flag.
    path: str
    # None if the file is missing or cannot be understood.
    ring: Keyring | None


@dataclass(frozen=True)
class KeyPlan:
    # The encryption file that a host gets, by host and path.
    files: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    findings: list[Finding] = field(default_factory=list)


def _parsed(text: str | None) -> Keyring | None:
    try:
        return keyring.read(text or "")
    except ValueError:
        return None


def _archives_ring(opened: Opened) -> Keyring:
    return next(iter(opened.keyrings.values()), Keyring())


def _encryption_file(site: RestoreSite, opened: Opened, name: str) -> EncryptionFile:
    host = site.hosts[name]
    named = site.facts[name].named
    if name in site.members:
        manifest = site.manifests[name][API_SERVER]
        flags = reading.flags_in(manifest)
        mounts = dict(backup.mounts_in(manifest))
        shipped = named.shipped
    else:
        flags = host.configs[INIT].args(API_SERVER)
        mounts = pods.mounts(host.configs[INIT], API_SERVER)
        shipped = host.shipped
    in_pod = ("", *flags.get(ENCRYPTION, ()))[-1]
    if not in_pod:
        return EncryptionFile("", Keyring())
    # Where only a patch of kubeadm mounts it, that patch comes with the archive.
    path = on_host(in_pod, mounts) or next(iter(opened.keyrings), in_pod)
    if path in opened.keyrings:
        return EncryptionFile(path, opened.keyrings[path])
    seen = named.files.get(API_SERVER, {}).get(in_pod)
    return EncryptionFile(path, _parsed(shipped.get(path) or (seen.text if seen else None)))


def _readers(ring: Keyring, resource: str) -> Keys:
    """Return the keys that the API server would try for a resource."""
    if resource == SECRETS or "." in resource:
        return ring.keys(resource)
    # etcd does not say which group one of Kubernetes' own resources is in.
    for pattern, keys in ring.entries:
        if pattern.partition(".")[0] == resource:
            return keys
    wildcards = [keys for pattern, keys in ring.entries if pattern.startswith("*")]
    return (*(key for keys in wildcards for key in keys), IDENTITY)


def _needs(opened: Opened, ring: Keyring) -> list[Need]:
    if opened.samples is not None:
        return [Need(sample.resource, sample) for sample in opened.samples]
    saved = _archives_ring(opened)
    resources = dict.fromkeys([SECRETS, *saved.resources, *ring.resources])
    return [Need(resource, key) for resource in resources for key in saved.keys(resource)]


def unmet_needs(opened: Opened, ring: Keyring) -> list[Need]:
    return [
        need
        for need in _needs(opened, ring)
        if not any(map(need.is_met_by, _readers(ring, need.resource)))
    ]


def _can_read(opened: Opened, ring: Keyring | None) -> bool:
    return ring is not None and not unmet_needs(opened, ring)


def _inventorys_text(site: Site, opened: Opened, name: str, file: EncryptionFile) -> str | None:
    """Return what the inventory has for this file. Lockstep's own also gets other keys that the data needs."""
    if file.path != keyring.PATH:
        return site.hosts[name].shipped.get(file.path)
    present = (file.ring or Keyring()).keys()
    needs = _needs(opened, Keyring())
    others = [key for key in (*present, *_archives_ring(opened).keys()) if key != IDENTITY]
    needed = [key for key in others if any(need.is_met_by(key) for need in needs)]
    stated = site.hosts[name].settings.encryption_keys or present
    return encryption_text((*stated, *needed, IDENTITY))


def _fix(opened: Opened, file: EncryptionFile, key: str) -> str:
    secret = "with the secret that it had then"
    if opened.keyrings:
        secret = f"as it is in the archive's files{next(iter(opened.keyrings))}"
    if file.path == keyring.PATH:
        return f"add {key} to the end of lockstep_encryption_keys, {secret}"
    if file.path:
        return f"add {key} to {file.path}, or to the inventory's copy of that file, {secret}"
    return (
        f"put {key} into lockstep_encryption_keys or your own encryption file, {secret}. "
        "If the host is a node, run site before the restore"
    )


def _refusals(
    site: Site, opened: Opened, name: str, file: EncryptionFile, ring: Keyring | None
) -> Iterator[Finding]:
    place = site.hosts[name].place("encryption_keys")
    if ring is None:
        message = f"The API server on {name} needs {file.path}, which cannot be read as an encryption file."
        fix = "put that file back, and name it in the inventory"
        yield place.error(CODE, "encryption", message, fix)
        return
    resources: dict[str, dict[str, None]] = {}
    for need in unmet_needs(opened, ring):
        resources.setdefault(need.proof.prefix, {})[need.resource] = None
    for prefix, names in resources.items():
        key = keyring.name_in(prefix)
        stored = f"with the key {key}" if prefix else "in the clear"
        message = f"The backup has {listing(names)} that are stored {stored}, and the API server could not read them."
        if any(own.prefix == prefix for resource in names for own in _readers(ring, resource)):
            message += " The key of that name has another secret now."
        fix = _fix(opened, file, key) if prefix else f"add `identity: {{}}` to {file.path}"
        yield place.error(CODE, "encryption", message, fix)


def plan(site: RestoreSite, opened: Opened) -> KeyPlan:
    """If one host lacks a key, all get the inventory's file, so that each reads what the others write."""
    files = {name: _encryption_file(site, opened, name) for name in planes_of(site)}
    result = KeyPlan()
    if all(_can_read(opened, file.ring) for file in files.values()):
        return result
    for name, file in files.items():
        text = None if file.path in opened.keyrings else _inventorys_text(site, opened, name, file)
        ring = _parsed(text) or file.ring
        if text and _can_read(opened, ring):
            result.files[name] = {file.path: text}
        elif not _can_read(opened, file.ring):
            result.findings.extend(_refusals(site, opened, name, file, ring))
    return result
