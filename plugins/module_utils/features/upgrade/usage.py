"""What a cluster uses that a new version may take away, and its etcd's version."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...findings import Refusal
from ...kube import admin
from ...kube.client import Access
from ...kube.etcd import Etcd
from ...kube.urls import fetch
from ...machine import Machine
from ...messages import Message, Question
from ...observe import samples, workloads


@dataclass(frozen=True)
class DeprecatedApi(Message):
    # As in flowcontrol.apiserver.k8s.io/v1beta3/flowschemas.
    name: str
    removed_in: str
    # The node whose API server has been asked for it.
    node: str


@dataclass(frozen=True)
class Usage(Message):
    apis: Sequence[DeprecatedApi] = ()
    # Why something could not be read, by what.
    unread: Mapping[str, str] = field(default_factory=dict)
    etcd: Mapping[str, str] = field(default_factory=dict)
    has_coredns: bool = True
    coredns_runs: bool = True


def deprecated_apis(
    machine: Machine, node: str, url: str, access: Access
) -> Iterator[DeprecatedApi]:
    """Each process counts for itself, from its start."""
    metrics = fetch(machine, f"{url}/metrics", access)
    for labels, _value in samples.series(metrics, "apiserver_requested_deprecated_apis"):
        if removed_in := labels.get("removed_release"):
            name = "/".join(filter(None, map(labels.get, ("group", "version", "resource"))))
            yield DeprecatedApi(name, removed_in, node)


@dataclass(frozen=True)
class ReadUsage(Question[Usage]):
    # Each API server's URL, by its node's name.
    servers: Mapping[str, str]

    def serve(self, machine: Machine) -> Usage:
        api = admin.Admin(machine)
        apis = []
        unread = {}
        etcd = {}
        for node, url in self.servers.items():
            try:
                apis += list(deprecated_apis(machine, node, url, api.access))
            except Refusal as refusal:
                unread[f"the API server on {node}"] = refusal.cause
        try:
            etcd = Etcd(machine).versions()
        except Refusal as refusal:
            unread["etcd"] = refusal.cause
        has_coredns = bool(api.find("/apis/apps/v1/namespaces/kube-system/deployments/coredns"))
        runs = has_coredns and not any(workloads.unwell(api, [workloads.COREDNS], ()))
        return Usage(apis, unread, etcd, has_coredns, runs)
