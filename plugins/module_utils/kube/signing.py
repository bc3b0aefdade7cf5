"""Kubelets' requests for a certificate to serve with. Nothing in Kubernetes approves them."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from ..messages import Message
from .client import Api, path_of

_REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
_SIGNER = "spec.signerName=kubernetes.io/kubelet-serving"


@dataclass(frozen=True)
class SigningRequest(Message):
    name: str
    uid: str
    # Who has sent it, by the API server's word.
    user: str
    groups: Sequence[str]
    usages: Sequence[str]
    pem: str


def pending(api: Api) -> list[SigningRequest]:
    return [
        SigningRequest(
            item["metadata"]["name"],
            item["metadata"]["uid"],
            item["spec"].get("username", ""),
            item["spec"].get("groups", []),
            item["spec"].get("usages", []),
            base64.b64decode(item["spec"]["request"]).decode("ascii", "replace"),
        )
        for item in api.each(_REQUESTS, fieldSelector=_SIGNER)
        if not item.get("status", {}).get("conditions")
    ]


def approve(api: Api, request: SigningRequest) -> None:
    """Not another of the same name, which nobody has checked, nor one that has been decided."""
    found = api.find(path := path_of(_REQUESTS, request.name))
    if found and found["metadata"]["uid"] == request.uid and not found["status"].get("conditions"):
        reason = {"reason": "LockstepApproved", "message": "Its names are those of the inventory."}
        found["status"]["conditions"] = [{"type": "Approved", "status": "True", **reason}]
        api.write("PUT", f"{path}/approval", found)
