"""The kubelet's settings as it sees them: a flag wins over the field of the same meaning."""

import re
from typing import Any

from ..model.config import KUBELET
from .flags import Flags
from .setting import Setting, gate, settings

# Where a flag is not simply its field's name with dashes.
_FLAGS = {
    "authentication.anonymous.enabled": "anonymous-auth",
    "authorization.mode": "authorization-mode",
    "cgroupsPerQOS": "cgroups-per-qos",
    "clusterDNS": "cluster-dns",
    "cpuCFSQuotaPeriod": "cpu-cfs-quota-period",
    "eventRecordQPS": "event-qps",
    "imageGCHighThresholdPercent": "image-gc-high-threshold",
    "imageGCLowThresholdPercent": "image-gc-low-threshold",
    "imageMinimumGCAge": "minimum-image-ttl-duration",
    "kubeAPIBurst": "kube-api-burst",
    "kubeAPIQPS": "kube-api-qps",
    "logging.format": "logging-format",
    "logging.vmodule": "vmodule",
    "registryPullQPS": "registry-qps",
    "reservedSystemCPUs": "reserved-cpus",
    "runOnce": "runonce",
    "serverTLSBootstrap": "rotate-server-certificates",
    "staticPodPath": "pod-manifest-path",
}
# In these fields a zero stands for the default.
_ZERO_IS_DEFAULT = (
    "port",
    "nodeLeaseDurationSeconds",
    "imageMinimumGCAge",
    "syncFrequency",
    "maxPods",
)


class Kubelet:
    def __init__(self, flags: Flags) -> None:
        self.flags = flags
        self.config = flags.config

    @staticmethod
    def _flag(field: str) -> str:
        return _FLAGS.get(field) or re.sub("([A-Z])", r"-\1", field).lower()

    def get(self, field: str) -> Setting | None:
        """The setting that is in force, unless it is empty or unknown."""
        if self.config.args(KUBELET) or self.config.unknown:
            flag = self._flag(field)
            if flag in self.flags.given:
                return self.flags.get(flag)
            if flag in self.config.args(KUBELET):
                return None
        setting = next(settings(self.config, KUBELET, field), None)
        if setting and field in _ZERO_IS_DEFAULT and setting.value in (0, "0", "0s"):
            return None
        return setting

    def unknown(self, field: str) -> bool:
        """Whether a placeholder, the cluster's own configuration or a drop-in may set it."""
        return (
            KUBELET in self.config.unseen
            or self.config.hidden(KUBELET, *field.split("."))
            or self.flags.unknown(self._flag(field))
            or not self.flags.absent("config-dir", "config")
        )

    def absent(self, field: str) -> bool:
        setting = self.get(field)
        return not (setting and setting.value) and not self.unknown(field)

    def value(self, field: str, default: Any) -> Any:
        """None if it is not known, or is of another type than the default."""
        if setting := self.get(field):
            return setting.value if type(setting.value) is type(default) else None
        return None if self.unknown(field) else default

    def gate(self, name: str) -> bool | None:
        return gate(self.config, KUBELET, name)
