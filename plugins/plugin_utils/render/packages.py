"""What the packages module is told for a host."""

from typing import Any
from urllib.parse import unquote, urlsplit

from ..inventory.model import Cluster, Host
from ..kubernetes.version import dotted
from . import containerd as runtime


def repository(url: str, key: str | None, minor: str) -> dict[str, Any]:
    """The login is taken out of the URL, which goes into a file that anyone can read."""
    parts = urlsplit(url.replace("{minor}", minor))
    public = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/") + "/"
    login = parts.username and {
        "user": unquote(parts.username),
        "password": unquote(parts.password or ""),
    }
    return {
        "url": public,
        "key": (key or f"{public}Release.key").replace("{minor}", minor),
        "login": login or None,
    }


def arguments(cluster: Cluster, host: Host) -> dict[str, Any]:
    return {
        "state": host["packages"],
        "version": str(cluster.version),
        "containerd": runtime.is_managed(host),
        "repository": repository(
            host["package_repository"], host["package_key"], dotted(cluster.version.minor)
        ),
        "proxy": runtime.proxy_environment(cluster, host),
        "timeout": host["timeout"],
    }
