"""Whether a kubelet's request for a serving certificate asks for no more than the node is."""

from collections.abc import Iterable, Mapping

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from ...module_utils.findings import WARNING, Finding
from ...module_utils.kube.signing import SigningRequest
from ..inventory import hardening
from ..inventory.model import Identity
from ..model.located import listing
from ..rules.network import as_address
from .site import Site

CODE = "certificate-pending"
_USAGES = {"digital signature", "key encipherment", "server auth"}
_NODE = "system:node:"
_NODES = "system:nodes"
# By the node's name.
Nodes = Mapping[str, Identity]


def nodes(site: Site, hosts: Iterable[str]) -> Nodes:
    """Those whose kubelets ask for one."""
    cluster_nodes = {host: site.layout.nodes[host] for host in hosts}
    return {
        cluster_node.identity.name: cluster_node.identity
        for host, cluster_node in cluster_nodes.items()
        if hardening.is_served_signed(site.hosts[host].configs[cluster_node.mode])
    }


def node_of(request: SigningRequest) -> str:
    return request.user.removeprefix(_NODE) if request.user.startswith(_NODE) else ""


def fault(request: SigningRequest, identity: Identity) -> str:
    """Why it must not be approved for this node, or nothing."""
    try:
        parsed = x509.load_pem_x509_csr(request.pem.encode())
        names = [
            name
            for e in parsed.extensions
            if isinstance(e.value, x509.SubjectAlternativeName)
            for name in e.value
        ]
        subject = sorted((part.rfc4514_attribute_name, part.value) for part in parsed.subject)
        if not parsed.is_signature_valid:
            return "its signature is wrong"
    except (
        ValueError,
        UnsupportedAlgorithm,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
    ):
        return "it cannot be read"
    user = _NODE + identity.name
    if request.user != user or _NODES not in request.groups:
        return f"it was sent by {request.user}"
    if subject != [("CN", user), ("O", _NODES)]:
        return f"it is for {parsed.subject.rfc4514_string()}"
    if others := set(request.usages) - _USAGES:
        return f"it asks for {listing(sorted(others))}"
    own = {
        (x509.DNSName, identity.name),
        *((x509.IPAddress, as_address(a)) for a in identity.addresses),
    }
    if foreign := [str(name.value) for name in names if (type(name), name.value) not in own]:
        return f"it names {listing(foreign)}, and the node is {listing([identity.name, *identity.addresses])}"
    return "" if names else "it names no address"


def sort(
    requests: Iterable[SigningRequest], among: Nodes
) -> tuple[list[SigningRequest], list[Finding]]:
    """Those to approve, and a warning for each other one of these nodes."""
    sound = []
    findings = []
    for request in (request for request in requests if node_of(request) in among):
        if why := fault(request, among[node_of(request)]):
            message = f"The request {request.name} of {node_of(request)}'s kubelet is not approved: {why}."
            fix = f"if that is right, run `kubectl certificate approve {request.name}`; if not, deny it"
            findings.append(Finding(CODE, WARNING, node_of(request), message, fix))
        else:
            sound.append(request)
    return sound, findings
