"""The same reading from a control-plane node, for a controller that has only SSH."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from typing import Any

from ..cluster.membership import ADMIN_CONF
from ..commands import run
from ..findings import Refusal
from ..kube.client import Access, Client
from ..outcome import Outcome
from .gather import observe


def _admin() -> Access:
    view = ("config", "view", "--raw", "--flatten", "--minify", "-o", "json")
    config = json.loads(run("kubectl", "--kubeconfig", ADMIN_CONF, *view))
    try:
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        ca, certificate, key = (
            base64.b64decode({**cluster, **user}[f"{name}-data"]).decode()
            for name in ("certificate-authority", "client-certificate", "client-key")
        )
    except (LookupError, TypeError):
        fix = "run `kubeadm init phase kubeconfig admin`"
        raise Refusal(f"{ADMIN_CONF} has no client certificate.", fix) from None
    return Access(cluster["server"], ca, f"{certificate}\n{key}")


def report(_: Mapping[str, Any], outcome: Outcome) -> None:
    with Client(_admin()) as client:
        outcome.data["observed"] = observe(client).pack()
