"""Which requests for a kubelet's serving certificate are approved."""

import ipaddress
from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.signing import SigningRequest
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import signing
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Identity
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

NODES = {"w1": Identity("w1", ("192.0.2.1", "2001:db8::1"))}
OWN = [
    x509.DNSName("w1"),
    *(x509.IPAddress(ipaddress.ip_address(a)) for a in NODES["w1"].addresses),
]


def request(names=OWN, subject="CN=system:node:w1,O=system:nodes", **changes):
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string(subject))
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    signed = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    pem = signed.public_bytes(serialization.Encoding.PEM).decode()
    return replace(
        SigningRequest("csr", "uid", "system:node:w1", ["system:nodes"], ["server auth"], pem),
        **changes,
    )


def test_only_a_listed_nodes_own_request_is_approved():
    own = request()
    strangers = [request(user="system:node:w2"), request(user="w1"), request(user="admin")]
    assert signing.sort([own, *strangers], NODES) == ([own], [])


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"names": [*OWN, x509.DNSName("kubernetes.default")]}, "kubernetes.default"),
        ({"names": [x509.IPAddress(ipaddress.ip_address("192.0.2.100"))]}, "192.0.2.100"),
        ({"names": [x509.RFC822Name("w1")]}, "it names w1"),
        ({"names": []}, "no address"),
        ({"subject": "CN=system:node:w2,O=system:nodes"}, "system:node:w2"),
        ({"subject": "CN=system:node:w1,O=system:nodes,O=system:masters"}, "system:masters"),
        ({"usages": ["server auth", "client auth"]}, "client auth"),
        ({"groups": []}, "was sent by"),
        ({"pem": "nothing"}, "cannot be read"),
    ],
)
def test_one_that_asks_for_more_is_named_and_left(changes, says):
    sound, (finding,) = signing.sort([request(**changes)], NODES)
    assert (sound, finding.code, says in finding.message) == ([], "certificate-pending", True)
