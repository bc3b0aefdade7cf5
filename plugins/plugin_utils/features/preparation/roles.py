"""What the kernel settings, the packages, the virtual address and the kubeadm file need on a host."""

from collections.abc import Mapping
from typing import Any

from ....module_utils.apply.balancer import Balancer, VirtualAddress
from ....module_utils.features.preparation import KubeadmFiles
from ....module_utils.files import digest
from ....module_utils.findings import Finding
from ....module_utils.kernel.apply import KernelSettings
from ....module_utils.kernel.statements import INVENTORY
from ....module_utils.observe.facts import NodeFacts
from ....module_utils.outcome import Result
from ...engine.hosts import succeeded
from ...inventory import nodes
from ...inventory.model import Host
from ...render import containerd
from ...render import packages as rendered_packages
from ...render.kubeadm import render
from .target import Target, unchanged

# Each option of the kernel module, and the variable that it stands for.
KERNEL_OPTIONS = {
    "sysctls": "sysctls",
    "modules": "kernel_modules",
    "swap": "swap",
    "root": "root",
    "may_edit": "kernel_may_edit",
    "allow": "allow",
    "keep_seconds": "kernel_keep_seconds",
}


def _not_live() -> Result:
    return {"skipped": True, "msg": "Nothing is installed under lockstep_root."}


def _findings(target: Target, result: Result) -> list[Finding]:
    return [Finding(**finding | {"host": target.host.name}) for finding in result["findings"]]


def kernel_options(host: Host) -> dict[str, Any]:
    options = {name: host.located[variable].value for name, variable in KERNEL_OPTIONS.items()}
    return options | host.kernel.as_arguments()


def kernel_settings(host: Host) -> KernelSettings:
    return KernelSettings(kernel_options(host) | {"owner": INVENTORY})


def kernel(target: Target) -> Result:
    """Only for the dry run, which a host may have made already. The role uses the module `kernel`."""
    facts = target.known.facts
    result = (
        succeeded(facts.kernel)
        if facts and facts.kernel
        else target.converge(kernel_settings(target.host))
    )
    target.report(_findings(target, result))
    return result


def packages(target: Target) -> Result:
    facts = target.known.facts
    if not target.host.live:
        return _not_live()
    wanted = rendered_packages.wanted(target.cluster, target.host)
    if facts and facts.packages == wanted.key:
        return unchanged() | {"versions": facts.versions}
    result = target.converge(wanted)
    return result | {"findings": target.report(_findings(target, result))["findings"]}


def virtual_address(target: Target) -> Result:
    host = target.host
    facts = target.known.facts
    files = target.known.balancer
    if not host.live:
        return _not_live()
    if files is None or (facts and facts.balancer == Balancer(files, running=bool(files))):
        return unchanged()
    proxy = containerd.proxy_environment(target.cluster, host)
    return target.converge(
        VirtualAddress(files, host.settings.packages == "install", proxy, host.settings.timeout)
    )


def has_files(facts: NodeFacts | None, files: Mapping[str, str | None]) -> bool:
    """Whether the host was seen to have just this kubeadm file and patch."""
    return bool(facts and facts.rendered == {path: digest(text) for path, text in files.items()})


def kubeadm_file(target: Target) -> Result:
    """Only for the dry run. The module `kubeadm_config` has options too."""
    cluster = target.cluster
    host = target.host
    cluster_node = target.known.cluster_node
    if host.live and not cluster_node:
        return unchanged()
    identity = cluster_node.identity if cluster_node else host.offline_identity
    target.report(nodes.identities([(host, identity)], cluster.config))
    files = render(
        cluster, host, identity, cluster_node.mode if cluster_node else cluster.offline_mode(host)
    ).files()
    if has_files(target.known.facts, files):
        return unchanged()
    return target.converge(
        KubeadmFiles(host.settings.root, dict(files), {} if host.live else host.shipped)
    )
