"""Give the packages module a host's settings from the inventory."""

from typing import Any
from urllib.parse import unquote, urlsplit

from ..plugin_utils import runtime
from ..plugin_utils.action import Action, Result
from ..plugin_utils.version import dotted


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


class ActionModule(Action):
    def act(self, **_: Any) -> Result:
        host, version = self.host, self.cluster.version
        if not host.live:
            return {"skipped": True, "msg": "Nothing is installed under lockstep_root."}
        arguments = {
            "state": host["packages"],
            "version": str(version),
            "containerd": runtime.is_managed(host),
            "repository": repository(
                host["package_repository"], host["package_key"], dotted(version.minor)
            ),
            "proxy": runtime.proxy_environment(self.cluster, host),
            "timeout": host["timeout"],
        }
        return self.call("packages", arguments)
