"""What Lockstep keeps in the cluster's API: nodes' labels and taints, and the network plugin."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..commands import attempt
from ..findings import Refusal
from ..kube.admin import NODES, Api, ApiError
from ..observe.membership import ADMIN_CONF
from ..outcome import Outcome

# The labels and taints that came from the inventory, so that only those are ever taken off.
OWNED = "lockstep.kubeadm/owned"


def readiness(node: Mapping[str, Any]) -> Mapping[str, str]:
    conditions = node.get("status", {}).get("conditions", [])
    return next((c for c in conditions if c["type"] == "Ready"), {"status": "Unknown"})


def _taint_id(taint: Mapping[str, str]) -> str:
    return f"{taint['key']}:{taint['effect']}"


def node_patch(
    node: Mapping[str, Any], labels: Mapping[str, str], taints: Sequence[Mapping[str, str]]
) -> dict[str, Any]:
    """The merge patch that gives a node these labels and taints and keeps those of other owners."""
    metadata = node["metadata"]
    before = json.loads(metadata.get("annotations", {}).get(OWNED, "{}"))
    owned = {"labels": sorted(labels), "taints": sorted(map(_taint_id, taints))}
    present = metadata.get("labels", {})
    changes: dict[str, str | None] = {
        key: None for key in before.get("labels", []) if key in present and key not in labels
    }
    changes.update({key: value for key, value in labels.items() if present.get(key) != value})

    def essence(taint: Mapping[str, str]) -> tuple[str, str]:
        return _taint_id(taint), taint.get("value", "")

    old = node["spec"].get("taints", [])
    ours, wanted = {*before.get("taints", []), *owned["taints"]}, set(map(essence, taints))
    new = [taint for taint in old if _taint_id(taint) not in ours or essence(taint) in wanted]
    new += [taint for taint in taints if essence(taint) not in map(essence, old)]

    patch: dict[str, Any] = {"spec": {"taints": new}} if new != old else {}
    if changes or patch or any(before.get(kind, []) != owned[kind] for kind in owned):
        annotations = {OWNED: json.dumps(owned)}
        # With the version, the patch fails rather than drop a taint that was added meanwhile.
        patch["metadata"] = {
            "labels": changes,
            "annotations": annotations,
            "resourceVersion": metadata["resourceVersion"],
        }
    return patch


def _mark(api: Api, node: Mapping[str, Any], wanted: Mapping[str, Any], outcome: Outcome) -> None:
    path = f"{NODES}/{wanted['name']}"
    patch = node_patch(node, wanted["labels"], wanted["taints"])
    shown = {"labels": patch.get("metadata", {}).get("labels"), **patch.get("spec", {})}
    if not patch or not outcome.will(f"node {wanted['name']}: {json.dumps(shown)}"):
        return
    for tries_left in range(9, -1, -1):
        try:
            api.call(path, "PATCH", patch)
            return
        except ApiError as error:
            if error.status != 409 or not tries_left:
                raise
            patch = node_patch(api.call(path), wanted["labels"], wanted["taints"])


def _await_ready(api: Api, names: set[str], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while True:
        states = {node["metadata"]["name"]: readiness(node) for node in api.call(NODES)["items"]}
        late = {
            name: states.get(name, {})
            for name in sorted(names)
            if states.get(name, {}).get("status") != "True"
        }
        if not late:
            return
        if time.monotonic() > deadline:
            break
        time.sleep(0.4)
    lines = [
        f"{name} is not Ready after {timeout:.0f} s: {state.get('message', 'no status')}"
        for name, state in late.items()
    ]
    for pod in api.call("/api/v1/pods")["items"]:
        if pod["spec"].get("nodeName") in late and pod["spec"].get("hostNetwork"):
            for container in (
                *pod["status"].get("initContainerStatuses", []),
                *pod["status"].get("containerStatuses", []),
            ):
                waiting = container["state"].get("waiting", {})
                if waiting.get("message"):
                    lines.append(
                        f"pod {pod['metadata']['name']}: {waiting['reason']}: {waiting['message']}"
                    )
    raise Refusal(
        "\n".join(lines[:20]),
        "check the node's kubelet and the network plugin's pods, and run again",
    )


def nodes(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    api = Api()
    present = {node["metadata"]["name"]: node for node in api.call(NODES)["items"]}
    for node in wanted["nodes"]:
        if node["name"] not in present:
            raise Refusal(
                f"The cluster has no node {node['name']}.",
                "restart its kubelet, which registers it again",
            )
        _mark(api, present[node["name"]], node, outcome)
    if wanted["wait"] and not outcome.check:
        _await_ready(api, {node["name"] for node in wanted["nodes"]}, wanted["timeout"])


def manifests(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    options = (
        "--kubeconfig",
        ADMIN_CONF,
        "--server-side",
        "--field-manager=lockstep",
        "--force-conflicts",
        "-f",
        "-",
    )
    for manifest in wanted["manifests"]:
        difference = attempt("kubectl", "diff", *options, stdin=manifest["text"])
        if not difference.code:
            continue
        outcome.diff.append({"prepared": difference.out})
        if outcome.will(f"apply {manifest['name']}"):
            # A custom resource can be refused for a moment after its definition is applied.
            for _ in range(10):
                done = attempt("kubectl", "apply", *options, stdin=manifest["text"])
                if "no matches for kind" not in done.err:
                    break
                time.sleep(2)
            if done.code:
                raise Refusal(
                    f"The cluster refuses {manifest['name']}: {done.text}", "correct the manifest"
                )
