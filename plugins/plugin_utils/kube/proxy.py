"""Which proxy a Go program, such as kubectl or the API server, takes for an HTTPS host."""

import contextlib
import ipaddress
import re
from collections.abc import Mapping


def _variable(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name) or environment.get(name.lower()) or ""


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(text)
    return None


def _covers(entry: str, host: str, port: int) -> bool:
    address = _address(host)
    if "/" in entry:
        with contextlib.suppress(ValueError):
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        return False
    if with_port := re.fullmatch(r"(?:\[(.*)\]|([^:]*)):(\d*)", entry):
        entry = with_port[1] or with_port[2] or ""
        if with_port[3] not in ("", str(port)):
            return False
    if address or _address(entry):
        return address == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def proxy_for(environment: Mapping[str, str], host: str, port: int) -> str:
    """The proxy's URL, or nothing for a direct connection."""
    address = _address(host)
    host = host.lower()
    entries = [entry.strip() for entry in _variable(environment, "NO_PROXY").lower().split(",")]
    if host == "localhost" or (address and address.is_loopback):
        return ""
    if any(entry == "*" or _covers(entry, host, port) for entry in entries):
        return ""
    return _variable(environment, "HTTPS_PROXY")
