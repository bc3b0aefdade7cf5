"""Taking a node out of a cluster, and the cluster off a host."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Mapping
from typing import Any

from ..commands import attempt
from ..files import Tree
from ..findings import Refusal
from ..kube import lock
from ..kube.admin import NODES, Api
from ..kube.etcd import Etcd
from ..observe import membership
from ..outcome import Outcome
from . import balancer, drain


def reset(cri_socket: str, etcd_folder: str | None, alone: bool) -> None:
    """kubeadm reset. If it is not to act `alone`, it first takes this node's member out of etcd."""
    if alone:  # Or it waits for an API server.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(membership.ADMIN_CONF)
    skipped = ["--skip-phases=remove-etcd-member"] * alone
    done = attempt("kubeadm", "reset", "--force", "--cri-socket", cri_socket, *skipped)
    if done.code:
        raise Refusal(f"kubeadm reset failed: {done.text}", "run `kubeadm reset` on the host")
    if etcd_folder:
        shutil.rmtree(f"{etcd_folder}/member", ignore_errors=True)


def _wipe(details: Mapping[str, Any], outcome: Outcome) -> None:
    record = membership.read_record(Tree())
    if membership.digest(Tree().read(membership.CA)) not in (details["ca"], None):
        raise Refusal("The host has joined another cluster since it was checked.", "run again")
    if outcome.will("kubeadm reset"):
        # From here on, the next run finishes this if it is cut off.
        membership.write_record(
            {**(record or {}), "mode": "join", "joined": False, "ca": details["ca"]}
        )
        reset(details["cri_socket"], details["etcd_folder"], alone=True)
        for folder in membership.PASSING_FOLDERS:
            shutil.rmtree(folder, ignore_errors=True)
    balancer.configure({"files": {}}, outcome)
    if not outcome.check:
        os.unlink(membership.RECORD)


def _leave(api: Api, details: Mapping[str, Any], outcome: Outcome) -> None:
    name = details["node"]
    if details["drain"] and outcome.will(f"drain {name}"):
        try:
            drain.drain(api, [name], details["timeout"], for_good=True)
        except Refusal:
            drain.uncordon(api, [name])
            raise
    if details["member"] and outcome.will(f"save a snapshot, and take {name} out of etcd"):
        etcd = Etcd()
        others = [member for member in etcd.members() if member["id"] != details["member"]]
        if 2 * sum(not member["fault"] for member in others) <= len(others):
            raise Refusal(
                f"Without {name}, etcd would have no quorum.", "get its other members running"
            )
        outcome.data["snapshot"] = etcd.snapshot(details["snapshots"])
        etcd.remove(details["member"])


def operate(wanted: Mapping[str, Any], outcome: Outcome) -> None:
    operation, details = wanted["operation"], wanted["details"]
    if operation == "reset":
        _wipe(details, outcome)
        return
    api = Api()
    if not outcome.check:
        lock.take(api, details["lock"])
    try:
        if operation == "leave":
            _leave(api, details, outcome)
        elif outcome.will(f"delete the node {details['node']}"):
            api.delete(f"{NODES}/{details['node']}")
    except Refusal:
        lock.release(api, details["lock"])
        raise
    if operation == "forget" and not outcome.check:
        lock.release(api, details["lock"])
