"""Converged hosts that exist only in their answers. Real kubeadm makes their files, once."""

import base64
import copy
import json
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils import messages
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply.objects import Marks
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import digest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.configmaps import ConfigMaps
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import EtcdMember
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import (
    facts,
    inspection,
    installed,
    membership,
    overview,
    running,
    survey,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.containerd import (
    CONFIG,
    ContainerdFacts,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import Instance
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory import record
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Cluster, Host
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes import catalogue
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render import containerd
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render.kubeadm import render

_CA, _CONTAINERD = "simulated", "1.7.28"
_AUTHORITY = {"certificate-authority-data": base64.b64encode(_CA.encode()).decode()}
KUBECONFIG = json.dumps({"clusters": [{"cluster": _AUTHORITY}]})


class Hosts:
    def __init__(self, cluster: Cluster, hosts: Mapping[str, Host]) -> None:
        self._cluster, self._hosts, self._ca = cluster, hosts, digest(_CA)
        configs = {
            name: render(cluster, hosts[name], hosts[name].offline_identity, "init").config
            for name in cluster.control_plane
        }
        self._files = {
            name: survey.generate(Machine(), config, {}, list(installed.PATHS))
            for name, config in configs.items()
        }
        first = cluster.control_plane[0]
        self._of_worker = {"kubelet": self._files[first]["kubelet"]}
        self._maps = survey.generate_shared(Machine(), configs[first], proxy=True)
        self._configz = {
            "kubelet": yaml.safe_load(self._of_worker["kubelet"]),
            "kube-proxy": yaml.safe_load(self._maps["kube-proxy"]),
        }

    def _process(self, host: Host, component: str) -> Instance:
        given = host.configs["join"].gates(component)
        gates = catalogue.in_effect(self._cluster.version.minor, component, given)
        return Instance(
            "",
            component,
            str(self._cluster.version),
            gates=dict(gates),
            settings=self._configz.get(component),
        )

    def _overview(self) -> overview.Overview:
        nodes = {}
        for name, host in self._hosts.items():
            node = overview.Registered(host.offline_identity.addresses, host.control_plane)
            marks = Marks(host["node_labels"], [taint.as_json() for taint in host.taints])
            nodes[name] = marks.on(node)
        etcd = overview.EtcdState(True, [EtcdMember(name) for name in self._files])
        return overview.Overview(nodes=nodes, configmaps=ConfigMaps(self._maps), etcd=etcd)

    def _containerd(self, host: Host) -> ContainerdFacts:
        found = ContainerdFacts(version=_CONTAINERD, pause=None, files={CONFIG: None})
        files = containerd.files(containerd.wanted(self._cluster, host, found), found).texts
        found.update({"files": files, "effective": files[CONFIG] or ""})
        return found

    def _facts(self, host: Host, request: facts.Gather) -> facts.NodeFacts:
        identity, mode = host.offline_identity, self._cluster.offline_mode(host)
        files = self._files.get(host.name, self._of_worker)
        own = record.of_new_node(self._cluster, host, identity, mode)
        own = replace(own, joined=True, ca=self._ca, written=files)
        flags = f'KUBELET_KUBEADM_ARGS="--node-ip={identity.address}"\n'
        versions = dict.fromkeys(("kubeadm", "kubelet", "kubectl"), request.version)
        rendered = render(self._cluster, host, identity, mode).files()
        found = facts.NodeFacts(
            host.name,
            identity.addresses,
            {"4": identity.address, "6": None},
            membership.Membership(membership.MEMBER, [membership.KUBELET_CONF], own, self._ca),
            versions={**versions, "containerd": _CONTAINERD},
            containerd=self._containerd(host),
            packages=request.packages.key,
            rendered={path: digest(text) for path, text in dict(rendered).items()},
            files=facts.NodeFiles(files, kubelet_flags=flags),
            processes={name: self._process(host, name) for name in running.PROGRAMS},
            time=time.time(),
        )
        if host.control_plane:
            return replace(found, cluster=self._overview(), kubeconfig=digest(KUBECONFIG))
        return found

    def _serve(self, host: Host, request: object) -> object:
        if isinstance(request, facts.Gather):
            return self._facts(host, request)
        if isinstance(request, survey.Generate):
            files = self._files.get(host.name, self._of_worker)
            return survey.Survey(request.key, files, shared=self._maps if request.shared else {})
        if isinstance(request, inspection.Inspect):
            kubelet = self._process(host, "kubelet")
            return inspection.Inspection({name: copy.copy(kubelet) for name in request.nodes})
        raise NotImplementedError(f"A converged host is not sent {type(request).__name__}.")

    def execute(self, name: str, module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """A module's result."""
        if module == "lockstep.kubeadm.kernel":
            return {"changed": False, "findings": []}
        request = messages.unpack(arguments["request"])
        return {"answer": messages.pack(self._serve(self._hosts[name], request))}
