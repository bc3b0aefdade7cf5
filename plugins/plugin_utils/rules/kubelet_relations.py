"""Rules for the kubelet's settings that need or exclude each other. Defaults count."""

from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..kubernetes import go
from .kubelet_settings import Kubelet
from .kubelet_values import EXITS
from .setting import Setting

# A field that is refused while its gate is off.
_GATES = {
    "imageMaximumGCAge": "ImageMaximumGCAge",
    "serverTLSBootstrap": "RotateKubeletServerCertificate",
    "shutdownGracePeriod": "GracefulNodeShutdown",
    "shutdownGracePeriodByPodPriority": "GracefulNodeShutdownBasedOnPodPriority",
    "crashLoopBackOff.maxContainerRestartPeriod": "KubeletCrashLoopBackOffMax",
    "imagePullCredentialsVerificationPolicy": "KubeletEnsureSecretPulledImages",
    "preloadedImagesVerificationAllowlist": "KubeletEnsureSecretPulledImages",
    "enableSystemLogQuery": "NodeLogQuery",
    "defaultPodSysctls": "DefaultPodSysctls",
    "tracing": "KubeletTracing",
}
_EXCLUDES = (
    ("reservedSystemCPUs", "systemReservedCgroup"),
    ("reservedSystemCPUs", "kubeReservedCgroup"),
    ("shutdownGracePeriodByPodPriority", "shutdownGracePeriod"),
    ("shutdownGracePeriodByPodPriority", "shutdownGracePeriodCriticalPods"),
)


def in_use(kubelet: Kubelet, field: str) -> Setting | None:
    """The setting, unless it is false, empty or a time of 0."""
    setting = kubelet.get(field)
    if not setting or not setting.value:
        return None
    is_time = field.endswith(("Age", "Period", "CriticalPods"))
    return None if is_time and go.duration(str(setting.value)) == 0 else setting


def _seconds(kubelet: Kubelet, field: str, default: str) -> float | None:
    return go.duration(kubelet.value(field, default) or "")


def gates(kubelet: Kubelet) -> Iterator[Finding]:
    needs = [(in_use(kubelet, field), name) for field, name in _GATES.items()]
    if _seconds(kubelet, "cpuCFSQuotaPeriod", "100ms") not in (None, 0.1):
        needs.append((kubelet.get("cpuCFSQuotaPeriod"), "CustomCPUCFSQuotaPeriod"))
    if kubelet.value("memoryReservationPolicy", "None") == "TieredReservation":
        needs.append((kubelet.get("memoryReservationPolicy"), "MemoryQoS"))
    for setting, name in needs:
        if setting and kubelet.gate(name) is False:
            yield setting.lacks(
                f"{setting} needs the gate {name}, which is off: {EXITS}.",
                f"turn {name} on, or delete it",
            )


def pairs(kubelet: Kubelet) -> Iterator[Finding]:
    if (setting := kubelet.get("systemCgroups")) and kubelet.absent("cgroupRoot"):
        yield setting.lacks(
            f"{setting} needs cgroupRoot: {EXITS}.", "set cgroupRoot to /", "cgroupRoot"
        )
    provider = "image-credential-provider-config"
    folder = "image-credential-provider-bin-dir"
    if (setting := kubelet.flags.get(provider)) and kubelet.flags.absent(folder):
        yield setting.conflict(f"{setting} needs --{folder}: {EXITS}.", f"add {folder}", folder)
    for field, other in _EXCLUDES:
        if (setting := in_use(kubelet, field)) and in_use(kubelet, other):
            yield setting.conflict(
                f"{setting} and {other} exclude each other: {EXITS}.", "keep one of the two"
            )
    pulls = kubelet.value("maxParallelImagePulls", 1) or 1
    if pulls > 1 and (setting := in_use(kubelet, "serializeImagePulls")):
        yield setting.conflict(
            f"{setting} is true, but maxParallelImagePulls is {pulls}: {EXITS}.", "set it to false"
        )
    if (setting := in_use(kubelet, "enableSystemLogQuery")) and kubelet.value(
        "enableSystemLogHandler", True
    ) is False:
        yield setting.conflict(
            f"{setting} needs enableSystemLogHandler: {EXITS}.", "set that to true"
        )
    if (setting := in_use(kubelet, "logging.vmodule")) and kubelet.value(
        "logging.format", "text"
    ) == "json":
        yield setting.conflict(f"{setting} works only with the format text: {EXITS}.", "delete it")
    policy = kubelet.value("imagePullCredentialsVerificationPolicy", "")
    if (setting := in_use(kubelet, "preloadedImagesVerificationAllowlist")) and policy not in (
        None,
        "NeverVerifyAllowlistedImages",
    ):
        message = f"{setting} needs the policy NeverVerifyAllowlistedImages: {EXITS}."
        yield setting.lacks(message, "set imagePullCredentialsVerificationPolicy to that")


def order(kubelet: Kubelet) -> Iterator[Finding]:
    """Values of which one must be below the other."""
    names = ("imageGCLowThresholdPercent", "imageGCHighThresholdPercent")
    low = kubelet.value(names[0], 80)
    high = kubelet.value(names[1], 85)
    setting = kubelet.get(names[1]) or kubelet.get(names[0])
    if setting and low is not None and high is not None and low >= high >= 0:
        message = f"{names[0]} is {low}, and must be below {names[1]}, which is {high}: {EXITS}."
        yield setting.lacks(message, "set both, the low one below the high one")
    least = _seconds(kubelet, "imageMinimumGCAge", "2m")
    most = _seconds(kubelet, "imageMaximumGCAge", "0s")
    if least and most and 0 < most <= least and (setting := kubelet.get("imageMaximumGCAge")):
        yield setting.lacks(
            f"{setting} must be above imageMinimumGCAge, which is {least:g}s: {EXITS}.", "raise it"
        )
    whole = _seconds(kubelet, "shutdownGracePeriod", "0s")
    critical = _seconds(kubelet, "shutdownGracePeriodCriticalPods", "0s")
    if (
        whole is not None
        and critical
        and critical > whole
        and (setting := kubelet.get("shutdownGracePeriodCriticalPods"))
    ):
        message = f"{setting} is a part of shutdownGracePeriod, which is only {whole:g}s: {EXITS}."
        yield setting.lacks(message, "raise shutdownGracePeriod")


def check(kubelet: Kubelet) -> Iterator[Finding]:
    for rule in (gates, pairs, order):
        yield from rule(kubelet)
