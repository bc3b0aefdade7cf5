"""How the kernel treats a key: what it accepts, which module brings it, and what it resets."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from .measured import TABLE

INT = 2**31 - 1
ACCEPTED = "accepted"
REFUSED = "refused"
UNKNOWN = "unknown"
IP_FORWARD = "net.ipv4.ip_forward"
CONNTRACK_MAX = "net.netfilter.nf_conntrack_max"
# The kubelet writes these at every start.
KUBELET_SYSCTLS = {
    "vm.overcommit_memory": "1",
    "vm.panic_on_oom": "0",
    "kernel.panic": "10",
    "kernel.panic_on_oops": "1",
    "kernel.keys.root_maxkeys": "1000000",
    "kernel.keys.root_maxbytes": "25000000",
}
# Two names for one value.
ALIASES = {"net.ipv4.conf.all.forwarding": IP_FORWARD, "net.nf_conntrack_max": CONNTRACK_MAX}
# Writing one of a pair zeroes the other.
_PAIRS = (
    ("vm.dirty_ratio", "vm.dirty_bytes"),
    ("vm.dirty_background_ratio", "vm.dirty_background_bytes"),
    ("vm.overcommit_ratio", "vm.overcommit_kbytes"),
)
_PARTNER = {one: other for pair in _PAIRS for one, other in (pair, pair[::-1])}
# For these IPv6 keys, `all` is written to `default` and to every interface.
_SPREADING = (
    "forwarding",
    "disable_ipv6",
    "addr_gen_mode",
    "ignore_routes_with_linkdown",
    "disable_policy",
)
_PER_INTERFACE = re.compile(r"(net\.(?:ipv[46]|mpls)\.(?:conf|neigh))\.([^.]+)\.([^.]+)")

# Keys that cannot be tried, with values that are safe to expect. Beyond them nothing is claimed.
_UNTRIED = {
    "kernel.kexec_load_disabled": (1, 1),
    "kernel.modules_disabled": (1, 1),
    "kernel.nmi_watchdog": (0, 0),
    "kernel.sem": (1, INT),
    "kernel.unprivileged_bpf_disabled": (1, 2),
    "kernel.io_uring_disabled": (0, 2),
    "kernel.watchdog_thresh": (0, 60),
    "kernel.yama.ptrace_scope": (0, 3),
    "net.core.bpf_jit_enable": (1, 1),
    "net.ipv4.tcp_max_tw_buckets": (0, INT),
    "vm.admin_reserve_kbytes": (0, 2**40),
    "vm.user_reserve_kbytes": (0, 2**40),
    "vm.watermark_boost_factor": (0, INT),
    "vm.dirty_bytes": (8192, 2**40),
    "vm.dirty_background_bytes": (1, 2**40),
    "vm.min_free_kbytes": (0, INT),
    "vm.nr_hugepages": (0, 0),
    "vm.overcommit_kbytes": (0, 2**40),
    "vm.overcommit_memory": (0, 2),
    "vm.watermark_scale_factor": (1, 3000),
}
_FREE_TEXT = ("kernel.core_pattern", "kernel.domainname", "kernel.modprobe", "kernel.poweroff_cmd")
_WORDS = {
    "kernel.printk_devkmsg": ("on", "off", "ratelimit"),
    "net.core.default_qdisc": ("fq", "fq_codel", "pfifo_fast"),
    "net.ipv4.tcp_congestion_control": ("bbr", "cubic", "reno"),
}
# The kernel derives these defaults from the memory or the processors.
_SIZED = re.compile(
    r"watches$|file-max|threads-max|pid_max|conntrack_(max|buckets|expect_max)|_(r|w)?mem$|syn_backlog"
    r"|tw_buckets|max_orphans|kbytes$|^user\.|max_user_marks"
)


class Key(NamedTuple):
    module: str | None
    low: int | None
    high: int | None
    strict: bool
    namespaced: bool
    # None where the value is text.
    default: str | None


class Reading(NamedTuple):
    """What the kernel makes of a written text."""

    verdict: str
    value: str


@cache
def _table() -> dict[str, Key]:
    table = {}
    for row in TABLE.split("\n")[1:-1]:
        key, module, low, high, traits, default = row.split(" ", 5)
        untried = _UNTRIED.get(key)
        bounds = untried or ((None, None) if low == "-" else (int(low), int(high)))
        table[key] = Key(
            None if module == "-" else module, bounds[0], bounds[1], "r" in traits and not untried, "n" in traits,
            None if default == "text" else default,
        )  # fmt: skip
    return table


def all_keys() -> list[str]:
    return list(_table())


def begins_a_key(text: str) -> bool:
    return any(key.startswith(text) for key in _table())


def interface_parts(key: str) -> tuple[str, ...] | None:
    """The family, the interface and the name, as in net.ipv4.conf, eth0 and rp_filter."""
    match = _PER_INTERFACE.fullmatch(key)
    return match.groups() if match else None


def interface(key: str) -> str | None:
    parts = interface_parts(key)
    return parts[1] if parts and parts[1] not in ("all", "default") else None


def about(key: str) -> Key | None:
    parts = interface_parts(key)
    return _table().get(key) or (_table().get(f"{parts[0]}.default.{parts[2]}") if parts else None)


def fixed_default(key: str) -> str | None:
    """The kernel's default, where it is the same on every machine."""
    known = about(key)
    return known.default if known and not _SIZED.search(key) else None


def numbers(text: str) -> tuple[list[int], bool]:
    """The leading numbers as the kernel reads them, 0x and 0 being bases, and whether that was all."""
    found: list[int] = []
    for word in text.split():
        if not re.fullmatch(r"-?(0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,20}|[1-9][0-9]{0,19})", word):
            return found, False
        found.append(int(word, 8 if re.fullmatch(r"-?0[0-7]+", word) else 0))
    return found, True


def joined(values: list[int]) -> str:
    return " ".join(map(str, values))


def _in_range(key: str, known: Key, values: list[int]) -> str:
    if known.low is None or known.high is None:
        return UNKNOWN
    if key.endswith("ip_local_port_range") and values != sorted(values):
        return REFUSED
    if (key == "kernel.sem" and values[-1] > 32768) or (
        key.endswith("ping_group_range") and values != sorted(values)
    ):
        return UNKNOWN
    if all(known.low <= value <= known.high for value in values):
        return ACCEPTED
    # Of several fields, the kernel keeps those before a bad one.
    return (
        REFUSED
        if known.strict and not (len(values) > 1 and known.low <= values[0] <= known.high)
        else UNKNOWN
    )


def read(key: str, text: str, before: str | None = None) -> Reading:
    """There are no quotes and no comments: the kernel takes the numbers it needs and stops."""
    known = about(key)
    plain = " ".join(text.split())
    if known and known.default is None:
        room = 64 if key == "kernel.domainname" else 127
        sure = (key in _FREE_TEXT and len(text) < room) or plain in _WORDS.get(key, ())
        return Reading(ACCEPTED if sure else UNKNOWN, plain)
    values, whole = numbers(text)
    if not known or known.default is None:
        return Reading(UNKNOWN, joined(values) if whole else plain)
    if not values:
        return Reading(REFUSED, plain)
    count = len(known.default.split())
    if len(values) < count:  # The other fields stay as they were.
        rest = numbers(before or known.default)[0][len(values) :]
        sure = whole and bool(before or fixed_default(key))
        return Reading(
            _in_range(key, known, values + rest) if sure else UNKNOWN, joined(values + rest)
        )
    return Reading(_in_range(key, known, values[:count]), joined(values[:count]))


def raised(value: str, least: str) -> str:
    """`value`, with each field that is below its minimum raised to it."""
    have = numbers(value)[0]
    want = numbers(least)[0]
    return joined([*map(max, have, want), *have[len(want) :]])


def satisfies(value: str | None, wanted: str, minimum: bool) -> bool:
    """Whether a value as the kernel prints it is the wanted one. Fields that are not named are free."""
    if value is None:
        return False
    (have, all_numbers) = numbers(value)
    (want, whole) = numbers(wanted)
    if not (all_numbers and whole and want and len(have) >= len(want)):
        return not minimum and value.split() == wanted.split()
    return all(h >= w if minimum else h == w for h, w in zip(have, want))


def canonical(key: str) -> str:
    return ALIASES.get(key, key)


def partner(key: str) -> str | None:
    """The key that writing this one zeroes."""
    return _PARTNER.get(key)


def influences(key: str) -> list[str]:
    """The other keys whose writing can change this one."""
    if key in _PARTNER:
        return [_PARTNER[key]]
    family, name, leaf = interface_parts(key) or ("", "", "")
    found = [f"{family}.default.{leaf}"] if interface(key) else []
    if family == "net.ipv4.conf" and (
        leaf == "forwarding" or (name, leaf) == ("all", "accept_redirects")
    ):
        found.append(IP_FORWARD)
    if family == "net.ipv6.conf" and leaf in _SPREADING and name != "all":
        found.append(f"{family}.all.{leaf}")
    return found


def effect(written: str, value: str, key: str) -> str:
    """What `key` becomes when one of its influences changes to `value`."""
    if key in _PARTNER:
        return "0"
    if written == IP_FORWARD:
        return str(int((value != "0") != key.endswith("accept_redirects")))
    return value


def write_order(key: str) -> tuple[int, str]:
    """Sorts keys that reset others before those."""
    parts = interface_parts(key)
    spreads = canonical(key) == IP_FORWARD or bool(
        parts and parts[1] == "all" and parts[2] in _SPREADING
    )
    return (0 if spreads else 2 if interface(key) else 1, key)
