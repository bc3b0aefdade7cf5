"""Values as the components' Go libraries read them. Each reader gives None for what they refuse."""

import binascii
import csv
import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"
_SCALES = {
    **{suffix: 1000.0**power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", 1)},
}
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_LONGEST = 100


def duration(text: str) -> float | None:
    """In seconds."""
    if len(text) > _LONGEST or not re.fullmatch(rf"[-+]?(?:0|(?:{_TERM})+)", text):
        return None
    total = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text))
    if total >= 2**63 / 1e9:
        return None
    return round(-total if text.startswith("-") else total, 9)


def integer(text: str, bits: int = 64, signed: bool = True) -> int | None:
    """As a flag is read: 0x10 is 16, and 010 is 8."""
    if len(text) > _LONGEST or not re.fullmatch(r"[-+]?\w+" if signed else r"\w+", text, re.ASCII):
        return None
    try:
        value = int(text, 8 if re.match(r"[-+]?0[0-9_]", text) else 0)
    except ValueError:
        return None
    low = -(2 ** (bits - 1)) if signed else 0
    return value if low <= value < low + 2**bits else None


def number(text: str) -> float | None:
    try:
        return float(text) if text == text.strip() and text.isascii() else None
    except ValueError:
        return None


def quantity(text: str) -> float | None:
    found = re.fullmatch(
        rf"([-+]?{_NUMBER}?)(?:[eE]([-+]?[0-9]{{1,2}})|([A-Za-z]*))", text[:_LONGEST]
    )
    if not text or not found or (found[3] or "") not in _SCALES:
        return None
    scale = 10.0 ** int(found[2]) if found[2] else _SCALES[found[3]]
    return (number(found[1]) or 0) * scale


def _without_zeros(text: str) -> str:
    """Kubernetes takes leading zeros in an IPv4 address as decimal."""
    return text if ":" in text else re.sub(r"\b0+(?=[0-9])", "", text)


def address(text: str) -> Address | None:
    try:
        return None if "%" in text else ipaddress.ip_address(_without_zeros(text))
    except ValueError:
        return None


def network(text: str) -> Network | None:
    if not text.partition("/")[2].isdigit():
        return None
    try:
        return ipaddress.ip_network(_without_zeros(text), strict=False)
    except ValueError:
        return None


def host_and_port(text: str) -> tuple[str, str] | None:
    found = re.fullmatch(r"(?:\[([^][]*)\]|([^][:]*)):([^][:]*)", text)
    return (found[1] or found[2] or "", found[3]) if found else None


def port(text: str) -> int | None:
    value = int(text) if re.fullmatch(r"\+?[0-9]{1,20}", text) else 0
    return value if 0 < value < 65536 else None


def strings(text: str) -> list[str] | None:
    """One line of CSV. Spaces are part of an entry."""
    line = text.lstrip("\n").partition("\n")[0]
    if '"' not in line:
        return line.split(",") if line else []
    field = r'(?:"(?:[^"]|"")*"|[^",]*)'
    if len(line) > 100_000 or not re.fullmatch(rf"{field}(?:,{field})*", line):
        return None
    return next(csv.reader([line.replace("\r", "")]))


def pairs(text: str, between: str = "=") -> dict[str, str] | None:
    entries = [entry.partition(between) for entry in text.split(",") if entry]
    if not all(found for _, found, _ in entries):
        return None
    return {key.strip(): value.strip() for key, _, value in entries}


def base64(text: str) -> bytes | None:
    """Line breaks are passed over, and padding is required."""
    joined = re.sub(r"[\r\n]", "", text)
    if len(joined) % 4 or not re.fullmatch(r"[A-Za-z0-9+/]*={0,2}", joined):
        return None
    return binascii.a2b_base64(joined)


def url(text: str) -> SplitResult | None:
    if re.search(r"^[ :]|[\x00-\x1f\x7f]|^[^?]*%(?![0-9A-Fa-f]{2})", text):
        return None
    try:
        parts = urlsplit(text)
    except ValueError:
        return None
    host = parts.netloc.rpartition("@")[2]
    has_bad_port = re.search(r":[^:\]]*[^:\]0-9][^:\]]*$", host[-300:])
    return None if has_bad_port or re.search(r"[ \\^`{|}]", host) else parts


def is_dns_label(text: str) -> bool:
    return len(text) < 64 and bool(re.fullmatch(_LABEL, text))


def is_dns_name(text: str) -> bool:
    return len(text) < 254 and bool(re.fullmatch(rf"{_LABEL}(?:\.{_LABEL})*", text))


def is_label_value(text: str) -> bool:
    return len(text) < 64 and bool(re.fullmatch(r"(?:[^\W_](?:[-\w.]*[^\W_])?)?", text, re.ASCII))


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(name) and is_label_value(name) and (not slash or is_dns_name(prefix))
