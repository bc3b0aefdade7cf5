"""A snapshot from a host, as an archive. The hosts have to say all else that one would."""

import calendar
import contextlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from ....module_utils.archive import SNAPSHOT, Index
from ....module_utils.findings import Refusal
from ....module_utils.kube.etcd import verified_digest
from ....module_utils.observe.facts import NodeFacts
from ....module_utils.observe.membership import CA, MEMBER
from ....module_utils.observe.stored import prefix_of
from ...inventory.model import Cluster
from ...model.config import API_SERVER, CLUSTER
from ..backup import snapshot_file
from ..backup.archives import Opened, Sample, Source

# A cluster that manages others has their CAs too, in Secrets. This is its own.
_OWN_CA = "configmaps/kube-system/kube-root-ca.crt"
# The folders in etcd that do not have their resource's name.
_RESOURCES = {
    "minions": "nodes",
    "controllers": "replicationcontrollers",
    "ingress": "ingresses",
    "services/endpoints": "endpoints",
}


def _made(name: str) -> int:
    """0 if it has been given another name."""
    stem = Path(name).name.partition("Z")[0]
    with contextlib.suppress(ValueError):
        return calendar.timegm(time.strptime(stem, "etcd-%Y%m%dT%H%M%S"))
    return 0


def _resource(path: str) -> str:
    """Return the name that an encryption file has for an object's resource."""
    first, _slash, rest = path.partition("/")
    second = rest.partition("/")[0]
    if "." in first:
        return f"{second}.{first}"
    return _RESOURCES.get(f"{first}/{second}") or _RESOURCES.get(first, first)


def read_samples(file: IO[bytes], etcd_prefix: str) -> tuple[list[Sample], bytes]:
    """Return the newest and the oldest value for each resource and key, and the ConfigMap with the CA."""
    top = f"/{etcd_prefix.strip('/')}/".encode()
    newest: dict[tuple[str, str], Sample] = {}
    oldest: dict[tuple[str, str], Sample] = {}
    own_ca = b""
    for key, value in snapshot_file.current_values(file):
        if not key.startswith(top):
            continue
        path = key.removeprefix(top).decode(errors="replace")
        if path == _OWN_CA:
            own_ca = value
        prefix = prefix_of(value)
        sample = Sample(_resource(path), prefix, key, value if prefix else b"")
        newest.setdefault((sample.resource, prefix), sample)
        oldest[sample.resource, prefix] = sample
    return [*newest.values(), *oldest.values()], own_ca


def as_archive(
    cluster: Cluster, facts: Mapping[str, NodeFacts], source: Source, file: IO[bytes]
) -> Opened:
    digest = verified_digest(file)
    if not digest:
        raise Refusal("This snapshot is cut short or damaged.", "use another")
    planes = [facts[name] for name in cluster.control_plane if name in facts]
    if not planes or any(found.membership.state != MEMBER for found in planes):
        cause = "A snapshot has no keys, so every control-plane host must still be a node of its cluster."
        raise Refusal(
            cause, "leave the fresh hosts out of the inventory for now, or name an archive"
        )
    own = planes[0]
    samples, own_ca = read_samples(
        file, cluster.config.arg(API_SERVER, "etcd-prefix") or "registry"
    )
    ca = own.certificates.pems.get(CA, "")
    if not ca or ca.encode() not in own_ca:
        cause = "This snapshot does not have the cluster's CA: it is another's, or its ConfigMaps are encrypted."
        raise Refusal(cause, "name one of this cluster's, or an archive")
    index = Index(
        cluster.config.text(CLUSTER, "clusterName", default="kubernetes"),
        own.membership.fingerprint or "",
        own.membership.server or "",
        version="",
        control_plane={},
        settings={},
        certificates_folder=own.certificates.folder,
        made=_made(source.name),
        digests={SNAPSHOT: digest},
    )
    return Opened(source, index, samples=samples)
