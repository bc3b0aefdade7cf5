"""The kubelet's settings now, and at its next start: its file, its drop-ins and its flags as one document."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ...module_utils.commands import parse_flags
from ...module_utils.kube import kubelet_flags
from ...module_utils.observe.installed import KUBELET_CONFIG, KUBELET_FLAGS
from ...module_utils.observe.services import KUBEADMS_FLAGS
from ..kubernetes import go
from ..model.config import KUBELET, dig, leaves, plant
from ..model.flags import GO_BOOLEANS
from . import settings
from .model import Edit, Member
from .reading import Flags


def _reserved_memory(text: str) -> list[object]:
    entries = (entry.partition(":") for entry in text.split(";"))
    return [{"numaNode": node, "limits": go.pairs(limits)} for node, _colon, limits in entries]


# The flags that beat a field which Lockstep guards: each with that field, and how it is read.
FIELDS: Mapping[str, tuple[str, Callable[[str], object]]] = {
    "cgroup-driver": ("cgroupDriver", str),
    "cgroup-root": ("cgroupRoot", str),
    "cgroups-per-qos": ("cgroupsPerQOS", GO_BOOLEANS.get),
    "container-runtime-endpoint": ("containerRuntimeEndpoint", str),
    "pod-manifest-path": ("staticPodPath", str),
    "cpu-manager-policy": ("cpuManagerPolicy", str),
    "cpu-manager-policy-options": ("cpuManagerPolicyOptions", go.pairs),
    "reserved-cpus": ("reservedSystemCPUs", str),
    "kube-reserved": ("kubeReserved", go.pairs),
    "system-reserved": ("systemReserved", go.pairs),
    "memory-manager-policy": ("memoryManagerPolicy", str),
    "reserved-memory": ("reservedMemory", _reserved_memory),
    "topology-manager-policy": ("topologyManagerPolicy", str),
    "topology-manager-scope": ("topologyManagerScope", str),
    "anonymous-auth": ("authentication.anonymous.enabled", GO_BOOLEANS.get),
    "authorization-mode": ("authorization.mode", str),
    "read-only-port": ("readOnlyPort", go.integer),
    "protect-kernel-defaults": ("protectKernelDefaults", GO_BOOLEANS.get),
    "rotate-server-certificates": ("serverTLSBootstrap", GO_BOOLEANS.get),
    "seccomp-default": ("seccompDefault", GO_BOOLEANS.get),
    "pod-max-pids": ("podPidsLimit", go.integer),
    "tls-cipher-suites": ("tlsCipherSuites", go.strings),
    "tls-cert-file": ("tlsCertFile", str),
    "tls-min-version": ("tlsMinVersion", str),
}


class KubeletSettings(NamedTuple):
    # A KubeletConfiguration, with the values of the flags in `FIELDS`.
    document: dict[str, object]
    flags: Flags

    def field(self, name: str, default: object = None) -> object:
        """By its name with dots. An empty text is the default."""
        value: object = dig(self.document, *name.split("."))
        return default if value in (None, "") else value

    def flag(self, name: str, default: str = "") -> str:
        return self.flags.get(name, [default])[-1]


def merged(documents: Sequence[Mapping[str, object] | None], flags: Flags) -> KubeletSettings:
    """A later document beats an earlier one, and a flag beats all."""
    document: dict[str, object] = {}
    for layer in filter(None, documents):
        for path, value in leaves(dict(layer)):
            if value != {}:
                plant(document, path, value)
    for flag in FIELDS.keys() & flags.keys():
        field, read = FIELDS[flag]
        plant(document, tuple(field.split(".")), read(flags[flag][-1]))
    return KubeletSettings(document, flags)


def words_in(flags_file: str | None) -> list[str]:
    """The arguments that kubeadm-flags.env gives."""
    line = " ".join(kubelet_flags.read(flags_file)).replace('\\"', '"')
    try:
        return shlex.split(line)
    except ValueError:
        return line.split()


def _next_flags(member: Member, flags_file: str | None) -> Flags:
    files = member.facts.files
    own = words_in(flags_file)
    if (words := files.kubelet_command.get("next")) is not None:
        return parse_flags(
            [w for word in words for w in (own if word == KUBEADMS_FLAGS else [word])]
        )
    # A script starts the kubelet. What it has added to kubeadm's flags, it will add again.
    earlier = parse_flags(words_in(files.kubelet_flags))
    running = member.process(KUBELET).flags or {}
    return {name: running[name] for name in running if name not in earlier} | parse_flags(own)


def _of_files(member: Member, config: str | None, flags: Flags) -> KubeletSettings:
    folder = re.sub("/*$", "/", flags.get("config-dir", ["none"])[-1], count=1)
    drop_ins = member.facts.files.kubelet_sources.drop_ins
    texts = [
        config or "",
        *(drop_ins[path] for path in sorted(drop_ins) if path.startswith(folder)),
    ]
    return merged([settings.load(text) for text in texts], flags)


def after(member: Member, edits: Sequence[Edit]) -> KubeletSettings:
    """What the kubelet will start with, once these edits are written."""
    files = member.facts.files
    written = {path: texts.after for edit in edits for path, texts in edit.files.items()}
    flags = _next_flags(member, written.get(KUBELET_FLAGS, files.kubelet_flags))
    return _of_files(member, written.get(KUBELET_CONFIG, files.texts.get(KUBELET)), flags)


def now(member: Member) -> KubeletSettings:
    """What the kubelet runs with. Its files stand for it if it is down, or has read them as they are."""
    process = member.process(KUBELET)
    if process.flags is None:
        return after(member, [])
    if process.touched and process.settings:
        return merged([process.settings], process.flags)
    return _of_files(member, member.facts.files.texts.get(KUBELET), process.flags)
