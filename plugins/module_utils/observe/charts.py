"""A Helm chart as it is to be installed, and whether its release is that."""

from __future__ import annotations

import base64
import gzip
import json
from dataclasses import dataclass, field

from ..kube.client import Api, path_of
from ..messages import Message


@dataclass(frozen=True)
class Chart(Message):
    name: str
    namespace: str
    # Of the chart's files and the values. Helm keeps it as the revision's description, which an
    # upgrade by hand does not inherit.
    description: str
    # In base64, and in JSON.
    archive: str = field(default="", repr=False)
    values: str = field(default="{}", repr=False)

    def is_installed(self, api: Api) -> bool:
        secrets = path_of("/api/v1/namespaces", self.namespace, "secrets")
        selector = f"owner=helm,name={self.name},status!=superseded"
        if not (revisions := api.list(secrets, labelSelector=selector)):
            return False
        last = max(revisions, key=lambda secret: int(secret["metadata"]["labels"]["version"]))
        stored = base64.b64decode(base64.b64decode(last["data"]["release"]))
        about = json.loads(gzip.decompress(stored))["info"]
        return (about["status"], about.get("description")) == ("deployed", self.description)
