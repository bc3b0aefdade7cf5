"""The names in a node's certificates against the inventory's, and the ports that serve them."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from ...module_utils.apply.certificates import Issue, Signer
from ...module_utils.findings import Finding
from ...module_utils.kube import configmaps
from ...module_utils.observe.certificates import ISSUED, Listener
from ...module_utils.observe.observed import ETCD
from ..inventory.model import Cluster
from ..kubernetes.version import parse_version
from ..model.config import API_SERVER, ARGS, CLUSTER
from ..model.located import Path, listing
from ..render import pki
from ..rules.network import as_address
from . import certificates, settings
from .endpoint import url
from .model import Edit, Member
from .settings import Settings
from .site import Site

EXTERNAL = "certificate-external"
# The section of an edit's settings that says what becomes of its certificates.
CERTIFICATE = "certificate"
_NAMES: dict[str, Path] = {
    "apiserver": (CLUSTER, "apiServer", "certSANs"),
    "etcd-server": (CLUSTER, ETCD, "local", "serverCertSANs"),
    "etcd-peer": (CLUSTER, ETCD, "local", "peerCertSANs"),
}
_ETCD_URLS = {"cert-file": "advertise-client-urls", "peer-cert-file": "initial-advertise-peer-urls"}


def signer(cluster: Cluster, member: Member, names: dict[Path, list[str]] | None = None) -> Signer:
    version = parse_version(member.facts.versions.get("kubeadm") or "") or cluster.version
    return pki.signer(cluster, member.host, member.identity, version, names)


def listeners(member: Member, component: str) -> list[Listener]:
    """Where a static pod serves the certificates that kubeadm has made for it."""
    found = settings.of_pod(component, member.facts.files.texts.get(component, ""))
    flags = {path[2]: str(values[-1]) for path, values in found.items() if path[0] == ARGS}
    served = []
    if component == API_SERVER:
        address = flags.get("advertise-address") or member.identity.address or ""
        port = int(flags.get("secure-port", 6443))
        served.append(Listener(address, port, flags.get("tls-cert-file", "")))
    for file, urls in _ETCD_URLS.items() if component == ETCD else ():
        url = urlsplit(flags.get(urls, "").partition(",")[0])
        if url.scheme == "https" and url.hostname and url.port:
            served.append(Listener(url.hostname, url.port, flags.get(file, "")))
    ours = {issued.path(member.facts.certificates.folder) for issued in ISSUED.values()}
    return [listener for listener in served if listener.path in ours]


def _plain(names: object) -> set[str]:
    listed = names if isinstance(names, list | tuple) else ()
    return {str(as_address(str(name)) or name).lower() for name in listed}


def _unsignable(
    member: Member, held: certificates.HostCertificate, path: Path, names: set[str]
) -> Finding:
    wanted = held._replace(certificate=held.certificate._replace(names=tuple(sorted(names))))
    message = (
        f"The node lacks the CA's key. This must be signed: {certificates.to_be_signed(wanted)}."
    )
    fix = "put that certificate and its key in place, and run site again"
    finding = member.host.configs[member.mode].place(*path).error(EXTERNAL, held.path, message, fix)
    return replace(finding, host=member.host.name)


def _live(site: Site) -> Settings:
    return settings.of_cluster(site.overview.configmaps.texts[configmaps.CLUSTER] or "")


def changed_names(site: Site) -> list[Path]:
    """The lists of names that the ConfigMap has otherwise."""
    live = _live(site)
    config = site.cluster.config
    return [path for path in _NAMES.values() if _plain(live.get(path)) != _plain(config.get(*path))]


def _endpoints(site: Site) -> set[str]:
    urls = [url(site.layout, site.cluster.endpoint), *(site.move.former if site.move else ())]
    return _plain([urlsplit(server).hostname for server in urls])


def _with_names(site: Site, member: Member, out: list[Finding]) -> Iterator[Edit]:
    """A name that neither the ConfigMap nor an inventory has had was added by hand, and stays."""
    cluster = site.cluster
    held = certificates.issued(member.facts)
    live = _live(site)
    for name, path in _NAMES.items():
        if name not in held:
            continue
        stated = _plain(cluster.config.get(*path))
        has = _plain(held[name].certificate.names)
        earlier = _plain(live.get(path)) | _plain((member.record.names or {}).get(name))
        endpoint = _endpoints(site) if name == "apiserver" else set()
        wanted = (has - (earlier - endpoint)) | stated | (endpoint if site.move else set())
        if wanted == has:
            continue
        if not held[name].renewable:
            # Another's certificate may cover the names in its own way, so only a change counts.
            if wanted - has - earlier:
                out.append(_unsignable(member, held[name], path, wanted))
            continue
        setting = (CERTIFICATE, f"names in {held[name].path}")
        component = ISSUED[name].component
        yield Edit(
            component,
            {setting: listing(sorted(has - wanted), 20) or None},
            {setting: listing(sorted(wanted - has), 20) or None},
            on_request=True,
            actions=[Issue(signer(cluster, member, {path: sorted(wanted)}), name, anew=True)],
            listeners=listeners(member, component),
            names={name: sorted(stated)},
        )


def with_new_names(site: Site, member: Member, edits: list[Edit], out: list[Finding]) -> list[Edit]:
    """A component still restarts once."""
    found = {edit.component: edit for edit in edits}
    for new in _with_names(site, member, out) if member.host.control_plane else ():
        if old := found.get(new.component):
            found[new.component] = replace(
                old,
                before=old.before | new.before,
                after=old.after | new.after,
                actions=[*old.actions, *new.actions],
                listeners=new.listeners,
                names={**old.names, **new.names},
            )
        else:
            found[new.component] = new
    return list(found.values())
