"""The same reading from a control-plane node, for a controller that has only SSH."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from ..kube.admin import admin_fields
from ..kube.client import Access, Client
from ..outcome import Outcome
from .gather import observe


def _admin() -> Access:
    fields = admin_fields()
    ca, certificate, key = (
        base64.b64decode(fields[f"{name}-data"]).decode()
        for name in ("certificate-authority", "client-certificate", "client-key")
    )
    return Access(fields["server"], ca, f"{certificate}\n{key}")


def report(_: Mapping[str, Any], outcome: Outcome) -> None:
    with Client(_admin()) as client:
        outcome.data["observed"] = observe(client).pack()
