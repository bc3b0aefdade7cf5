"""The standard places in which daemons find commands to run, and the keys that they set themselves."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...files import Tree
from ..keys import normalise
from ..knowledge import IP_FORWARD, KUBELET_SYSCTLS
from ..own_files import KUBELETS
from . import cloud_init
from .events import ANY, BACKGROUND, LOAD, SET, SWAP_ON, Event, config_files, lines
from .scripts import LEFTOVER, Call, Scripts, maybe
from .units import Unit

# Compiled programs that turn forwarding on and load modules when they need them.
_ROUTERS = (*KUBELETS, "docker.service", "libvirtd.service", "firewalld.service")
_AZURE = "/etc/waagent.conf"


def _ifupdown(tree: Tree, scripts: Scripts) -> Iterator[Event]:
    folder = "/etc/network/interfaces.d"
    for path in ("/etc/network/interfaces", *(f"{folder}/{name}" for name in tree.names(folder))):
        for number, line in lines(tree.read(path)):
            if hook := re.match(r"(?:pre-|post-)?up\s+(.*)", line):
                yield from scripts.text(hook[1], Call(path, number))
    for hooks in ("/etc/network/if-pre-up.d", "/etc/network/if-up.d"):
        yield from scripts.program(["run-parts", hooks], Call(hooks))
    # dhclient reads these at every renewal of its lease.
    for hooks in ("dhclient-enter-hooks.d", "dhclient-exit-hooks.d"):
        for path in config_files(tree, f"dhcp/{hooks}", "", ["/etc"]):
            yield from (e._replace(timing=BACKGROUND) for e in scripts.file(path, as_shell=True))


def _dispatched(tree: Tree, scripts: Scripts, *folders: str) -> Iterator[Event]:
    """A dispatcher runs every program there at each change of a link, and nothing waits for it."""
    for path in (path for folder in folders for path in config_files(tree, folder, "")):
        if tree.mode(path) & 0o111 and not LEFTOVER.search(path.rpartition("/")[2]):
            yield from (e.recurring()._replace(timing=BACKGROUND) for e in scripts.file(path))


def _network_manager(tree: Tree, scripts: Scripts, unit: Unit) -> Iterator[Event]:
    for leaf in ("accept_ra", "disable_ipv6", "use_tempaddr", "addr_gen_mode"):
        spared = frozenset(f"net.ipv6.conf.{name}.{leaf}" for name in ("all", "default", "lo"))
        yield Event(SET, f"net.ipv6.conf.*.{leaf}", None, unit.file, sure=False, spared=spared)
    folder = "NetworkManager/dispatcher.d"
    yield from _dispatched(tree, scripts, folder, f"{folder}/pre-up.d")


def _networkd_dispatcher(tree: Tree, scripts: Scripts) -> Iterator[Event]:
    yield from _dispatched(tree, scripts, "networkd-dispatcher/routable.d")
    states = ("configured", "configuring", "carrier", "degraded", "dormant", "no-carrier", "off")
    yield from maybe(_dispatched(tree, scripts, *(f"networkd-dispatcher/{s}.d" for s in states)))


def _wireguard(tree: Tree, scripts: Scripts, interface: str) -> Iterator[Event]:
    path = f"/etc/wireguard/{interface}.conf"
    for number, line in lines(tree.read(path)):
        if hook := re.match(r"(?i)(?:pre|post)up\s*=(.*)", line):
            yield from scripts.text(hook[1].replace("%i", interface), Call(path, number))


def _azure_swap(tree: Tree) -> Iterator[Event]:
    found = {}
    for number, line in lines(tree.read(_AZURE)):
        name, _, value = line.partition("=")
        found[name.strip()] = number if value.strip(' "').lower().startswith("y") else None
    if found.get("ResourceDisk.Format") and (at := found.get("ResourceDisk.EnableSwap")):
        yield Event(SWAP_ON, "Azure's resource disk", "", _AZURE, at, timing=BACKGROUND)


def _router(unit: Unit) -> Iterator[Event]:
    if unit.name in KUBELETS:
        yield from (Event(SET, key, value, unit.file) for key, value in KUBELET_SYSCTLS.items())
    for module in ("nf_conntrack", "br_netfilter"):
        yield Event(LOAD, module, "", unit.file, sure=False)
    if unit.name != "kubelet.service":
        yield Event(SET, IP_FORWARD, "1", unit.file, sure=False)


def of_service(tree: Tree, scripts: Scripts, unit: Unit) -> Iterator[Event]:
    """What a known service does that its command line does not show."""
    name, _, instance = unit.name.removesuffix(".service").partition("@")
    if unit.name in _ROUTERS:
        yield from _router(unit)
    elif name in ("networking", "ifupdown"):
        yield from maybe(_ifupdown(tree, scripts))
    elif name == "NetworkManager":
        yield from _network_manager(tree, scripts, unit)
    elif name == "networkd-dispatcher":
        yield from _networkd_dispatcher(tree, scripts)
    elif name == "wg-quick":
        yield from _wireguard(tree, scripts, instance)
    elif name in ("cloud-init", "cloud-init-network"):
        yield from cloud_init.early(tree, scripts)
    elif name == "cloud-final":
        yield from cloud_init.final(tree, scripts)
    elif name in ("walinuxagent", "waagent"):
        yield from _azure_swap(tree)


def udev(tree: Tree, scripts: Scripts) -> Iterator[Event]:
    for path in config_files(tree, "udev/rules.d", ".rules"):
        text = tree.read(path) or ""
        matters = path.startswith("/etc/") or re.search(r"(?i)sysctl|/proc/sys", text)
        for number, line in lines(text) if matters else ():
            for key, value in re.findall(r'SYSCTL\{([^}]*)\}\s*=\s*"([^"]*)"', line):
                yield Event(SET, normalise(re.sub(r"[$%]\w+", ANY, key)), value, path, number)
            # systemd's own rule applies sysctl.d to each new interface, which the model has already.
            if "conf/$name" not in line:
                for command in re.findall(r'RUN(?:\{program\})?\s*[+:]?=\s*"([^"]*)"', line):
                    yield from scripts.text(re.sub(r"%\w", "${k}", command), Call(path, number))
