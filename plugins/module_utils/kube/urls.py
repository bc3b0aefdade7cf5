"""Single requests to a URL, such as a component's health check."""

from __future__ import annotations

from dataclasses import replace
from urllib.parse import urlsplit

from ..machine import Machine
from .client import Access, ApiError

# With no credentials and no trust, as the kubelet probes a pod.
ANONYMOUS = Access("", ca=None)


def fetch(machine: Machine, url: str, access: Access = ANONYMOUS, timeout: float = 15) -> bytes:
    """One GET of a URL, with the trust and the credentials of `access`."""
    parts = urlsplit(url)
    server = f"{parts.scheme}://{parts.netloc}"
    with machine.client(replace(access, server=server), timeout) as client:
        return client.raw(url[len(server) :])


def fault_of(machine: Machine, url: str, access: Access = ANONYMOUS) -> str:
    """Why a health check does not pass, or nothing."""
    try:
        fetch(machine, url, access, timeout=5)
    except ApiError as error:
        return error.cause
    return ""
