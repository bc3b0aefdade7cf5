"""Rules for kubeadm's own fields: what `kubeadm config validate` refuses, and phases."""

import re
from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ..kubernetes import go, schemas
from ..model.config import CLUSTER, INIT, JOIN, Config
from . import checks
from .checks import ABSOLUTE_PATH, PORT, Check, Fault, matching, one_of, text
from .setting import candidates, judge_fields, settings, span

REFUSED = "kubeadm refuses the file"
_HOST = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_PATH_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
# Phases that the help does not list, in one minor or another.
_UNLISTED_PHASES = {
    INIT: ("wait-control-plane", "kubelet-finalize/experimental-cert-rotation"),
    JOIN: (
        "check-etcd", "wait-control-plane", "etcd-join", "kubelet-wait-bootstrap",
        "control-plane-join-etcd", "control-plane-join/update-status",
    ),
}  # fmt: skip


def _is_endpoint(endpoint: str) -> bool:
    host, port = go.host_and_port(endpoint) or (endpoint, "")
    return bool((not port or go.port(port)) and (go.address(host) or go.is_dns_name(host)))


def _endpoint(value: object) -> Iterator[Fault]:
    bare = re.sub(r"^\w+://|/.*", "", str(value)[:300])
    fix = (
        f"write {bare}"
        if _is_endpoint(bare)
        else "write a DNS name or an IP address, as in api.example.com:6443"
    )
    yield from text(_is_endpoint, "HOST or HOST:PORT", fix)(value)


def _is_advertisable(value: str) -> bool:
    address = go.address(value)
    return not address or not (
        address.is_link_local or address.is_multicast or value == "255.255.255.255"
    )


def _is_alternative_name(name: str) -> bool:
    return bool(go.is_dns_name(name.removeprefix("*.")) or go.address(name))


_ALTERNATIVE_NAME = (
    "a DNS name or an IP address",
    "give the name or the address alone, with no scheme or port, and no empty entry",
)
ALTERNATIVE_NAME = text(_is_alternative_name, *_ALTERNATIVE_NAME)
REPOSITORY = matching(
    rf"(?:(?:{_HOST}(?:\.{_HOST})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?|{_PATH_PART})(?:/{_PATH_PART})*",
    "an image repository",
    "write HOST[:PORT][/PATH], with no scheme and no / at the end",
)
_CERTIFICATE_KEY = matching(
    r"[0-9a-fA-F]{64}",
    "32 bytes in hex",
    "make one with `kubeadm certs certificate-key`",
    secret=True,
)
_SOCKET = text(
    lambda socket: not re.match(r"(?!unix:|npipe:)[a-z][a-z0-9+.-]*:", socket.lower()),
    "a Unix socket",
    "write it as in unix:///run/containerd/containerd.sock",
)
_PULL_POLICY = one_of("Always", "IfNotPresent", "Never")
_NODE: Mapping[str, Check] = {
    # kubeadm trims the name and puts it in lower case.
    "nodeRegistration.name": text(
        lambda name: go.is_dns_name(name.strip().lower()),
        "a DNS name",
        "use letters, digits, - and . only",
        True,
    ),
    "nodeRegistration.imagePullPolicy": _PULL_POLICY,
}
_FIELDS: Mapping[str, Mapping[str, Check]] = {
    CLUSTER: {
        "controlPlaneEndpoint": _endpoint,
        # kubeadm puts these in lower case, though not etcd's.
        "apiServer.certSANs.*": text(
            lambda name: _is_alternative_name(name.lower()), *_ALTERNATIVE_NAME
        ),
        "certificatesDir": ABSOLUTE_PATH,
        "imageRepository": REPOSITORY,
        "dns.imageRepository": REPOSITORY,
        "networking.dnsDomain": text(go.is_dns_name, "a DNS name", "write it as in cluster.local"),
    },
    INIT: {
        **_NODE,
        "localAPIEndpoint.advertiseAddress": checks.ADDRESS,
        "localAPIEndpoint.bindPort": PORT,
        "certificateKey": _CERTIFICATE_KEY,
    },
    JOIN: {
        **_NODE,
        "controlPlane.localAPIEndpoint.advertiseAddress": checks.ADDRESS,
        "controlPlane.localAPIEndpoint.bindPort": PORT,
        "controlPlane.certificateKey": _CERTIFICATE_KEY,
        "caCertPath": matching(
            r"([A-Za-z]:)?[/\\].*\.crt",
            "an absolute path that ends in .crt",
            "write /etc/kubernetes/pki/ca.crt",
        ),
    },
    "ResetConfiguration": {
        "certificatesDir": ABSOLUTE_PATH,
        "unmountFlags.*": one_of("MNT_FORCE", "MNT_DETACH", "MNT_EXPIRE", "UMOUNT_NOFOLLOW"),
    },
    "UpgradeConfiguration": {
        "apply.patches.directory": ABSOLUTE_PATH,
        "node.patches.directory": ABSOLUTE_PATH,
        "apply.imagePullPolicy": _PULL_POLICY,
        "node.imagePullPolicy": _PULL_POLICY,
    },
}
IMAGE_TAG = matching(
    r"\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?", "an image's tag", "give the tag alone"
)


def fields(config: Config) -> Iterator[Finding]:
    for section, table in _FIELDS.items():
        yield from judge_fields(config, section, table, REFUSED)
    algorithms = ["RSA-2048", "RSA-3072", "RSA-4096", "ECDSA-P256"]
    if span(config)[1] >= (1, 34):
        algorithms.append("ECDSA-P384")
    yield from judge_fields(config, CLUSTER, {"encryptionAlgorithm": one_of(*algorithms)}, REFUSED)
    yield from judge_fields(
        config, CLUSTER, {"dns.imageTag": IMAGE_TAG}, "the image cannot be pulled"
    )


def doubts(config: Config) -> Iterator[Finding]:
    """What `kubeadm config validate` accepts, and what is of no use all the same."""
    usable = text(_is_advertisable, "an address that other hosts can use", "give the node's own")
    for section, holder in ((INIT, ""), (JOIN, "controlPlane.")):
        for setting in settings(config, section, "nodeRegistration.criSocket"):
            yield from setting.judge(_SOCKET, "kubeadm cannot reach the runtime", sure=False)
        for setting in settings(config, section, f"{holder}localAPIEndpoint.advertiseAddress"):
            yield from setting.judge(usable, "no other node can join", sure=False)
    authority = go.duration(config.text(CLUSTER, "caCertificateValidityPeriod", default="87600h"))
    for setting in settings(config, CLUSTER, "certificateValidityPeriod"):
        longer = authority and (go.duration(str(setting.value)) or 0) > authority
        if longer and not config.hidden(CLUSTER, "caCertificateValidityPeriod"):
            message = f"{setting} is longer than the CA's, so the certificates stop working when that ends."
            yield setting.risky(message, "raise caCertificateValidityPeriod")


def phases(config: Config) -> Iterator[Finding]:
    for command in (INIT, JOIN):
        for setting in settings(config, command, "skipPhases.*"):
            listed = [
                phase for minor in candidates(config) for phase in schemas.phases(minor, command)
            ]
            known = {*listed, *_UNLISTED_PHASES[command], *(f"{phase}/all" for phase in listed)}
            if isinstance(setting.value, str) and setting.value not in known:
                fault = Fault(
                    setting.value,
                    f"a phase of kubeadm {command}",
                    checks.suggestion(setting.value, listed),
                    True,
                )
                yield setting.invalid(fault, "it stops", span(config)[0] <= schemas.minors()[-1])


def preflight(config: Config) -> Iterator[Finding]:
    for section in (INIT, JOIN):
        for setting in settings(config, section, "nodeRegistration.ignorePreflightErrors"):
            names = {str(name).lower() for name in config.items(*setting.path) if name}
            if "all" in names and len(names) > 1:
                yield setting.conflict(
                    f"{setting} has all beside other names: kubeadm stops.",
                    "keep all, or the others",
                )


def package_version(config: Config) -> Iterator[Finding]:
    """value-invalid, for a version with the revision of apt or dnf. A registry of one's own may have that tag."""
    for setting in settings(config, CLUSTER, "kubernetesVersion"):
        if match := re.fullmatch(r"(v?\d+\.\d+\.\d+)-\d+(\.\d+)*", str(setting.value)):
            official = config.text(CLUSTER, "imageRepository") in ("", "registry.k8s.io")
            sure = official or bool(match[2])
            fault = Fault(
                setting.value, "a version of Kubernetes, but a package's", f"write {match[1]}", True
            )
            yield setting.invalid(
                fault, "kubeadm asks for images with that tag, which do not exist", sure
            )


RULES = (fields, doubts, phases, preflight, package_version)
