"""What a restore needs beyond the data: a fresh host's files, and the cluster's word that it is back."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...apply import certificates, pod_range, shipped
from ...apply.record import write_record
from ...archive import Index
from ...files import Tree
from ...findings import Refusal
from ...kube import configmaps, lock
from ...kube.admin import Admin
from ...kube.client import NODES, SYSTEM, Api, ApiError
from ...kube.etcd import Etcd
from ...machine import Machine
from ...messages import Command
from ...observe.membership import CONTROL_PLANE_LABEL, FOLDER, Record
from ...observe.observed import ETCD, KUBELET
from . import replacement
from .etcd_data import NewMember

_LABELS = (CONTROL_PLANE_LABEL, "node.kubernetes.io/exclude-from-external-load-balancers")
_SOCKET = "kubeadm.alpha.kubernetes.io/cri-socket"
# A Secret can hold 1 MiB, and the client takes answers of up to 128 MB.
_SECRETS_A_PAGE = 40


@dataclass(frozen=True)
class Rebuild(Command[None]):
    """It leaves a control-plane node that is stopped, and has no data yet."""

    index: Index
    record: Record
    # A kubeadm file as for init, whose phases alone need no API.
    config: str
    etcd_folder: str
    member: NewMember
    kept: str
    # The inventory's. The archive's keys then take the place of theirs.
    files: Mapping[str, str] = field(default_factory=dict, repr=False)

    def _phase(self, machine: Machine, *words: str) -> None:
        with machine.tree.temporary_file("/run", self.config) as path:
            config = machine.tree.real(path)
            done = machine.attempt(
                "kubeadm", "init", "phase", *words, "--config", config, timeout=1800
            )
        if done.code:
            raise Refusal(f"`kubeadm init phase {words[0]}` failed: {done.text}")

    def _name_the_others(self, tree: Tree) -> None:
        """Or it would start a cluster of its own, if it ever lost its data."""
        text = tree.read(path := replacement.stopped_manifest(ETCD)) or ""
        flags = (f"--initial-cluster={self.member.cluster}", "--initial-cluster-state=existing")
        text = re.sub(
            r"(?m)^( *- )--initial-cluster=.*\n",
            lambda match: "".join(f"{match[1]}{flag}\n" for flag in flags),
            text,
        )
        tree.write(path, text, 0o600)

    def serve(self, machine: Machine) -> None:
        tree = machine.tree
        with replacement.turn(machine):
            replacement.verify_archive(tree, self.index)
            replacement.stop(machine)
            write_record(tree, replace(self.record, joined=False))
            data = self.etcd_folder.replace("/", "-")
            self._phase(machine, "preflight", f"--ignore-preflight-errors=DirAvailable-{data}")
            pod_range.forget(machine)
            shipped.write(tree, self.files)
            replacement.put_files(tree, self.index, self.kept)
            self._phase(machine, "certs", "all")
            self._phase(machine, "kubeconfig", "all")
            if self.record.mode != "init":
                tree.remove(f"{FOLDER}/super-admin.conf")
            certificates.start_rotation(tree)
            self._phase(machine, "kubelet-start")
            machine.run("systemctl", "stop", KUBELET)
            self._phase(machine, "etcd", "local")
            self._phase(machine, "control-plane", "all")
            replacement.stop(machine)
            if len(self.member.peers) > 1:
                self._name_the_others(tree)


def read_secrets(api: Api) -> None:
    """Have the API server decrypt every Secret."""
    try:
        for _secret in api.each("/api/v1/secrets", limit=str(_SECRETS_A_PAGE)):
            pass
    except ApiError as error:
        raise Refusal(f"The restored Secrets cannot be read: {error.brief}.") from None


@dataclass(frozen=True)
class ConfirmData(Command[list[str]]):
    """Gives the control-plane nodes that it has deleted, since they are no members any more."""

    members: Sequence[str]
    # That the data must have reached.
    revision: int
    # When the backup was taken, which its data does not know. 0 for a host's snapshot.
    made: int
    # The control plane's nodes, each with its runtime's socket if kubeadm wants that noted.
    nodes: Mapping[str, str]
    timeout: int

    def _fault(self, machine: Machine, api: Api) -> str:
        try:
            etcd = Etcd(machine)
            found = etcd.members()
            if sorted(member.name for member in found) != sorted(self.members):
                return f"etcd has the members {', '.join(member.name for member in found)}."
            if etcd.revision() < self.revision:
                return "etcd does not have the restored data."
            late = [name for name in self.nodes if not api.find(f"{NODES}/{name}")]
        except Refusal as error:
            return error.cause
        faults = [f"etcd's member {m.name} is not well: {m.fault}" for m in found if m.fault]
        return "\n".join(
            [*faults, *(f"The kubelet of {name} has not registered." for name in late)]
        )

    def _mark(self, api: Api, node: Mapping[str, Mapping[str, str]], name: str) -> None:
        marks: dict[str, object] = {}
        if CONTROL_PLANE_LABEL not in node.get("labels", {}):
            marks["labels"] = dict.fromkeys(_LABELS, "")
        if self.nodes[name] and _SOCKET not in node.get("annotations", {}):
            marks["annotations"] = {_SOCKET: self.nodes[name]}
        if marks:
            api.write("PATCH", f"{NODES}/{name}", {"metadata": marks})

    def serve(self, machine: Machine) -> list[str]:
        api = Admin(machine)
        gone = []
        if fault := machine.wait_for(lambda: self._fault(machine, api), self.timeout):
            raise Refusal(fault)
        read_secrets(api)
        lock.forget(api)
        if self.made:
            configmaps.annotate(api, configmaps.BACKED_UP, str(self.made))
        for node in (item["metadata"] for item in api.list(NODES)):
            if node["name"] in self.nodes:
                self._mark(api, node, node["name"])
            elif CONTROL_PLANE_LABEL in node.get("labels", {}):
                api.delete(f"{NODES}/{node['name']}")
                # Or they would pass for a control plane that is down, until they are collected.
                api.delete(
                    f"{SYSTEM}/pods?gracePeriodSeconds=0&fieldSelector=spec.nodeName%3D{node['name']}"
                )
                gone.append(node["name"])
        return gone
