"""Rules for each of the kubelet's settings by itself."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.findings import Finding
from ..kubernetes import go
from ..model.config import KUBELET
from . import checks
from .checks import (
    NOT_NEGATIVE,
    PORT,
    POSITIVE,
    Check,
    Fault,
    both,
    each,
    keys,
    lasting,
    matching,
    one_of,
    quantity,
    text,
    within,
)
from .flag_relations import http2
from .flag_values import LOGGING_FORMAT, listed, metrics_version
from .kubelet_settings import Kubelet
from .setting import since, span

EXITS = "the kubelet exits at start"
_SIGNALS = keys(
    one_of(
        "memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree",
        "containerfs.available", "containerfs.inodesFree", "pid.available", "allocatableMemory.available",
    )
)  # fmt: skip
_RESERVED = both(keys(one_of("cpu", "memory", "ephemeral-storage", "pid")), each(quantity))
_COUNTS = (
    "eventBurst", "eventRecordQPS", "kubeAPIBurst", "kubeAPIQPS", "maxOpenFiles", "maxPods",
    "podsPerCore", "registryBurst", "registryPullQPS",
)  # fmt: skip
_NAMESPACED = r"kernel[./](sem|shm.*|msg.*|domainname)|(net|fs[./]mqueue|user)[./].*"


def _threshold(value: Any) -> Iterator[Fault]:
    if not isinstance(value, str):
        return
    if value.endswith("%"):
        percent = go.number(value.rstrip("%"))
        if percent is None or not 0 <= percent <= 100:
            yield Fault(value, "from 0% to 100%", "write it as in 10%", True)
    elif go.quantity(value) == 0:
        yield Fault(value, "more than 0", "write 0% to turn the threshold off")
    else:
        yield from quantity(value)


def _reclaim(value: Any) -> Iterator[Fault]:
    if isinstance(value, str) and value.endswith("%"):
        if (go.number(value.rstrip("%")) or 0) <= 0:
            yield Fault(value, "more than 0%", "write 0Mi, or a percentage above 0", True)
    else:
        yield from quantity(value)


def _is_cpu_list(value: str) -> bool:
    ranges = [re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part) for part in value.split(",")]
    return all(found and int(found[1]) <= int(found[2] or found[1]) for found in ranges)


def _reserved_memory(entry: Any) -> Iterator[Fault]:
    limits = entry.get("limits") if isinstance(entry, dict) else None
    yield from keys(matching(r"memory|hugepages-.*", "memory or hugepages-SIZE", "write memory"))(
        limits
    )
    yield from each(quantity)(limits)


def _throttling(value: Any) -> Iterator[Fault]:
    if isinstance(value, int | float) and not 0 < value <= 1:
        yield Fault(value, "above 0 and at most 1", "write it as in 0.9")


_CHECKS: Mapping[str, Check] = {
    **dict.fromkeys(
        _COUNTS,
        NOT_NEGATIVE,
    ),
    **dict.fromkeys(
        ("nodeLeaseDurationSeconds", "maxParallelImagePulls", "containerLogMaxWorkers"), POSITIVE
    ),
    **dict.fromkeys(("imageGCHighThresholdPercent", "imageGCLowThresholdPercent"), within(0, 100)),
    **dict.fromkeys(("iptablesDropBit", "iptablesMasqueradeBit"), within(0, 31)),
    **dict.fromkeys(
        ("shutdownGracePeriod", "shutdownGracePeriodCriticalPods"), lasting(1, or_zero=True)
    ),
    **dict.fromkeys(("systemReserved", "kubeReserved"), _RESERVED),
    **dict.fromkeys(("evictionHard", "evictionSoft"), both(_SIGNALS, each(_threshold))),
    "evictionSoftGracePeriod": both(
        _SIGNALS,
        each(both(text(go.duration, "a duration", "write it as in 1m30s", True), lasting(0))),
    ),
    "evictionMinimumReclaim": both(_SIGNALS, each(_reclaim)),
    "containerLogMaxFiles": within(2),
    "port": within(1, 65535),
    "healthzPort": PORT,
    "readOnlyPort": PORT,
    "address": checks.ADDRESS,
    "nodeStatusMaxImages": within(-1),
    "oomScoreAdj": within(-1000, 1000),
    "syncFrequency": lasting(checks.SHORTEST),
    "imageMinimumGCAge": lasting(0),
    "imageMaximumGCAge": lasting(0),
    "cpuCFSQuotaPeriod": lasting(0.001, 1),
    "containerLogMonitorInterval": lasting(3),
    "containerLogMaxSize": text(go.quantity, "a quantity", "write it as in 50Mi", True),
    "crashLoopBackOff.maxContainerRestartPeriod": lasting(1, 300),
    "tracing.samplingRatePerMillion": within(0, 1_000_000),
    "memoryThrottlingFactor": _throttling,
    "logging.format": LOGGING_FORMAT,
    "authorization.mode": one_of("Webhook", "AlwaysAllow"),
    "hairpinMode": one_of("promiscuous-bridge", "hairpin-veth", "none"),
    "cpuManagerPolicy": one_of("none", "static"),
    "memoryManagerPolicy": one_of("None", "Static", "BestEffort"),
    "memoryReservationPolicy": one_of("None", "TieredReservation"),
    "topologyManagerPolicy": one_of("none", "best-effort", "restricted", "single-numa-node"),
    "topologyManagerScope": one_of("container", "pod"),
    "configMapAndSecretChangeDetectionStrategy": one_of("Get", "Cache", "Watch"),
    "imagePullCredentialsVerificationPolicy": one_of(
        "NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify"
    ),
    "enforceNodeAllocatable": each(
        one_of(
            "pods",
            "system-reserved",
            "kube-reserved",
            "system-reserved-compressible",
            "kube-reserved-compressible",
            "none",
        )
    ),
    "reservedSystemCPUs": text(_is_cpu_list, "a list of CPUs", "write it as in 0-1,4"),
    "reservedMemory": each(_reserved_memory),
    "qosReserved": both(
        keys(one_of("memory")),
        each(matching(r"(100|0?\d?\d)%", "from 0% to 100%", "write it as in 50%")),
    ),
    "allowedUnsafeSysctls": each(
        text(
            lambda name: re.fullmatch(_NAMESPACED, name),
            "a sysctl that a pod has for itself",
            "take it out, and set it on the node",
            is_subject=True,
        )
    ),
    "podLogsDir": text(
        lambda path: path.startswith("/") and path.isascii() and posixpath.normpath(path) == path,
        "a plain absolute path",
        "write it in full, with no / at the end",
    ),
}


def check(kubelet: Kubelet) -> Iterator[Finding]:
    for field, judge in _CHECKS.items():
        if setting := kubelet.get(field):
            yield from setting.judge(judge, EXITS)
    for field, flag in (
        ("tlsCipherSuites", "tls-cipher-suites"),
        ("tlsMinVersion", "tls-min-version"),
    ):
        if setting := kubelet.get(field):
            yield from listed(setting, KUBELET, flag, EXITS)
    yield from http2(kubelet.get("tlsCipherSuites"), kubelet.value("tlsMinVersion", ""))
    if setting := kubelet.get("showHiddenMetricsForVersion"):
        yield from metrics_version(setting, EXITS)
    if (
        (setting := kubelet.get("runOnce"))
        and setting.value is True
        and span(kubelet.config)[1] >= (1, 32)
    ):
        yield setting.invalid(
            Fault("true", "allowed from 1.32", "delete it"), EXITS, since(kubelet.config, (1, 32))
        )
    if setting := kubelet.get("clusterDNS"):
        yield from setting.judge(
            each(checks.ADDRESS),
            "the kubelet passes it over, and pods lack that resolver",
            sure=False,
        )
