"""containerd's files for a host: Lockstep's settings merged into the user's own."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...module_utils.files import MARK
from ...module_utils.findings import Refusal
from ...module_utils.observe.containerd import (
    CONFIG,
    HOSTS_FOLDER,
    PROXY_DROP_IN,
    PROXY_VALUES,
    ContainerdFacts,
    release,
)
from ...module_utils.observe.membership import Record
from ..inventory.model import Cluster, Host
from ..inventory.variables import VARIABLES
from ..model.config import CLUSTER, dig, plant, same
from ..model.located import Path
from ..rules import network
from .templating import fill

_RUNC = "io.containerd.runc.v2"
_CRI = "io.containerd.grpc.v1.cri"
_CRI_RUNTIME, _CRI_IMAGES = "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"


class Layout(NamedTuple):
    """Where a version of the file keeps the settings."""

    runtime: Path
    images: Path
    pause: Path


_V2 = Layout(("plugins", _CRI), ("plugins", _CRI), ("sandbox_image",))
_V3 = Layout(("plugins", _CRI_RUNTIME), ("plugins", _CRI_IMAGES), ("pinned_images", "sandbox"))


class Wanted(NamedTuple):
    # None on a running node: a newer pause image is not worth a restart.
    pause: str | None
    cni_bin_dir: str
    mirrors: Mapping[str, tuple[str, ...]]
    proxy: Mapping[str, str]
    # The node works as someone else set it up, and gets only what the inventory asks for.
    adopted: bool = False
    # That of the installed containerd.
    version: tuple[int, ...] = ()


def is_managed(host: Host) -> bool:
    """False where the user's criSocket names another runtime."""
    return all(host.cri_socket(mode).endswith("/containerd.sock") for mode in host.configs)


def image_repository(cluster: Cluster) -> str:
    return cluster.config.text(CLUSTER, "imageRepository", default="registry.k8s.io")


def proxy_environment(cluster: Cluster, host: Host) -> dict[str, str]:
    """Without the cluster's own names and subnets in no_proxy, traffic inside it is sent to the proxy."""
    http, https = host["http_proxy"], host["https_proxy"] or host["http_proxy"]
    if not https:
        return {}
    domain = cluster.config.text(CLUSTER, "networking", "dnsDomain", default="cluster.local")
    own = [
        "localhost",
        "127.0.0.1",
        "::1",
        ".svc",
        f".{domain}",
        network.split_endpoint(cluster.endpoint)[0],
    ]
    own += [subnet.text for subnet in network.subnets(cluster.config)]
    direct = ",".join(dict.fromkeys(filter(None, [*host["no_proxy"], *own])))
    values = {"http_proxy": http, "https_proxy": https, "no_proxy": direct}
    return {
        spelling: value
        for name, value in values.items()
        if value
        for spelling in (name.upper(), name)
    }


def wanted(
    cluster: Cluster,
    host: Host,
    observed: ContainerdFacts,
    record: Record | None = None,
) -> Wanted:
    """`record` is that of a node which is in the cluster."""
    pause = observed["pause"] or f"{image_repository(cluster)}/pause:{cluster.version.pause_tag}"
    return Wanted(
        None if record else pause,
        host["cni_bin_dir"],
        host["registry_mirrors"],
        proxy_environment(cluster, host),
        bool(record and record.adopted),
        release(observed["version"]),
    )


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Refusal(f"{CONFIG} is not valid TOML: {error}.", "correct that line") from None


def _layout(config: Mapping[str, Any]) -> Layout:
    return _V3 if config.get("version", 2) not in (1, 2) else _V2


def _table(config: Mapping[str, Any], *path: str) -> dict[str, Any]:
    found = dig(config, *path, default={})
    if not isinstance(found, dict):
        raise Refusal(f"{'.'.join(path)} in {CONFIG} is not a table.", "correct it")
    return found


def cni_bin_dirs(config: Mapping[str, Any]) -> list[str]:
    cni = _table(config, *_layout(config).runtime, "cni")
    return [folder for folder in [cni.get("bin_dir"), *cni.get("bin_dirs", [])] if folder]


def _essentials(config: Mapping[str, Any], want: Wanted) -> Iterator[tuple[Path, Any]]:
    """The values that a kubelet depends on."""
    layout = _layout(config)
    if want.pause:
        yield (*layout.images, *layout.pause), want.pause
    engine = (*layout.runtime, "containerd")
    runtimes = _table(config, *engine, "runtimes")
    names = [dig(config, *engine, "default_runtime_name", default="runc"), *runtimes]
    for name in () if want.adopted else dict.fromkeys(names):
        if dig(runtimes, name, "runtime_type", default=_RUNC) == _RUNC:
            # In containerd 1.x, a runtime's table replaces the default one whole, with its type.
            yield (*engine, "runtimes", name, "runtime_type"), _RUNC
            yield (*engine, "runtimes", name, "options", "SystemdCgroup"), True
    unasked = want.adopted and want.cni_bin_dir == VARIABLES["cni_bin_dir"].default
    if not unasked and want.cni_bin_dir not in cni_bin_dirs(config):
        several = _table(config, *layout.runtime, "cni").get("bin_dirs")
        key, value = (
            ("bin_dirs", [want.cni_bin_dir, *several]) if several else ("bin_dir", want.cni_bin_dir)
        )
        yield (*layout.runtime, "cni", key), value
    registry = _table(config, *layout.images, "registry")
    # Set even with no mirror, so that adding one later takes no restart.
    needed = want.mirrors or not want.adopted
    if needed and not registry.get("config_path") and not _old_registry_settings(registry):
        yield (*layout.images, "registry", "config_path"), HOSTS_FOLDER
    # From 2.1, images come through the transfer service, which takes a list of folders for one name.
    if want.mirrors and want.version >= (2, 1) and ":" in registry.get("config_path", ""):
        yield (*_V3.images, "use_local_image_pull"), True


def _old_registry_settings(registry: Mapping[str, Any]) -> bool:
    """containerd refuses these together with config_path."""
    return bool(registry.get("mirrors")) or any(
        dig(c, "tls") for c in _table(registry, "configs").values()
    )


def _edits(config: dict[str, Any], want: Wanted) -> dict[Path, Any]:
    if type(stated := config.get("version", 1)) is not int:
        raise Refusal(
            f"{CONFIG} has the version {stated!r}, which is not a whole number.",
            "write it with no quotes, as in `version = 2`",
        )
    edits: dict[Path, Any] = {}
    if want.adopted and not any(_essentials(config, want)):
        return edits
    disabled = list(config.get("disabled_plugins", []))
    kept = [name for name in disabled if name not in ("cri", _CRI, _CRI_RUNTIME, _CRI_IMAGES)]
    if kept != disabled:
        edits["disabled_plugins",] = kept
    if config.get("version", 1) == 1:
        if short := [name for name in (*_table(config, "plugins"), *kept) if name.count(".") < 3]:
            cause = f"{CONFIG} is in the first format, which calls a plugin just {short[0]!r}."
            raise Refusal(
                cause, "set `version = 2` and give plugins their full names, or delete the file"
            )
        fresh = not config.get("plugins") and want.version >= (2,)
        edits["version",] = 3 if fresh else 2
        config = {**config, "version": edits["version",]}
    edits.update(
        (path, value)
        for path, value in _essentials(config, want)
        if not same(dig(config, *path), value)
    )
    if dig(
        config, *_V2.runtime, "systemd_cgroup"
    ):  # For an older runtime; it stops the CRI plugin.
        edits[*_V2.runtime, "systemd_cgroup"] = False
    return edits


def _rewrite(text: str, edits: Mapping[Path, Any]) -> str:
    """Keeps the file's comments and order where it can, and always all of its values."""
    try:
        import tomlkit
    except ImportError:
        raise Refusal(
            "Editing containerd's file needs tomlkit on the controller.", "pip install tomlkit"
        ) from None
    expected = parse(text)
    document: Any = tomlkit.parse(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    for path, value in edits.items():
        plant(expected, path, value)
    try:
        for path, value in edits.items():
            table = document
            for depth, key in enumerate(path[:-1], start=2):
                if key not in table:
                    table[key] = tomlkit.table(is_super_table=depth < len(path))
                table = table[key]
            table[path[-1]] = value
        if tomllib.loads(edited := str(tomlkit.dumps(document))) == expected:
            return edited
    except (ValueError, tomlkit.exceptions.TOMLKitError):
        pass
    return str(tomlkit.dumps(expected))


def _mirror_files(
    config: Mapping[str, Any], want: Wanted, present: Mapping[str, str | None]
) -> dict[str, str | None]:
    files: dict[str, str | None] = {
        path: None
        for path, text in present.items()
        if path.endswith("/hosts.toml") and MARK in (text or "")
    }
    folder = dig(config, *_layout(config).images, "registry", "config_path", default="").split(":")[
        0
    ]
    if want.mirrors and not folder:
        cause = f"{CONFIG} has registry settings of the old kind, which containerd refuses beside hosts.toml files."
        raise Refusal(
            cause,
            "move its registry.mirrors to lockstep_registry_mirrors, and delete them and any tls there",
        )
    for registry, urls in want.mirrors.items():
        path = f"{folder}/{registry}/hosts.toml"
        if present.get(path) is not None and path not in files:
            raise Refusal(
                f"{path} is not Lockstep's.",
                f"delete it, or take {registry} out of lockstep_registry_mirrors",
            )
        # A path with /v2 in it is the whole API root, as for a project in Harbor.
        mirrors = [{"url": url, "has_path": "/v2/" in urlsplit(url).path} for url in urls]
        files[path] = fill("registry-hosts.toml", mirrors=mirrors)
    return files


def files(want: Wanted, observed: ContainerdFacts) -> dict[str, str | None]:
    """Each path with its text, or with None where no file must be."""
    text = observed["files"][CONFIG] or ""
    if edits := _edits(parse(text), want):
        text = _rewrite(text, edits)
    quoted = {name: re.sub(r'([\\"$`])', r"\\\1", value) for name, value in want.proxy.items()}
    return {
        CONFIG: text,
        PROXY_VALUES: "".join(f'{name}="{value}"\n' for name, value in quoted.items()) or None,
        PROXY_DROP_IN: fill("containerd-proxy.conf", path=PROXY_VALUES) if quoted else None,
        **_mirror_files(parse(text), want, observed["files"]),
    }


def judge(dump: str, want: Wanted) -> None:
    """Refuse if containerd's own reading lacks a setting, as when an imported file overrides it."""
    config = parse(dump)
    lost = [
        path for path, value in _essentials(config, want) if not same(dig(config, *path), value)
    ]
    if lost:
        imported = [
            path
            for path in config.get("imports", [])
            if "/.lockstep-" not in path and path != CONFIG
        ]
        cause = f"containerd would not use Lockstep's {', '.join(path[-1] for path in lost)}."
        raise Refusal(
            cause, f"move the CRI settings of {', '.join(imported) or 'its imports'} into {CONFIG}"
        )
