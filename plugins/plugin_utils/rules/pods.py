"""Rules for the static pods' volumes, which kubeadm does not check. The kubelet drops an invalid pod."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ...module_utils.observe import references
from ..kubernetes import go
from ..model.config import (
    API_SERVER,
    ARGS,
    ARGS_FIELDS,
    CLUSTER,
    CONTROL_PLANE,
    CONTROLLER_MANAGER,
    SCHEDULER,
    Config,
    dig,
)
from .checks import Check, one_of, text
from .setting import Setting, judge_fields, patched, settings

SECTIONS = {
    component: path[1] for path, component in ARGS_FIELDS.items() if component in CONTROL_PLANE
}
_DROPPED = "the kubelet does not start the pod"
_VOLUME: Mapping[str, Check] = {
    "name": text(
        go.is_dns_label, "a DNS label", "use at most 63 of a-z, 0-9 and -", is_subject=True
    ),
    "pathType": one_of(
        "DirectoryOrCreate",
        "Directory",
        "FileOrCreate",
        "File",
        "Socket",
        "CharDevice",
        "BlockDevice",
    ),
    "hostPath": text(
        lambda path: ".." not in path.split("/"), "a path without ..", "write the path in full"
    ),
}
_FIELDS = {
    f"{section}.extraVolumes.*.{name}": check
    for section in SECTIONS.values()
    for name, check in _VOLUME.items()
}
_AUTHORITIES = (
    "/etc/ssl/certs",
    "/etc/pki",
    "/etc/ca-certificates",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
)
_OWN_FILES = {
    CONTROLLER_MANAGER: "/etc/kubernetes/controller-manager.conf",
    SCHEDULER: "/etc/kubernetes/scheduler.conf",
}


def volumes(config: Config) -> Iterator[Finding]:
    yield from judge_fields(config, CLUSTER, _FIELDS, _DROPPED)
    certificates = config.text(CLUSTER, "certificatesDir", default="/etc/kubernetes/pki")
    for component, section in SECTIONS.items():
        # A volume with the name of one of kubeadm's own takes its place.
        own = {"k8s-certs": certificates, "ca-certs": "/etc/ssl/certs"}
        for volume in settings(config, CLUSTER, f"{section}.extraVolumes.*.name"):
            own.pop(str(volume.value), None)
        hidden = config.hidden(CLUSTER, "certificatesDir") or config.hidden(CLUSTER, section)
        mounted = {} if component == SCHEDULER or hidden else own
        for volume in settings(config, CLUSTER, f"{section}.extraVolumes.*"):
            if not isinstance(volume.value, dict):
                continue
            for name in ("name", "hostPath", "mountPath"):
                if volume.value.get(name) in (None, "") and not config.hidden(*volume.path, name):
                    yield volume.conflict(
                        f"An entry of {volume} has no {name}: {_DROPPED}.", f"add {name}", name
                    )
            title = volume.value.get("name")
            path = volume.value.get("mountPath")
            if not isinstance(title, str) or not isinstance(path, str):
                continue
            if title in mounted:
                message = (
                    f"Two entries of {volume} are named {title}, and kubeadm keeps only the last."
                )
                yield volume.risky(message, "give each a name of its own", title)
            elif path in mounted.values():
                yield volume.conflict(
                    f"{path} is mounted twice, by {volume} or by kubeadm: {_DROPPED}.",
                    "keep one",
                    path,
                )
            mounted[title] = path


def mounts(config: Config, component: str) -> dict[str, str]:
    """The host's path for each of the pod's."""
    own = [_OWN_FILES.get(component, "")]
    if component != SCHEDULER:
        own += [config.certificates_folder, *_AUTHORITIES]
    if component == API_SERVER:
        external = (
            config.text(CLUSTER, "etcd", "external", name)
            for name in ("caFile", "certFile", "keyFile")
        )
        own += map(posixpath.dirname, external)
    found = {path: path for path in own if path}
    for volume in config.items(CLUSTER, SECTIONS[component], "extraVolumes"):
        found[str(dig(volume, "mountPath"))] = str(dig(volume, "hostPath"))
    return {posixpath.normpath(inside): outside for inside, outside in found.items() if inside}


def _inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _missing(config: Config, component: str, flag: str, path: str) -> Finding:
    log = flag == "audit-log-path"
    result = "the log is lost with the container" if log else "it cannot open the file, and exits"
    message = f"{path} is not mounted into {component}'s pod, so {result}."
    if patched(config):
        message += " A patch may mount it."
    kind = "FileOrCreate" if log else "File\n      readOnly: true"
    fix = (
        f"add to {SECTIONS[component]}:\n  extraVolumes:\n    - name: {flag[:63]}\n"
        f"      hostPath: {path}\n      mountPath: {path}\n      pathType: {kind}"
    )
    place = config.place(ARGS, component, flag)
    return (place.warning if log or patched(config) else place.error)(
        "volume-missing", flag, message, fix
    )


def _mounts_are_hidden(config: Config, component: str) -> bool:
    """Whether a placeholder may stand for a folder that is mounted."""
    volumes = (CLUSTER, SECTIONS[component], "extraVolumes")
    entries = range(len(config.items(*volumes)) + 1)
    return config.hidden(CLUSTER, "certificatesDir") or any(
        config.hidden(*volumes, index, "mountPath") for index in entries
    )


def files(config: Config) -> Iterator[Finding]:
    """volume-missing. A static pod sees only what is mounted into it."""
    for component in CONTROL_PLANE:
        for flag, values in config.args(component).items():
            if flag != "audit-log-path" and not references.reads_a_file(component, flag):
                continue
            for path in (posixpath.normpath(re.split("[,:]", value)[0]) for value in values):
                there = (*mounts(config, component), "/dev", "/proc")
                if not path.startswith("/") or any(_inside(path, mount) for mount in there):
                    continue
                # An inventory says of Lockstep's own folder which file it lacks.
                ours = references.is_shipped(path) and not config.from_file
                if not (ours or _mounts_are_hidden(config, component)):
                    yield _missing(config, component, flag, path)


def audit_log(config: Config) -> Iterator[Finding]:
    """The innermost mount that holds the log must be writable."""
    path = config.arg(API_SERVER, "audit-log-path") or ""
    if not path.startswith("/") or _mounts_are_hidden(config, API_SERVER):
        return
    # kubeadm's own mounts are all read-only.
    read_only = dict.fromkeys(mounts(config, API_SERVER), True)
    for volume in config.items(CLUSTER, "apiServer", "extraVolumes"):
        read_only[posixpath.normpath(str(dig(volume, "mountPath")))] = (
            dig(volume, "readOnly") is True
        )
    mount = max((m for m in read_only if _inside(posixpath.normpath(path), m)), key=len, default="")
    if mount and read_only[mount]:
        setting = Setting(config, (ARGS, API_SERVER, "audit-log-path"), path)
        message = f"{setting} is in {mount}, which is mounted read-only: it cannot open the log, and exits."
        yield setting.lacks(message, "put the log into a volume of its own, without readOnly")


RULES = (volumes, files, audit_log)
