"""The packages that a host is to have."""

from urllib.parse import unquote, urlsplit

from ...module_utils.packages.ensure import Packages
from ...module_utils.packages.repository import Repository
from ..inventory.model import Cluster, Host
from ..kubernetes.version import Minor, dotted
from . import containerd

# How many later minors are asked for their copy of the key: four years of releases.
_LATER = 12


def _public(url: str, minor: Minor) -> str:
    parts = urlsplit(url.replace("{minor}", dotted(minor)))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/") + "/"


def repository(url: str, key: str | None, minor: Minor) -> Repository:
    """The login is taken out of the URL, which goes into a file that anyone can read."""

    def key_of(minor: Minor) -> str:
        return key.replace("{minor}", dotted(minor)) if key else f"{_public(url, minor)}Release.key"

    parts = urlsplit(url)
    login = {"user": unquote(parts.username or ""), "password": unquote(parts.password or "")}
    later = (key_of((minor[0], minor[1] + step)) for step in range(1, _LATER + 1))
    return Repository(
        _public(url, minor),
        key_of(minor),
        login if parts.username else None,
        [other for other in later if other != key_of(minor)],
    )


def wanted(cluster: Cluster, host: Host) -> Packages:
    return Packages(
        host.settings.packages,
        str(cluster.version),
        containerd.is_managed(host),
        repository(
            host.settings.package_repository, host.settings.package_key, cluster.version.minor
        ),
        containerd.proxy_environment(cluster, host),
        host.settings.timeout,
    )
