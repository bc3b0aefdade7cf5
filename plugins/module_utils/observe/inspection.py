"""What only the leader of a run is asked: the kubelets, and what the API would make of a write."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..commands import Done
from ..findings import Refusal
from ..kube import admin, configmaps, signing
from ..kube.client import SYSTEM, Api, ApiError
from ..kube.etcd import Etcd
from ..kube.urls import fault_of
from ..machine import Machine
from ..messages import Message, Question
from . import gather, overview, running, tokens
from .charts import Chart
from .membership import ADMIN_CONF
from .observed import Instance, Observed
from .stored import ReadStored, StoredPrefixes
from .workloads import Unwell, Workload, unwell

_DAEMON_SET_CONTROLLER = "system:serviceaccount:kube-system:daemon-set-controller"


@dataclass(frozen=True)
class Flannel(Message):
    workload: Workload
    # Such as 8472/udp, if its back end has one.
    port: str = ""
    # Its own flags choose its address.
    told: bool = False


@dataclass(frozen=True)
class Manifest(Message):
    name: str
    text: str
    workloads: Sequence[Workload] = ()
    flannel: Flannel | None = None
    # Then the text is only its description.
    chart: Chart | None = None

    def given_to(self, machine: Machine, verb: str) -> Done:
        options = ("--server-side", "--field-manager=lockstep", "--force-conflicts", "-f", "-")
        return machine.attempt(
            "kubectl", verb, "--kubeconfig", ADMIN_CONF, *options, stdin=self.text
        )

    def differences(self, machine: Machine, api: Api) -> list[str] | None:
        """The objects that differ, as far as they are known. None if the cluster has it as it is."""
        if self.chart:
            lost = [own.subject for own in self.workloads if not api.find(own.path)]
            return None if self.chart.is_installed(api) and not lost else lost
        done = self.given_to(machine, "diff")
        return re.findall(r"(?m)^\+\+\+ \S*/(\S+)", done.out) if done.code else None


def proxy_refusal(machine: Machine, others: Sequence[str] = ()) -> str:
    """Why a kube-proxy pod that is deleted would not be made again, as when a webhook is down."""
    if not (daemons := admin.Admin(machine, others).find(configmaps.DAEMON_SET)):
        return ""
    template = daemons["spec"]["template"]
    owner = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "name": configmaps.PROXY,
        "uid": daemons["metadata"]["uid"],
        "controller": True,
    }
    metadata = {**template["metadata"], "generateName": "kube-proxy-", "ownerReferences": [owner]}
    try:
        as_controller = admin.Admin(machine, others, _DAEMON_SET_CONTROLLER)
        as_controller.dry_run(f"{SYSTEM}/pods", {"metadata": metadata, "spec": template["spec"]})
    except ApiError as error:
        return error.brief
    return ""


@dataclass(frozen=True)
class Inspection(Message):
    kubelets: Mapping[str, Instance] = field(default_factory=dict)
    proxy_refusal: str = ""
    # The manifests that the cluster does not have as they are, with the objects that differ.
    manifests: Mapping[str, Sequence[str]] = field(default_factory=dict)
    workloads: Sequence[Unwell] = ()
    join_tokens: Sequence[str] = ()
    # These three are read only if they are asked for.
    stored: StoredPrefixes = field(default_factory=lambda: StoredPrefixes(error="it was not asked"))
    token_keys: Mapping[str, tokens.TokenKeys] = field(default_factory=dict)
    signing_requests: Sequence[signing.SigningRequest] = ()


@dataclass(frozen=True)
class Inspect(Question[Inspection]):
    nodes: Sequence[str]
    manifests: Sequence[Manifest]
    workloads: Sequence[Workload] = ()
    stored: ReadStored | None = None
    # The API servers whose keys for tokens are wanted: their URLs, by node.
    signers: Mapping[str, str] = field(default_factory=dict)
    signing_requests: bool = False

    def serve(self, machine: Machine) -> Inspection:
        api = admin.Admin(machine)
        differences = {
            manifest.name: manifest.differences(machine, api) for manifest in self.manifests
        }
        found = Inspection(
            running.kubelets(machine, api, self.nodes),
            proxy_refusal(machine),
            {name: objects for name, objects in differences.items() if objects is not None},
            list(unwell(api, self.workloads, set(self.nodes))),
            tokens.of_joins(api),
            token_keys=tokens.keys_of(machine, self.signers),
            signing_requests=signing.pending(api) if self.signing_requests else (),
        )
        return replace(found, stored=self.stored.serve(machine)) if self.stored else found


@dataclass(frozen=True)
class Reinspection(Message):
    kubelets: Mapping[str, Instance]
    cluster: overview.Overview
    # Why an API server is not ready, by its node.
    api_faults: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reinspect(Question[Reinspection]):
    """Waits up to `patience` for these nodes' kubelets, API servers and members of etcd."""

    nodes: Sequence[str]
    patience: int
    # The URL of each of their API servers, by node.
    servers: Mapping[str, str] = field(default_factory=dict)

    def serve(self, machine: Machine) -> Reinspection:
        deadline = machine.monotonic() + self.patience
        api = admin.Admin(machine)
        kubelets = running.until_read(
            machine, partial(running.kubelets, machine, api), self.nodes, self.patience
        )
        api_faults: dict[str, str] = {}

        def is_unwell() -> bool:
            for node, url in self.servers.items():
                api_faults[node] = fault_of(machine, f"{url}/readyz", api.access)
            members = overview.etcd_state(machine).members
            own = (member for member in members if member.name in self.nodes and not member.alarm)
            return any(api_faults.values()) or any(member.fault for member in own)

        machine.wait_for(is_unwell, deadline - machine.monotonic())
        return Reinspection(kubelets, overview.observe(machine), api_faults)


class ReadCluster(Question[Observed]):
    """The audit's reading, for a controller that has only SSH."""

    def serve(self, machine: Machine) -> Observed:
        with machine.client(admin.access(machine)) as client:
            observed = gather.observe(client)
        # Where this host's own member is down, its pod has the finding.
        with contextlib.suppress(Refusal):
            for member in Etcd(machine).members():
                alarm = member.alarm and f"ALARM {member.alarm}"
                observed.etcd_members[member.name] = alarm or member.fault
        return observed


class ReadKubeconfig(Question[str]):
    def serve(self, machine: Machine) -> str:
        return machine.tree.read(ADMIN_CONF) or ""
