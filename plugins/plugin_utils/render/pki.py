"""The kubeadm file by which a node signs certificates.

It is for the node's own kubeadm, which may be older than the inventory's: a cluster cannot be
upgraded before its certificates work.
"""

import copy
import json
from collections.abc import Mapping, Sequence

from ...module_utils.apply.certificates import Signer
from ..inventory.model import Cluster, Host, Identity
from ..kubernetes.version import V1BETA3, Version
from ..model.config import CLUSTER, GATES, INIT, KINDS, KUBEADM, plant
from ..model.located import Path

_FIELDS = ("clusterName", "controlPlaneEndpoint", "networking", "certificatesDir")
_FIELDS_OF_V1BETA4 = ("encryptionAlgorithm", "certificateValidityPeriod")


def folder(host: Host) -> str:
    config = host.configs.get(INIT) or next(iter(host.configs.values()))
    return config.certificates_folder


def signer(
    cluster: Cluster,
    host: Host,
    identity: Identity,
    version: Version,
    names: Mapping[Path, Sequence[str]] | None = None,
) -> Signer:
    """`names` has lists of further names, by their places in the ClusterConfiguration."""
    api = version.kubeadm_api
    config = cluster.config
    fields = _FIELDS if api == V1BETA3 else (*_FIELDS, *_FIELDS_OF_V1BETA4)
    shared = {name: copy.deepcopy(value) for name in fields if (value := config.get(CLUSTER, name))}
    shared["kubernetesVersion"] = str(version)
    if config.get(GATES, KUBEADM, "PublicKeysECDSA"):
        shared["featureGates"] = {"PublicKeysECDSA": True}
    for path, listed in (names or {}).items():
        plant(shared, path[1:], list(listed))
    own = {
        "nodeRegistration": {"name": identity.name, "criSocket": host.cri_socket()},
        "localAPIEndpoint": {"advertiseAddress": identity.address},
    }
    documents = (
        json.dumps({"apiVersion": api, "kind": KINDS[section], **body})
        for section, body in ((INIT, own), (CLUSTER, shared))
    )
    return Signer("\n---\n".join(documents) + "\n", folder(host))
