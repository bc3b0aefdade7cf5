"""The inventory's own files join a `Config`: their paths become flags, and their folder a volume."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ...module_utils.observe import references
from ...module_utils.observe.membership import FOLDER, SHIPPED
from ..model import keyring
from ..model.config import API_SERVER, ARGS, CLUSTER, CONTROL_PLANE, KUBEADM, KUBELET, Config
from ..model.content import Content
from ..model.flags import put_flags
from ..model.located import Located, Place
from ..render import yaml_out
from ..rules import pods
from ..rules.setting import patched

# The name under which the pods mount Lockstep's folder.
VOLUME = "lockstep-files"
# Mounting one of these would hide the image's own files, or show the pod the admin's.
_NO_LOG_FOLDERS = ("/", "/etc", "/usr", "/var", "/var/lib", FOLDER)


def encryption_text(keys: keyring.Keys) -> str:
    return yaml_out.dump(keyring.document(keys)) + "\n"


def _add(config: Config, path: str, source: Located) -> Iterator[Finding]:
    if config.files.setdefault(path, source.value) != source.value:
        message = f"{source.label} would be {path}, which Lockstep needs for another file."
        yield source.place.error("variable-conflict", path, message, "give it another name")
    config.places[SHIPPED, path] = source.place
    config.file_sources[path] = source


def put_arguments(config: Config, component: str, flags: Mapping[str, Located]) -> list[Finding]:
    """A value that is a file becomes the path at which the nodes will have it."""
    out = list[Finding]()
    plain = {}
    for flag, source in flags.items():
        values = list(source.value)
        files = [number for number, value in enumerate(values) if isinstance(value, Content)]
        if files and (component == "etcd" or not references.reads_a_file(component, flag)):
            message = f"Lockstep ships no file for --{flag} of {component}."
            out.append(
                source.place.error("variable-invalid", flag, message, "give its value as text")
            )
            continue
        for number in files:
            path = f"{SHIPPED}/{component}.{flag}" + (f".{number + 1}" if number else "")
            out += _add(config, path, source.holding(values[number]))
            values[number] = path
        plain[flag] = source.holding(values)
    return out + put_flags(config, component, plain)


def put_named(config: Config, files: Located) -> Iterator[Finding]:
    for name, source in files.items():
        if (path := f"{SHIPPED}/{name}") == keyring.PATH:
            message = f"{source.label} has the name of the file for lockstep_encryption_keys."
            yield source.place.error("variable-conflict", name, message, "give it another name")
        else:
            yield from _add(config, path, source)


def put_keys(config: Config, keys: Located) -> Iterator[Finding]:
    """What was stored in the clear stays readable, as in a snapshot from before."""
    if keys.value:
        config.files[keyring.PATH] = Content(encryption_text((*keys.value, keyring.IDENTITY)))
        yield from config.put(
            (ARGS, API_SERVER, references.ENCRYPTION), keys.holding([keyring.PATH])
        )


def named_by(config: Config, component: str) -> dict[str, str]:
    """The paths that the component's flags lead to, as far as the inventory has the files."""

    def names_of(path: str) -> list[str]:
        return references.in_text(path, config.files[path].text) if path in config.files else []

    return references.follow(references.of_flags(component, config.args(component)), names_of)


def _volume(config: Config, component: str, name: str, folder: str, read_only: bool) -> None:
    path = (CLUSTER, pods.SECTIONS[component], "extraVolumes")
    volume = {
        "name": name,
        "hostPath": folder,
        "mountPath": folder,
        "pathType": "DirectoryOrCreate",
    }
    config.set(path, [*config.items(*path), volume | {"readOnly": read_only}], config.place(*path))


def _mount_log(config: Config) -> None:
    log = posixpath.normpath(config.arg(API_SERVER, "audit-log-path") or "-")
    folder = posixpath.dirname(log)
    mounts = pods.mounts(config, API_SERVER)
    special = folder in _NO_LOG_FOLDERS or re.match(r"/(dev|proc)\b|[^/]", log)
    if not (special or patched(config) or references.on_host(log, mounts)):
        _volume(config, API_SERVER, "lockstep-audit-log", folder, read_only=False)


def _unshipped(config: Config, component: str, path: str, flag: str) -> Finding:
    name = posixpath.basename(path)
    message = f"--{flag} of {component} leads to {path}, and the inventory has no such file."
    fix = f"add {name} to lockstep_control_plane_files"
    return config.place(ARGS, component, flag).error("file-missing", name, message, fix)


def finish(config: Config) -> Iterator[Finding]:
    """Once all flags are there. A file that nothing is seen to name counts for all three pods."""
    named = {component: named_by(config, component) for component in (*CONTROL_PLANE, KUBELET)}
    unnamed = [path for path in config.files if not any(path in own for own in named.values())]
    for component, paths in named.items():
        own = [path for path in paths if path in config.files]
        if component == KUBELET:
            config.reads[component] = tuple(own)
            continue
        config.reads[component] = (*own, *unnamed)
        mounted = references.on_host(f"{SHIPPED}/", pods.mounts(config, component))
        for path in filter(references.is_shipped, paths):
            if path not in config.files and not references.on_host(
                path, pods.mounts(config, component)
            ):
                yield _unshipped(config, component, path, paths[path])
        if config.reads[component] and mounted != SHIPPED:
            _volume(config, component, VOLUME, SHIPPED, read_only=True)
    _mount_log(config)
    rootless = "RootlessControlPlane"
    if config.gates(KUBEADM).get(rootless) and any(map(config.reads.get, CONTROL_PLANE)):
        message = f"With {rootless}, the pods cannot read Lockstep's files, which are root's alone."
        yield Place().error("variable-conflict", rootless, message, "ship the files yourself")
