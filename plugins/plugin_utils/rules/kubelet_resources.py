"""Rules for what the kubelet reserves, enforces and evicts, and for its CPU and memory managers."""

import posixpath
from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..kubernetes import go
from ..model.config import dig
from ..model.located import listing
from .checks import keys, one_of
from .kubelet_relations import in_use
from .kubelet_settings import Kubelet
from .kubelet_values import EXITS
from .setting import Setting, since, span

_OFF = ("0%", "100%")
_DEFAULT_SIGNALS = ("memory.available", "nodefs.available", "imagefs.available")
_CPU_OPTIONS = one_of(
    "full-pcpus-only", "distribute-cpus-across-numa", "align-by-socket", "distribute-cpus-across-cores",
    "strict-cpu-reservation", "prefer-align-cpus-by-uncorecache",
)  # fmt: skip


def _slice(kubelet: Kubelet, cgroup: Setting) -> Iterator[Finding]:
    """With the systemd driver, the kubelet takes the last part of the path for a slice's name."""
    if kubelet.value("cgroupDriver", "systemd") != "systemd" or not isinstance(cgroup.value, str):
        return
    name = posixpath.basename(cgroup.value.rstrip("/")).removesuffix(".slice")
    words = name.split("-")
    sought = "".join(f"/{'-'.join(words[: n + 1])}.slice" for n in range(len(words)))
    cause = (
        f"{cgroup} is {cgroup.value}, but with the systemd driver the kubelet looks for {sought}"
    )
    fix = "name a slice, such as /system.slice"
    if name.endswith((".service", ".scope")):
        yield cgroup.conflict(f"{cause}: {EXITS}.", fix, cgroup.value)
    elif cgroup.value.strip("/") not in ("", "system", f"{name}.slice", sought[1:]):
        yield cgroup.risky(f"{cause}, and exits unless that exists.", fix, cgroup.value)


def enforcement(kubelet: Kubelet) -> Iterator[Finding]:
    setting = kubelet.get("enforceNodeAllocatable")
    entries = kubelet.value("enforceNodeAllocatable", ["pods"])
    if "enforce-node-allocatable" in kubelet.flags.given and not setting:
        return
    enforced = [entry for entry in entries or () if isinstance(entry, str)]
    switch = kubelet.get("cgroupsPerQOS")
    if switch and switch.value is False and set(enforced) - {"none"}:
        message = f"{switch} is false, but enforceNodeAllocatable has {listing(enforced)}: {EXITS}."
        yield switch.lacks(message, "set enforceNodeAllocatable to [none]")
    if not setting:
        return
    if "none" in enforced and len(enforced) > 1:
        yield setting.conflict(
            f"{setting} has none beside other entries: {EXITS}.", "keep none, or the others"
        )
    for kind in ("system", "kube"):
        cgroup = f"{kind}ReservedCgroup"
        named = {e for e in enforced if e.startswith(f"{kind}-reserved")}
        if named and kubelet.absent(cgroup):
            yield setting.lacks(
                f"{setting} has {min(named)}, which needs {cgroup}: {EXITS}.",
                f"set {cgroup}",
                cgroup,
            )
        if named and (given := kubelet.get(cgroup)):
            yield from _slice(kubelet, given)
        if len(named) > 1:
            yield setting.conflict(
                f"{setting} has both {listing(sorted(named))}: {EXITS}.", "keep one of the two"
            )


def eviction(kubelet: Kubelet) -> Iterator[Finding]:
    soft = kubelet.get("evictionSoft")
    periods = kubelet.value("evictionSoftGracePeriod", {})
    if soft and isinstance(soft.value, dict) and periods is not None:
        for signal, value in soft.value.items():
            if (
                value not in _OFF
                and signal not in periods
                and not kubelet.unknown("evictionSoftGracePeriod")
            ):
                message = f"{soft} has {signal}, but evictionSoftGracePeriod does not: {EXITS}."
                yield soft.lacks(
                    message,
                    f"add {signal}: 1m30s to evictionSoftGracePeriod",
                    "evictionSoftGracePeriod",
                )
    hard = kubelet.get("evictionHard")
    if not hard or not isinstance(hard.value, dict) or kubelet.unknown("evictionHard"):
        return
    # With every threshold switched off, that is what is meant.
    active = any(value not in _OFF for value in hard.value.values())
    dropped = [signal for signal in _DEFAULT_SIGNALS if signal not in hard.value]
    if active and dropped and kubelet.absent("mergeDefaultEvictionSettings"):
        merge = (
            ", or set mergeDefaultEvictionSettings: true" if since(kubelet.config, (1, 33)) else ""
        )
        message = f"{hard} replaces all the defaults, so no pod is evicted for {listing(dropped)}."
        yield hard.risky(message, f"name every signal{merge}")


def _reserved(kubelet: Kubelet, resource: str) -> float | None:
    """The sum of both reservations, or None if it is not known."""
    total = 0.0
    for field in ("systemReserved", "kubeReserved"):
        given = kubelet.value(field, {})
        amount = (
            None
            if given is None or kubelet.unknown(field)
            else go.quantity(str(given.get(resource, 0)))
        )
        if amount is None:
            return None
        total += amount
    return total


def cpu_manager(kubelet: Kubelet) -> Iterator[Finding]:
    policy = kubelet.value("cpuManagerPolicy", "none")
    options = in_use(kubelet, "cpuManagerPolicyOptions")
    if policy == "none" and options:
        yield options.lacks(
            f"{options} needs the policy static: {EXITS}.", "set cpuManagerPolicy: static"
        )
    if policy != "static" or not (setting := kubelet.get("cpuManagerPolicy")):
        return
    if options:
        measured = span(kubelet.config)[1] <= (1, 34)
        yield from options.judge(keys(_CPU_OPTIONS), EXITS, measured)
    if _reserved(kubelet, "cpu") == 0 and kubelet.absent("reservedSystemCPUs"):
        message = f"{setting} is static, which needs some CPU to be reserved: {EXITS}."
        yield setting.lacks(
            message, "set reservedSystemCPUs, or cpu in kubeReserved or systemReserved", "static"
        )


def memory_manager(kubelet: Kubelet) -> Iterator[Finding]:
    if not (setting := kubelet.get("memoryManagerPolicy")) or setting.value != "Static":
        return
    if kubelet.absent("reservedMemory"):
        yield setting.lacks(
            f"{setting} is Static, which needs reservedMemory: {EXITS}.", "add it", "reservedMemory"
        )
        return
    nodes = kubelet.value("reservedMemory", [])
    reserved = _reserved(kubelet, "memory")
    hard = kubelet.value("evictionHard", {"memory.available": "100Mi"})
    if not nodes or reserved is None or not hard or kubelet.unknown("reservedMemory"):
        return
    threshold = go.quantity(str(hard.get("memory.available")))
    parts = [go.quantity(str(dig(node, "limits", "memory", default=0))) for node in nodes]
    total = sum(part or 0 for part in parts)
    if threshold is not None and None not in parts and abs(total - reserved - threshold) >= 1:
        message = (
            f"reservedMemory adds up to {total / 2**20:g}Mi, and must equal kubeReserved, systemReserved and the "
            f"hard eviction threshold together: {EXITS}."
        )
        yield setting.lacks(
            message, f"make it add up to {(reserved + threshold) / 2**20:g}Mi", "reservedMemory"
        )


def check(kubelet: Kubelet) -> Iterator[Finding]:
    for rule in (enforcement, eviction, cpu_manager, memory_manager):
        yield from rule(kubelet)
