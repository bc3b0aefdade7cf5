"""Short-lived secrets for joining. They travel in request bodies and files, never in arguments."""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Mapping
from typing import Any

from ..commands import attempt
from ..findings import Refusal
from ..kube import lock
from ..kube.admin import NODES, SYSTEM, Api
from ..outcome import Outcome

SECRETS = f"{SYSTEM}/secrets"


def remove_all(api: Api) -> None:
    """kubeadm init leaves a token that is good for a day."""
    api.delete(f"{SECRETS}?fieldSelector=type%3Dbootstrap.kubernetes.io%2Ftoken")


def discovery_kubeconfig(server: str, ca: str, token: str) -> str:
    """Holds the CA itself, so the joining node trusts no other server."""
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "cluster", "cluster": {"server": server, "certificate-authority-data": ca}}
            ],
            "users": [{"name": "joining", "user": {"token": token}}],
            "contexts": [{"name": "join", "context": {"cluster": "cluster", "user": "joining"}}],
            "current-context": "join",
        }
    )


def _upload_certificates(config: str) -> None:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir="/run") as file:
        file.write(config)
        file.flush()
        options = ("--upload-certs", "--skip-certificate-key-print", "--config", file.name)
        if (done := attempt("kubeadm", "init", "phase", "upload-certs", *options)).code:
            raise Refusal(f"kubeadm cannot share the control plane's certificates: {done.text}")


def _withdraw_certificates(api: Api) -> None:
    listed = api.call(f"{SECRETS}?fieldSelector=metadata.name%3Dkubeadm-certs")["items"]
    for secret in listed:
        for owner in secret["metadata"].get("ownerReferences", []):
            api.delete(f"{SECRETS}/{owner['name']}")
        api.delete(f"{SECRETS}/kubeadm-certs")


def manage(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    api = Api()
    name, _, secret = wanted["token"].partition(".")
    if wanted["state"] == "absent":
        if outcome.will("delete the join token"):
            api.delete(f"{SECRETS}/bootstrap-token-{name}")
            if wanted["upload_config"]:
                _withdraw_certificates(api)
            if wanted["lock"]:
                lock.release(api, wanted["lock"])
        return
    if wanted["lock"] and not outcome.check:
        lock.take(api, wanted["lock"])
    outcome.data.update(server=api.server, ca=api.ca)
    for node in wanted["stale_nodes"]:
        if outcome.will(f"delete what an unfinished join left of node {node}"):
            api.delete(f"{NODES}/{node}")
    if outcome.will(f"make a join token for {wanted['minutes']} minutes"):
        expiry = time.gmtime(time.time() + 60 * wanted["minutes"])
        fields = {
            "token-id": name,
            "token-secret": secret,
            "description": "Lockstep, for one run",
            "expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", expiry),
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        }
        body = {
            "metadata": {"name": f"bootstrap-token-{name}"},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": fields,
        }
        api.call(SECRETS, "POST", body)
        if wanted["upload_config"]:
            _upload_certificates(wanted["upload_config"])
