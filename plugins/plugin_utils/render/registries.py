"""A registry's hosts.toml and its CA. containerd reads them at each pull."""

import tomllib
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from ...module_utils.files import MARK
from ...module_utils.findings import Refusal
from ...module_utils.observe.containerd import REGISTRY_CA
from ..model.config import leaves
from ..model.located import Path
from .templating import fill

Files = Mapping[str, str | None]
_CAPABILITIES = ["pull", "resolve"]


class Registries(NamedTuple):
    mirrors: Mapping[str, tuple[str, ...]] = {}
    # The PEM by a registry's or a mirror's host.
    cas: Mapping[str, str] = {}

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.mirrors, *self.cas]))


def server_of(registry: str) -> str:
    """The host that containerd really calls."""
    return "registry-1.docker.io" if registry == "docker.io" else registry


def _hosts_file(want: Registries, registry: str, folder: str) -> str:
    def authority(host: str) -> str | None:
        names = (name for name in want.cas if host in (name, server_of(name), f"{name}:443"))
        return next((f"{folder}/{name}/{REGISTRY_CA}" for name in names), None)

    # containerd 1.x refuses a file with no host.
    urls = want.mirrors.get(registry, (f"https://{server_of(registry)}",))
    # A path with /v2 in it is the whole API root, as for a project in Harbor.
    mirrors = [
        {
            "url": url,
            "has_path": "/v2/" in urlsplit(url).path,
            "ca": authority(urlsplit(url).netloc),
        }
        for url in urls
    ]
    return fill("registry-hosts.toml", mirrors=mirrors, ca=authority(registry))


def _settings(text: str | None) -> dict[Path, object]:
    try:
        return dict(leaves(tomllib.loads(text or ""))) if text else {}
    except tomllib.TOMLDecodeError:
        return {("the file", "is not valid TOML"): True}


def _is_ours(path: Path, value: object) -> bool:
    if path[-1:] == ("ca",):
        return str(value).endswith(REGISTRY_CA)
    return path[-1:] in ((), ("override_path",)) or (path[-1], value) == (
        "capabilities",
        _CAPABILITIES,
    )


class HandEdit(NamedTuple):
    path: str
    settings: list[str]
    # The inventory asks for no change to that file, so it stays as it is.
    stays: bool


def hand_edits(wanted: Files, present: Files) -> Iterator[HandEdit]:
    """What Lockstep never writes, and the inventory does not give either."""
    for path in (path for path in wanted if path.endswith(".toml")):
        has = _settings(present.get(path))
        wants = _settings(wanted[path])
        added = [key for key, value in has.items() if not _is_ours(key, value)]
        if lost := [key for key in added if key not in wants or key[-1] == "capabilities"]:
            rest = [{k: v for k, v in side.items() if k and k not in lost} for side in (has, wants)]
            yield HandEdit(path, [".".join(key) for key in lost], rest[0] == rest[1])


def files(want: Registries, folder: str, present: Files) -> dict[str, str | None]:
    """With None for those of Lockstep's that are to go."""
    found: dict[str, str | None] = {
        path: None
        for path, text in present.items()
        if path.endswith(REGISTRY_CA) or (path.endswith("/hosts.toml") and MARK in (text or ""))
    }
    found |= {f"{folder}/{name}/{REGISTRY_CA}": pem for name, pem in want.cas.items()}
    for registry in want.names:
        path = f"{folder}/{registry}/hosts.toml"
        if present.get(path) is not None and path not in found:
            fix = f"delete it, or take {registry} out of lockstep_registry_mirrors and lockstep_registry_cas"
            raise Refusal(f"{path} is not Lockstep's.", fix)
        found[path] = _hosts_file(want, registry, folder)
    return found
