"""Rules for kube-proxy's configuration. It reads only the part of the mode that is in use."""

from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ..kubernetes import go
from ..model.config import KUBE_PROXY, Config
from . import checks
from .checks import NOT_NEGATIVE, SUBNET, Check, Fault, lasting, one_of, text, within
from .flag_values import LOGGING_FORMAT, metrics_version
from .setting import absent, gate, judge_fields, settings, span

_EXITS = "kube-proxy exits at start"
_MODES = ("iptables", "ipvs", "nftables")
_SCHEDULERS = (
    "rr",
    "wrr",
    "lc",
    "wlc",
    "lblc",
    "lblcr",
    "dh",
    "sh",
    "sed",
    "nq",
    "mh",
    "fo",
    "ovf",
    "twos",
)
_DETECTION = {"BridgeInterface": "bridgeInterface", "InterfaceNamePrefix": "interfaceNamePrefix"}


def _is_listener(value: str) -> bool:
    """Where there is only an address, kube-proxy adds its usual port."""
    host, port = go.host_and_port(value) or (value, "1")
    return bool(go.address(host) and go.port(port))


_LISTENER = text(_is_listener, "ADDRESS or ADDRESS:PORT", "write it as in 0.0.0.0:10249")
_PERIOD = lasting(0)
_FIELDS: Mapping[str, Check] = {
    "bindAddress": checks.ADDRESS,
    "healthzBindAddress": _LISTENER,
    "metricsBindAddress": _LISTENER,
    "oomScoreAdj": within(-1000, 1000),
    "configSyncPeriod": _PERIOD,
    "clientConnection.burst": NOT_NEGATIVE,
    "iptables.masqueradeBit": within(0, 31),
    "conntrack.maxPerCore": NOT_NEGATIVE,
    "conntrack.min": NOT_NEGATIVE,
    **{
        f"conntrack.{name}Timeout": _PERIOD
        for name in ("tcpEstablished", "tcpCloseWait", "udp", "udpStream")
    },
    "detectLocalMode": one_of("ClusterCIDR", "NodeCIDR", *_DETECTION),
    "logging.format": LOGGING_FORMAT,
}
_BY_MODE: Mapping[str, Mapping[str, Check]] = {
    "ipvs": {
        "ipvs.excludeCIDRs.*": SUBNET,
        **{f"ipvs.{name}Timeout": _PERIOD for name in ("tcp", "tcpFin", "udp")},
    },
    "nftables": {"nftables.masqueradeBit": within(0, 31)},
}


def _mode(config: Config) -> str:
    return config.text(
        KUBE_PROXY, "mode", default="" if config.hidden(KUBE_PROXY, "mode") else "iptables"
    )


def values(config: Config) -> Iterator[Finding]:
    mode = _mode(config)
    periods = {f"{mode}.syncPeriod": _PERIOD, f"{mode}.minSyncPeriod": _PERIOD}
    yield from judge_fields(
        config, KUBE_PROXY, {**_FIELDS, **_BY_MODE.get(mode, {}), **periods}, _EXITS
    )
    for setting in settings(config, KUBE_PROXY, "showHiddenMetricsForVersion"):
        yield from metrics_version(setting, _EXITS)
    for setting in settings(config, KUBE_PROXY, "mode"):
        # The second is for Windows.
        allowed = ("userspace", "kernelspace") if span(config)[1] < (1, 26) else ("kernelspace",)
        if mode not in allowed:
            yield from setting.judge(one_of(*_MODES), _EXITS)
        if mode == "nftables" and gate(config, KUBE_PROXY, "NFTablesProxyMode") is False:
            message = f"The mode nftables needs the gate NFTablesProxyMode, which is off: {_EXITS}."
            yield setting.conflict(message, "turn the gate on, or use 1.31 or later", "nftables")
    for setting in settings(config, KUBE_PROXY, "nodePortAddresses.*"):
        alone = len(config.items(KUBE_PROXY, "nodePortAddresses")) == 1
        if span(config)[1] >= (1, 37) and setting.value in ("primary", "localhost", "all"):
            continue
        if setting.value != "primary":
            yield from setting.judge(SUBNET, _EXITS)
        elif not alone or span(config)[1] < (1, 30):
            yield setting.invalid(
                Fault("primary", "allowed beside a subnet, or before 1.30", "give subnets alone"),
                _EXITS,
            )


def relations(config: Config) -> Iterator[Finding]:
    mode = _mode(config)
    longest = go.duration(config.text(KUBE_PROXY, mode, "syncPeriod")) or 30
    for setting in settings(config, KUBE_PROXY, f"{mode}.minSyncPeriod"):
        if (go.duration(str(setting.value)) or 0) > longest > 0 and not config.hidden(
            KUBE_PROXY, mode, "syncPeriod"
        ):
            yield setting.conflict(
                f"{setting} is longer than syncPeriod, which is {longest:g}s: {_EXITS}.",
                "raise syncPeriod",
            )
    for setting in settings(config, KUBE_PROXY, "detectLocalMode"):
        if (field := _DETECTION.get(str(setting.value))) and absent(
            config, KUBE_PROXY, "detectLocal", field
        ):
            yield setting.conflict(
                f"{setting} {setting.value} needs detectLocal.{field}: {_EXITS}.", "add it", field
            )
    for setting in settings(config, KUBE_PROXY, "clusterCIDR"):
        subnets = [go.network(part) for part in str(setting.value).split(",")]
        if len({subnet.version for subnet in subnets if subnet}) < len(subnets):
            fault = Fault(
                setting.value,
                "one subnet, or one of each family",
                "delete it: kubeadm fills in the pod subnet",
            )
            sure = config.get(KUBE_PROXY, "detectLocalMode") == "ClusterCIDR"
            yield setting.invalid(
                fault, _EXITS if sure else "kube-proxy exits, or cannot tell pods' traffic", sure
            )


def ipvs(config: Config) -> Iterator[Finding]:
    mode = _mode(config)
    if mode == "ipvs":
        for setting in settings(config, KUBE_PROXY, "ipvs.scheduler"):
            yield from setting.judge(
                one_of(*_SCHEDULERS),
                "unless the kernel has one of that name, kube-proxy exits",
                sure=False,
            )
    elif mode in _MODES:
        for setting in settings(config, KUBE_PROXY, "ipvs.strictARP"):
            if setting.value is True:
                yield setting.risky(
                    f"{setting} does nothing in the mode {mode}.", "set mode: ipvs, or delete it"
                )


RULES = (values, relations, ipvs)
