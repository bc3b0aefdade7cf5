"""Lets kubeadm generate files on a node that has its CA's certificate without the key.

There `kubeadm init` insists on every kubeconfig of a first node, which a node that has joined
lacks. So it is shown a folder with no CA, and told the one thing that it does differently.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from ..files import Tree

_STAND_IN = "/LOCKSTEP-CERTIFICATES"
_BETWEEN = "\n---\n"
_SIGNING = ("cluster-signing-cert-file", "cluster-signing-key-file")


def _sign_nothing(cluster: dict[str, Any]) -> None:
    manager = cluster.setdefault("controllerManager", {})
    if cluster["apiVersion"].endswith("v1beta3"):
        manager["extraArgs"] = {**dict.fromkeys(_SIGNING, ""), **manager.get("extraArgs", {})}
        return
    arguments = manager.setdefault("extraArgs", [])
    stated = {argument["name"] for argument in arguments}
    arguments += [{"name": name, "value": ""} for name in _SIGNING if name not in stated]


def generated(
    tree: Tree, config: str, generate: Callable[[str], dict[str, str]], manifests: bool
) -> dict[str, str]:
    """What `generate` makes of `config`, whose documents are in JSON, whoever holds the CA's key."""
    documents = [json.loads(text) for text in config.split(_BETWEEN)]
    cluster = next(found for found in documents if found["kind"] == "ClusterConfiguration")
    folder = cluster.get("certificatesDir") or "/etc/kubernetes/pki"
    if tree.exists(f"{folder}/ca.key") or not tree.exists(f"{folder}/ca.crt"):
        return generate(config)
    cluster["certificatesDir"] = _STAND_IN
    if manifests:
        _sign_nothing(cluster)
    made = generate(_BETWEEN.join(json.dumps(found, ensure_ascii=False) for found in documents))
    inside = os.path.join(folder, "")  # The folder may be written with a slash at its end.
    return {
        name: text.replace(f"{_STAND_IN}/", inside).replace(_STAND_IN, folder)
        for name, text in made.items()
    }
