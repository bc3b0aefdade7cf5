"""containerd's files for a host: Lockstep's settings merged into the user's own."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils.findings import ERROR, WARNING, Finding, Refusal, is_allowed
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
from ..inventory.structures import Login
from ..inventory.variables import VARIABLES
from ..kubernetes import go
from ..model.config import CLUSTER, dig, leaves, same
from ..model.located import Path, listing
from ..rules import network
from . import registries, toml_edits
from .registries import Registries
from .templating import fill

RUNC = "io.containerd.runc.v2"
_CRI = "io.containerd.grpc.v1.cri"
_CRI_RUNTIME = "io.containerd.cri.v1.runtime"
_CRI_IMAGES = "io.containerd.cri.v1.images"


class Layout(NamedTuple):
    """Where a version of the file keeps the settings."""

    runtime: Path
    images: Path
    # These two are below `images`.
    pause: Path
    snapshotter: Path


_V2 = Layout(
    ("plugins", _CRI), ("plugins", _CRI), ("sandbox_image",), ("containerd", "snapshotter")
)
_V3 = Layout(
    ("plugins", _CRI_RUNTIME),
    ("plugins", _CRI_IMAGES),
    ("pinned_images", "sandbox"),
    ("snapshotter",),
)


class Wanted(NamedTuple):
    # None on a running node: a newer pause image is not worth a restart.
    pause: str | None
    cni_bin_dir: str
    registries: Registries
    proxy: Mapping[str, str]
    # The node works as someone else set it up, and gets only what the inventory asks for.
    adopted: bool = False
    # That of the installed containerd.
    version: tuple[int, ...] = ()
    logins: Mapping[str, Login] = {}
    # lockstep_containerd_configuration.
    settings: Mapping[str, Any] = {}
    allowed: Collection[str] = ()


def is_managed(host: Host) -> bool:
    """False where the user's criSocket names another runtime."""
    return all(host.cri_socket(mode).endswith("/containerd.sock") for mode in host.configs)


def has_login(host: Host) -> bool:
    """Then only root may read containerd's file."""
    stated = leaves(dict(host.settings.containerd_configuration))
    return bool(host.settings.registry_logins) or any("auth" in path for path, _value in stated)


def image_repository(cluster: Cluster) -> str:
    return cluster.config.text(CLUSTER, "imageRepository", default="registry.k8s.io")


def proxy_environment(cluster: Cluster, host: Host) -> dict[str, str]:
    """Without the cluster's own names and subnets in no_proxy, traffic inside it is sent to the proxy."""
    http = host.settings.http_proxy
    https = host.settings.https_proxy or host.settings.http_proxy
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
    direct = ",".join(dict.fromkeys(filter(None, [*host.settings.no_proxy, *own])))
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
        host.settings.cni_bin_dir,
        Registries(
            host.settings.registry_mirrors,
            {n: ca.text for n, ca in host.settings.registry_cas.items()},
        ),
        proxy_environment(cluster, host),
        bool(record and record.adopted),
        release(observed["version"]),
        host.settings.registry_logins,
        host.settings.containerd_configuration,
        host.settings.allow,
    )


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Refusal(f"{CONFIG} is not valid TOML: {error}.", "correct that line") from None


def layout_of(config: Mapping[str, Any]) -> Layout:
    return _V3 if config.get("version", 2) not in (1, 2) else _V2


def _table(config: Mapping[str, Any], *path: str) -> dict[str, Any]:
    found = dig(config, *path, default={})
    if not isinstance(found, dict):
        raise Refusal(f"{'.'.join(path)} in {CONFIG} is not a table.", "correct it")
    return found


def cni_bin_dirs(config: Mapping[str, Any]) -> list[str]:
    cni = _table(config, *layout_of(config).runtime, "cni")
    return [folder for folder in [cni.get("bin_dir"), *cni.get("bin_dirs", [])] if folder]


def _essentials(config: Mapping[str, Any], want: Wanted) -> Iterator[tuple[Path, Any]]:
    """The values that a kubelet depends on."""
    layout = layout_of(config)
    if want.pause and dig(want.settings, *layout.images, *layout.pause) is None:
        yield (*layout.images, *layout.pause), want.pause
    engine = (*layout.runtime, "containerd")
    runtimes = _table(config, *engine, "runtimes")
    names = [dig(config, *engine, "default_runtime_name", default="runc"), *runtimes]
    for name in () if want.adopted else dict.fromkeys(names):
        if dig(runtimes, name, "runtime_type", default=RUNC) == RUNC:
            # In containerd 1.x, a runtime's table replaces the default one whole, with its type.
            yield (*engine, "runtimes", name, "runtime_type"), RUNC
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
    needed = want.registries.names or not want.adopted
    if needed and not registry.get("config_path") and not _old_registry_settings(registry):
        yield (*layout.images, "registry", "config_path"), HOSTS_FOLDER
    # From 2.1, images come through the transfer service, which takes a list of folders for one name.
    if want.registries.names and want.version >= (2, 1) and ":" in registry.get("config_path", ""):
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
        # The names in the inventory's own settings may ask for either format.
        named = _table(want.settings, "plugins").keys()
        newer = _CRI not in named and (want.version >= (2,) or {_CRI_RUNTIME, _CRI_IMAGES} & named)
        fresh = newer and _table(config, "plugins").keys() <= named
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


def _stated(config: Mapping[str, Any], want: Wanted) -> dict[Path, Any]:
    """The inventory's own settings, and its logins."""
    found = {path: value for path, value in leaves(dict(want.settings)) if path and value != {}}
    for name, login in want.logins.items():
        table = (
            *layout_of(config).images,
            "registry",
            "configs",
            registries.server_of(name),
            "auth",
        )
        found |= {(*table, "username"): login.username, (*table, "password"): login.password}
    return found


def _refuse_conflicts(config: Mapping[str, Any], want: Wanted, stated: Mapping[Path, Any]) -> None:
    variable = "lockstep_containerd_configuration"
    if lost := [path for path, value in stated.items() if not same(dig(config, *path), value)]:
        cause = f"{variable} has another {lost[0][-1]} than the kubelet or Lockstep's own variables need."
        raise Refusal(cause, f"take {lost[0][-1]} out of it")
    others = (_CRI_RUNTIME, _CRI_IMAGES) if layout_of(config) is _V2 else ()
    if named := [name for name in others if dig(want.settings, "plugins", name)]:
        cause = f"{variable} has {named[0]}, but {CONFIG} has version 2, which calls it {_CRI}."
        raise Refusal(cause, "use that name, or move the file on with `containerd config migrate`")


def _changed(config: Mapping[str, Any], values: Mapping[Path, Any]) -> dict[Path, Any]:
    return {path: value for path, value in values.items() if not same(dig(config, *path), value)}


def _merged(text: str, want: Wanted) -> str:
    """First what the inventory has dropped is put back, then its settings come, then the kubelet's."""
    before = parse(text)
    known = toml_edits.noted(text)
    if before.get("plugins") and want.settings.get("version") not in (None, before.get("version")):
        cause = f"lockstep_containerd_configuration has another version than {CONFIG}."
        raise Refusal(cause, "take version out of it")
    base = toml_edits.apply(parse(text), {**known, **_stated({}, want._replace(logins={}))})
    # The logins' place depends on the format, which an empty file gets only now.
    config = toml_edits.apply(base, essential := _edits(base, want))
    stated = _stated(config, want)
    edits = _changed(before, {**known, **stated, **essential})
    _refuse_conflicts(toml_edits.apply(parse(text), edits), want, stated)
    edited = toml_edits.rewrite(text, edits) if edits else text
    kept = [path for path in stated if path != ("version",)]
    return toml_edits.with_note(edited, toml_edits.earlier(before, known, kept))


def _registry_files(text: str, want: Wanted, observed: ContainerdFacts) -> dict[str, str | None]:
    config = parse(text)
    folder = dig(config, *layout_of(config).images, "registry", "config_path", default="").split(
        ":"
    )[0]
    if want.registries.names and not folder:
        cause = f"{CONFIG} has registry settings of the old kind, which containerd refuses beside hosts.toml files."
        raise Refusal(
            cause,
            "move its registry.mirrors to lockstep_registry_mirrors, and delete them and any tls there",
        )
    return registries.files(want.registries, folder, observed["files"])


def _finding(edit: registries.HandEdit) -> Finding:
    fate = "It stays for now." if edit.stays else "This change would erase that."
    message = f"This file of Lockstep's was edited by hand: {listing(edit.settings)}. {fate}"
    fix = (
        "put a CA into lockstep_registry_cas and a login into lockstep_registry_logins; or, to let "
        f"Lockstep drop it, add hand-edit:{edit.path} to lockstep_allow"
    )
    severity = WARNING if edit.stays else ERROR
    return Finding("hand-edit", severity, edit.path, message, fix, edit.path)


class Files(NamedTuple):
    # Each path with its text, or with None where no file must be.
    texts: dict[str, str | None]
    hand_edits: list[Finding]


def files(want: Wanted, observed: ContainerdFacts) -> Files:
    text = _merged(observed["files"][CONFIG] or "", want)
    found = _registry_files(text, want, observed)
    edits = list(registries.hand_edits(found, observed["files"]))
    for edit in edits:
        if not is_allowed("hand-edit", edit.path, want.allowed):
            found[edit.path] = observed["files"][edit.path]
    quoted = {name: re.sub(r'([\\"$`])', r"\\\1", value) for name, value in want.proxy.items()}
    texts = {
        CONFIG: text,
        PROXY_VALUES: "".join(f'{name}="{value}"\n' for name, value in quoted.items()) or None,
        PROXY_DROP_IN: fill("containerd-proxy.conf", path=PROXY_VALUES) if quoted else None,
        **found,
    }
    return Files(texts, list(map(_finding, edits)))


def _holds(found: object, wanted: object) -> bool:
    """The dump leaves some empty values out, and spells durations in full."""
    if isinstance(found, str) and isinstance(wanted, str) and go.duration(wanted) is not None:
        return go.duration(found) == go.duration(wanted)
    return same(found, wanted) or (found is None and not wanted)


def _ignored(config: Mapping[str, Any], want: Wanted, text: str) -> Iterator[Path]:
    """containerd 2 shows a file of version 2 under its own names, which are not all known here."""
    migrated = layout_of(config) is not layout_of(parse(text))
    for path, value in _stated(config, want).items():
        renamed = migrated and path[:2] == _V2.runtime
        if not (renamed or path[0] in ("version", "imports") or _holds(dig(config, *path), value)):
            yield path


def judge(dump: str, want: Wanted, text: str) -> None:
    """Refuse if containerd's own reading lacks a setting, as when an imported file overrides it."""
    config = parse(dump)
    if ignored := [".".join(path) for path in _ignored(config, want, text)]:
        fix = (
            "spell it as `containerd config dump` does, and see that no imported file overrides it"
        )
        raise Refusal(f"containerd would not use {listing(ignored)}.", fix)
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
