"""Short-lived secrets for joining. They travel in request bodies and files, never in arguments."""

from __future__ import annotations

import base64
import json
import time
from dataclasses import dataclass

from ...findings import Refusal
from ...kube import lock
from ...kube.admin import Admin
from ...kube.client import SYSTEM, Api
from ...machine import Machine
from ...messages import Command
from ...observe.tokens import JOIN_DESCRIPTION

SECRETS = f"{SYSTEM}/secrets"


def remove_all(api: Api) -> None:
    """kubeadm init leaves a token that is good for a day."""
    api.delete(f"{SECRETS}?fieldSelector=type%3Dbootstrap.kubernetes.io%2Ftoken")


def _discovery_kubeconfig(server: str, ca: str, token: str) -> str:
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


def _upload_certificates(machine: Machine, config: str) -> None:
    with machine.tree.temporary_file("/run", config) as path:
        options = (
            "--upload-certs",
            "--skip-certificate-key-print",
            "--config",
            machine.tree.real(path),
        )
        if (done := machine.attempt("kubeadm", "init", "phase", "upload-certs", *options)).code:
            raise Refusal(f"kubeadm cannot share the control plane's certificates: {done.text}")


def _withdraw_certificates(api: Api) -> None:
    listed = api.get(f"{SECRETS}?fieldSelector=metadata.name%3Dkubeadm-certs")["items"]
    for secret in listed:
        for owner in secret["metadata"].get("ownerReferences", []):
            api.delete(f"{SECRETS}/{owner['name']}")
        api.delete(f"{SECRETS}/kubeadm-certs")


@dataclass(frozen=True)
class MakeToken(Command[str]):
    """Gives the kubeconfig that nodes join with."""

    token: str
    minutes: int
    # The kubeadm file that shares the control plane's certificates, if a node needs them.
    upload_config: str | None

    def serve(self, machine: Machine) -> str:
        api = Admin(machine)
        (name, secret) = self.token.split(".")
        expiry = time.gmtime(machine.now() + 60 * self.minutes)
        fields = {
            "token-id": name,
            "token-secret": secret,
            "description": JOIN_DESCRIPTION,
            "expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", expiry),
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        }
        body = {
            "metadata": {"name": f"bootstrap-token-{name}"},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": fields,
        }
        api.write("POST", SECRETS, body)
        if self.upload_config:
            _upload_certificates(machine, self.upload_config)
        ca = base64.b64encode(api.ca.encode()).decode()
        return _discovery_kubeconfig(api.server, ca, self.token)


@dataclass(frozen=True)
class DeleteToken(Command[None]):
    name: str
    certificates: bool
    claim: lock.Claim

    def serve(self, machine: Machine) -> None:
        api = Admin(machine)
        # There is one kubeadm-certs, and it belongs to the run that has had the lock last.
        if self.certificates and lock.is_ours(machine, api, self.claim):
            _withdraw_certificates(api)
        # Last, since it tells the next run that something is left.
        api.delete(f"{SECRETS}/bootstrap-token-{self.name}")
