"""Rules for the components' flags."""

import posixpath
import re
from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..kubernetes import schemas
from ..kubernetes.version import dotted
from ..model.config import (
    API_SERVER,
    ARGS,
    ARGS_FIELDS,
    CLUSTER,
    CONTROL_PLANE,
    CONTROLLER_MANAGER,
    INIT,
    JOIN,
    KUBELET,
    SCHEDULER,
    Config,
    dig,
)
from ..model.located import nearest
from .gates import runtime_config

_SECTIONS = {
    component: path[1] for path, component in ARGS_FIELDS.items() if component in CONTROL_PLANE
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
_READS_A_FILE = re.compile(
    r"(file|config|certificate-authority|client-certificate|client-key|sni-cert-key)$"
)


def names(config: Config) -> Iterator[Finding]:
    """flag-unknown."""
    if not config.version or (minor := config.version.minor) not in schemas.minors():
        return
    for component in (*CONTROL_PLANE, KUBELET):
        known = schemas.flags(minor, component)
        for flag in (
            flag for flag in config.args(component) if flag.replace("_", "-") not in known
        ):
            having = [m for m in schemas.minors() if flag in schemas.flags(m, component)]
            other = next(
                (c for c in (*CONTROL_PLANE, KUBELET) if flag in schemas.flags(minor, c)), None
            )
            if having and max(having) < minor:
                why, fix = f"lost --{flag} in {dotted((1, max(having)[1] + 1))}", "delete it"
            elif having:
                why, fix = (
                    f"gets --{flag} only in {dotted(min(having))}",
                    "delete it, or use that version",
                )
            else:
                guess = nearest(flag, known)
                why = f"has no flag --{flag} in {dotted(minor)}"
                fix = (
                    f"it is a flag of {other}"
                    if other
                    else f"did you mean {guess}?"
                    if guess
                    else "delete it"
                )
            yield config.place(ARGS, component, flag).error(
                "flag-unknown", flag, f"{component} {why}, and exits at start.", fix
            )
    if flags := config.args("etcd"):
        message = "etcd's flags were not checked: they depend on its image."
        yield config.place(ARGS, "etcd", next(iter(flags))).note("not-checked", "etcd", message)


def apis(config: Config) -> Iterator[Finding]:
    """api-version, for an entry of --runtime-config that has ended or not begun."""
    if config.version and (minor := config.version.minor) in schemas.minors():
        for entry in runtime_config(config):
            group, version, *_ = *entry.split("/"), ""
            if (known := schemas.api_versions(minor, group)) and version and version not in known:
                message = (
                    f"kube-apiserver {dotted(minor)} has no {group}/{version}, and exits at start."
                )
                fix = f"take it out of runtime-config; the group has {', '.join(known)}"
                yield config.place(ARGS, API_SERVER, "runtime-config").error(
                    "api-version", f"{group}/{version}", message, fix
                )


def _mounts(config: Config, component: str) -> list[str]:
    volumes = config.items(CLUSTER, _SECTIONS[component], "extraVolumes")
    found = [str(dig(volume, "mountPath")) for volume in volumes] + [_OWN_FILES.get(component, "")]
    if component != SCHEDULER:
        found += [
            config.text(CLUSTER, "certificatesDir", default="/etc/kubernetes/pki"),
            *_AUTHORITIES,
        ]
    if component == API_SERVER:
        external = (
            config.text(CLUSTER, "etcd", "external", name)
            for name in ("caFile", "certFile", "keyFile")
        )
        found += map(posixpath.dirname, external)
    return [posixpath.normpath(path) for path in found if path]


def volumes(config: Config) -> Iterator[Finding]:
    """volume-missing. A static pod sees only what is mounted into it."""
    patched = any(config.get(section, "patches") for section in (INIT, JOIN))
    for component in CONTROL_PLANE:
        for flag, values in config.args(component).items():
            log = flag == "audit-log-path"
            for path in (
                posixpath.normpath(re.split("[,:]", v)[0])
                for v in values
                if log or _READS_A_FILE.search(flag)
            ):
                mounted = any(
                    f"{path}/".startswith(f"{mount.rstrip('/')}/")
                    for mount in _mounts(config, component)
                )
                if mounted or not path.startswith("/") or path.startswith(("/dev/", "/proc/")):
                    continue
                result = (
                    "the log is lost with the container"
                    if log
                    else "it cannot open the file, and exits"
                )
                message = (
                    f"{path} is not mounted into {component}'s pod, so {result}."
                    + " A patch may mount it." * patched
                )
                fix = (
                    f"add to {_SECTIONS[component]}:\n  extraVolumes:\n    - name: {flag[:63]}\n  "
                    f"    hostPath: {path}\n      mountPath: {path}\n"
                    + (
                        "      pathType: FileOrCreate"
                        if log
                        else "      pathType: File\n      readOnly: true"
                    )
                )
                place = config.place(ARGS, component, flag)
                yield (place.warning if log or patched else place.error)(
                    "volume-missing", flag, message, fix
                )


RULES = (names, apis)
WHOLE_RULES = (volumes,)
