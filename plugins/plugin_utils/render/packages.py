"""The packages that a host is to have."""

from urllib.parse import unquote, urlsplit

from ...module_utils.packages.apt import Repository
from ...module_utils.packages.ensure import Packages
from ..inventory.model import Cluster, Host
from ..kubernetes.version import dotted
from . import containerd


def repository(url: str, key: str | None, minor: str) -> Repository:
    """The login is taken out of the URL, which goes into a file that anyone can read."""
    parts = urlsplit(url.replace("{minor}", minor))
    public = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/") + "/"
    login = {"user": unquote(parts.username or ""), "password": unquote(parts.password or "")}
    key = (key or f"{public}Release.key").replace("{minor}", minor)
    return Repository(public, key, login if parts.username else None)


def wanted(cluster: Cluster, host: Host) -> Packages:
    return Packages(
        host["packages"],
        str(cluster.version),
        containerd.is_managed(host),
        repository(host["package_repository"], host["package_key"], dotted(cluster.version.minor)),
        containerd.proxy_environment(cluster, host),
        host["timeout"],
    )
