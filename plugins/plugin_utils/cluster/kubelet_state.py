"""The kubelet's settings that running pods and its checkpoints are bound to."""

import json
import math
import posixpath
import re
from collections.abc import Iterator

from ...module_utils.findings import Finding
from ...module_utils.observe.containerd import SOCKET
from ...module_utils.observe.installed import KUBELET_ROOT
from ...module_utils.observe.observed import NOT_RUNNING
from ..kubernetes import go
from ..model.config import ARGS, KUBELET, dig
from ..model.located import Place
from . import fixed
from .model import Member
from .next_start import FIELDS, KubeletSettings

_CGROUPS = "running pods are in the old cgroups"
_CHECKPOINT = "the kubelet would exit on its checkpoint, and running pods keep what they were given"
_REASONS = {
    "root-dir": "running pods have their volumes there",
    "cert-dir": "the kubelet's credentials are there",
    "containerRuntimeEndpoint": fixed.RUNS_TWICE,
    "cgroupDriver": _CGROUPS,
    "cgroupRoot": _CGROUPS,
    "cgroupsPerQOS": _CGROUPS,
    "userNamespaces.idsPerPod": "running pods have their ranges of users from it",
    "topologyManagerPolicy": "the kubelet would end the pods whose CPUs or memory do not fit it",
    "topologyManagerScope": "the kubelet would end the pods whose CPUs or memory do not fit it",
}
_POLICIES = ("cpuManagerPolicy", "memoryManagerPolicy")


def _cpus(text: str) -> str:
    """A list of CPUs in one spelling."""
    ranges = re.findall(r"(\d{1,4})(?:-(\d{1,4}))?", text)
    cpus = {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}
    return ",".join(map(str, sorted(cpus)))


def _amount(quantity: object) -> float:
    return go.quantity(str(quantity)) or 0


def _of_static_cpus(kubelet: KubeletSettings) -> Iterator[tuple[str, object]]:
    options = kubelet.field("cpuManagerPolicyOptions")
    pairs = options.items() if isinstance(options, dict) else ()
    chosen = sorted(f"{name}={value}".lower() for name, value in pairs)
    yield "cpuManagerPolicyOptions", ",".join(o for o in chosen if not o.endswith("=false"))
    cpus = _cpus(str(kubelet.field("reservedSystemCPUs", "")))
    yield "reservedSystemCPUs", cpus
    if not cpus:
        amounts = (kubelet.field(f"{owner}Reserved.cpu", 0) for owner in ("kube", "system"))
        yield "reserved-cpu-count", math.ceil(round(sum(map(_amount, amounts)), 3))


def _reserved_memory(entries: object) -> str:
    limits = (
        f"{dig(entry, 'numaNode', default=0)}:{name}={_amount(amount):.0f}"
        for entry in (entries if isinstance(entries, list) else ())
        for name, amount in dig(entry, "limits", default={}).items()
    )
    return ";".join(sorted(limits))


def _state(kubelet: KubeletSettings) -> dict[str, str]:
    """Each setting by its field, or by its flag if it has none, with the kubelet's defaults."""
    state = {
        "root-dir": posixpath.normpath(kubelet.flag("root-dir", KUBELET_ROOT)),
        "cert-dir": posixpath.normpath(kubelet.flag("cert-dir", f"{KUBELET_ROOT}/pki")),
        "containerRuntimeEndpoint": fixed.socket(kubelet.field("containerRuntimeEndpoint", SOCKET)),
        "cgroupDriver": kubelet.field("cgroupDriver", "cgroupfs"),
        "cgroupRoot": posixpath.normpath(str(kubelet.field("cgroupRoot", "/"))),
        "cgroupsPerQOS": kubelet.field("cgroupsPerQOS", True),
        "userNamespaces.idsPerPod": kubelet.field("userNamespaces.idsPerPod", 65536),
        "cpuManagerPolicy": kubelet.field("cpuManagerPolicy", "none"),
        "memoryManagerPolicy": kubelet.field("memoryManagerPolicy", "None"),
    }
    pins_cpus = state["cpuManagerPolicy"] == "static"
    pins_memory = state["memoryManagerPolicy"] == "Static"
    if pins_cpus:
        state.update(_of_static_cpus(kubelet))
    if pins_memory:
        state["reservedMemory"] = _reserved_memory(kubelet.field("reservedMemory"))
    if pins_cpus or pins_memory:
        state["topologyManagerPolicy"] = kubelet.field("topologyManagerPolicy", "none")
        state["topologyManagerScope"] = kubelet.field("topologyManagerScope", "container")
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in state.items()}


def _place(member: Member, field: str) -> Place:
    """Where the inventory states the setting, if it does."""
    config = member.host.configs[member.mode]
    flag = next((flag for flag, (name, _read) in FIELDS.items() if name == field), field)
    paths = ((ARGS, KUBELET, flag), (KUBELET, *field.split(".")))
    return next((config.place(*path) for path in paths if config.get(*path) is not None), Place())


def refusals(member: Member, now: KubeletSettings, after: KubeletSettings) -> Iterator[Finding]:
    """For a kubelet that runs with `now`, and would start with `after`."""
    before = _state(now)
    if member.process(KUBELET).error == NOT_RUNNING:
        # Who has stopped the kubelet and deleted its checkpoint has taken Kubernetes' own way.
        pinned = member.facts.files.kubelet_state.keys() & _POLICIES
        before = {name: before[name] for name in before if name in _REASONS or len(pinned) == 2}
    before |= member.facts.files.kubelet_state
    for name, value in _state(after).items():
        if before.get(name, value) != value:
            reason = _REASONS.get(name, _CHECKPOINT)
            yield fixed.moves_state(
                _place(member, name), "The kubelet", name, before[name], value, reason
            )
