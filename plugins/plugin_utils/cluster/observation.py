"""The one question that each host is asked before a plan."""

from dataclasses import replace

from ...module_utils.kube.streams import url_of
from ...module_utils.messages import Convergence
from ...module_utils.observe.facts import GatherFacts, NodeFacts
from ..engine.hosts import Asker
from ..inventory import file_search, hardening, probes
from ..inventory.model import Cluster, Host
from ..model.config import INIT, JOIN, KUBELET
from ..render import containerd, packages, pki
from ..render.kubeadm import CONFIG_FILE, PATCH_FOLDER, PATCH_NAME
from ..rules.network import split_endpoint


def _patch_folder(host: Host) -> str:
    modes = (mode for mode in (JOIN, INIT) if mode in host.configs)
    named = (host.configs[mode].text(mode, "patches", "directory") for mode in modes)
    return next(filter(None, named), PATCH_FOLDER)


def facts_of(
    cluster: Cluster, host: Host, hosts: Asker, kernel: Convergence | None = None
) -> NodeFacts:
    """Ask a host for its facts, and with `kernel` for a dry run of those settings too."""
    address, port = split_endpoint(cluster.endpoint)
    folder = _patch_folder(host)
    question = GatherFacts(
        str(cluster.version),
        containerd.image_repository(cluster),
        probes.etcd_folder(host),
        url_of("https", address, port or 6443) if address and host.control_plane else None,
        folder,
        [CONFIG_FILE, f"{folder}/{PATCH_NAME}"],
        packages.wanted(cluster, host),
        pki.folder(host),
        file_search.of(host),
        host.settings.hardening == hardening.CIS,
        keep=hosts.may_keep,
        drop_in_folder=host.configs[JOIN].arg(KUBELET, "config-dir"),
        kernel=kernel,
    )
    asked = hosts.controller.now()
    facts: NodeFacts = hosts.send(host.name, question)
    # The host read its clock at some moment between the question and the answer.
    return replace(facts, offset=(facts.time - hosts.controller.now(), facts.time - asked))
