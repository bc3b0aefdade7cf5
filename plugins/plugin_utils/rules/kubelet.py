"""Rules for kubelet settings that disagree with each other."""

from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..model.config import ARGS, GATES, KUBELET, Config
from ..model.flags import GO_BOOLEANS
from ..model.located import listing


def cgroup_driver(config: Config) -> Iterator[Finding]:
    flag = config.arg(KUBELET, "cgroup-driver")
    field = config.text(KUBELET, "cgroupDriver")
    place = (
        config.place(ARGS, KUBELET, "cgroup-driver")
        if flag
        else config.place(KUBELET, "cgroupDriver")
    )
    driver = flag or field
    fix = "use systemd, in KubeletConfiguration alone"
    if driver and driver not in ("systemd", "cgroupfs"):
        yield place.error(
            "cgroup-driver",
            "cgroupDriver",
            f"The kubelet knows no cgroup driver {driver!r}, and exits.",
            fix,
        )
    elif flag and field and flag != field:
        message = f"The kubelet's flag says {flag}, and silently wins over cgroupDriver: {field}."
        yield place.error("cgroup-driver", "cgroupDriver", message, fix)
    elif driver == "cgroupfs" and not config.from_file:
        message = f"{place.label} is cgroupfs, but Lockstep sets containerd to systemd."
        yield place.error("cgroup-driver", "cgroupDriver", message, "remove it")
    elif driver == "cgroupfs":
        message = "cgroupfs works only if the runtime uses it too, and is unstable on a host with systemd."
        yield place.warning("cgroup-driver", "cgroupDriver", message, fix)


def accepts_swap(config: Config) -> bool:
    return not GO_BOOLEANS.get(
        config.arg(KUBELET, "fail-swap-on") or "", config.get(KUBELET, "failSwapOn", default=True)
    )


def _swap_gate(config: Config) -> bool | None:
    """None if it is not known. The gate is on by default from 1.30."""
    given = config.gates(KUBELET)
    if "NodeSwap" in given:
        return given["NodeSwap"]
    if config.hidden(GATES, KUBELET) or not config.version:
        return None
    return config.version.minor >= (1, 30) or given.get("AllBeta", False)


def swap(config: Config) -> Iterator[Finding]:
    """swap-config."""
    if not (behaviour := config.text(KUBELET, "memorySwap", "swapBehavior")):
        return
    place = config.place(KUBELET, "memorySwap", "swapBehavior")
    minor = config.version and config.version.minor
    valid = ["LimitedSwap"]
    if not minor or minor >= (1, 30):
        valid.append("NoSwap")
    if not minor or minor < (1, 30):
        valid.append("UnlimitedSwap")
    if behaviour not in valid:
        message = f"The kubelet exits on swapBehavior {behaviour}. This version takes only {listing(valid)}."
        yield place.error(
            "swap-config", "swapBehavior", message, "write LimitedSwap to let pods swap"
        )
    elif _swap_gate(config) is False:
        message = "The kubelet exits on any swapBehavior while the gate NodeSwap is off."
        yield place.error(
            "swap-config", "NodeSwap", message, "set NodeSwap to true, or delete swapBehavior"
        )
    hidden = config.hidden(KUBELET, "failSwapOn") or config.hidden(ARGS, KUBELET, "fail-swap-on")
    if behaviour in valid and behaviour != "NoSwap" and not accepts_swap(config) and not hidden:
        message = f"{behaviour} needs a node with swap, and there the kubelet exits, because failSwapOn is true."
        yield place.error(
            "swap-config",
            "failSwapOn",
            message,
            "add failSwapOn: false" if config.from_file else "set lockstep_swap: keep",
        )


RULES = (cgroup_driver, swap)
