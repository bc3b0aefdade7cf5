"""systemd-networkd writes an interface's keys after udev has applied sysctl.d to it."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from ...files import Tree
from .events import SET, Event, Setting, config_files, ini, is_true

# Netplan writes its files into /run again at every boot.
_BASES = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_KEYS = {
    "IPv4ProxyARP": "ipv4.proxy_arp",
    "IPv4ProxyARPPrivateVLAN": "ipv4.proxy_arp_pvlan",
    "IPv4Forwarding": "ipv4.forwarding",
    "IPv4AcceptLocal": "ipv4.accept_local",
    "IPv4RouteLocalnet": "ipv4.route_localnet",
    "IPv4ReversePathFilter": "ipv4.rp_filter",
    "IPv6Forwarding": "ipv6.forwarding",
    "IPv6ProxyNDP": "ipv6.proxy_ndp",
    "IPv6PrivacyExtensions": "ipv6.use_tempaddr",
    "IPv6HopLimit": "ipv6.hop_limit",
    "IPv6DuplicateAddressDetection": "ipv6.dad_transmits",
}
# What it writes on every interface that it manages. None: it depends on the addresses.
_ALWAYS = {
    "ipv4.promote_secondaries": "1",
    "ipv6.accept_ra": "0",
    "ipv6.use_tempaddr": "0",
    "ipv6.proxy_ndp": "0",
    "ipv6.disable_ipv6": "0",
    "ipv6.addr_gen_mode": None,
    "ipv6.mtu": None,
}
_WORDS = {"strict": "1", "loose": "2", "prefer-public": "1"}
_FAMILIES = {"ipv4": ("ipv4",), "ipv6": ("ipv6",), "both": ("ipv4", "ipv6")}


def _with_drop_ins(tree: Tree, folder: str, path: str) -> list[Setting]:
    return list(
        ini(
            tree, [path, *config_files(tree, f"{folder}/{path.rpartition('/')[2]}.d", bases=_BASES)]
        )
    )


def _value(setting: Setting) -> str:
    if setting.name in ("IPv6HopLimit", "IPv6DuplicateAddressDetection"):
        return setting.value
    on = "2" if setting.name == "IPv6PrivacyExtensions" else "1"
    return _WORDS.get(setting.value, on if is_true(setting.value) else "0")


def _matches(settings: list[Setting], interface: str) -> bool | None:
    """None where it depends on more than the name."""
    match = [s for s in settings if s.section == "Match"]
    patterns = " ".join(s.value for s in match if s.name == "Name")
    named = any(fnmatchcase(interface, pattern) for pattern in patterns.lstrip("!").split())
    if not match or (patterns and named == patterns.startswith("!")):
        return False
    return True if all(s.name == "Name" for s in match) else None


def _networks(tree: Tree) -> Iterator[tuple[str, list[Setting]]]:
    for path in config_files(tree, "systemd/network", ".network", _BASES):
        if tree.read(path) and (not path.startswith("/run/") or "netplan" in path):
            yield path, _with_drop_ins(tree, "systemd/network", path)


def for_interface(tree: Tree, interface: str) -> Iterator[Event]:
    """The first file that matches is the only one that counts."""
    sure = True
    for path, settings in _networks(tree):
        matches = _matches(settings, interface.replace("/", "."))
        # systemd's own files for containers and such match by driver or kind.
        if matches is False or (
            matches is None
            and not path.startswith(("/etc/", "/run/"))
            and not any(s.name == "Name" for s in settings if s.section == "Match")
        ):
            continue
        sure &= bool(matches)
        found = {
            key: Event(SET, key, value, path, sure=key != "ipv6.disable_ipv6")
            for key, value in _ALWAYS.items()
        }
        for setting in (s for s in settings if s.section == "Network" and s.name in _KEYS):
            found[_KEYS[setting.name]] = Event(SET, "", _value(setting), setting.file, setting.line)
            if setting.value == "kernel":
                del found[_KEYS[setting.name]]
        if not any(s.name == "Unmanaged" and is_true(s.value) for s in settings):
            for key, event in found.items():
                family, leaf = key.split(".")
                yield event._replace(
                    name=f"net.{family}.conf.{interface}.{leaf}", sure=event.sure and sure
                )
        if matches:
            return


def for_all(tree: Tree) -> Iterator[Event]:
    """Forwarding, which networkd.conf sets for the whole host, and some links turn on for it."""
    for setting in _with_drop_ins(tree, "systemd", "/etc/systemd/networkd.conf"):
        if setting.name in ("IPv4Forwarding", "IPv6Forwarding"):
            for scope in ("all", "default"):
                key = f"net.{setting.name[:4].lower()}.conf.{scope}.forwarding"
                yield Event(SET, key, _value(setting), setting.file, setting.line)
    for path, settings in _networks(tree):
        for setting in settings if path.startswith(("/etc/", "/run/")) else ():
            if setting.name in ("IPForward", "IPMasquerade"):
                for family in _FAMILIES.get(
                    "both" if is_true(setting.value) else setting.value, ()
                ):
                    yield Event(
                        SET,
                        f"net.{family}.conf.all.forwarding",
                        "1",
                        setting.file,
                        setting.line,
                        sure=False,
                    )
