"""lockstep lint"""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

from ...module_utils.findings import Finding, Refusal, accept
from .. import api
from ..kubernetes.version import Version
from ..model.located import Located
from .files import read_files
from .options import allowed, show, version


def _inventory(
    options: Namespace, given: Version | None, target: Version | None
) -> Iterator[Finding]:
    from ..inventory.build import build, with_offline_identities
    from ..inventory.model import Inventory
    from ..rules import upgrade
    from .load import read

    hosts = read(options)
    name = "lockstep_kubernetes_version"
    if not hosts:
        raise Refusal(
            "The inventory has no host, so nothing was checked.", "`lockstep new DIR` writes one"
        )
    stated = next((host.variables[name] for host in hosts if name in host.variables), None)
    # One that has no nodes, or no version and no gates, is for the kernel playbook.
    names = (variable for host in hosts if host.control_plane for variable in host.variables)
    gates = any(variable.partition("__")[0] == "lockstep_feature_gates" for variable in names)
    kernel_only = not (given or stated or gates)

    def at(version: Version | None) -> Inventory:
        if not version:
            return build(hosts, kernel_only)
        source = (stated or Located(None, (name,))).holding(
            str(version._replace(patch=version.patch or 0))
        )
        return build([replace(host, variables={**host.variables, name: source}) for host in hosts])

    inventory = at(given)
    yield from (now := with_offline_identities(inventory, names=False))
    if kernel_only:
        message = f"With no {name}, only the kernel settings were checked."
        nodes = any(host.control_plane or host.worker for host in hosts)
        yield Finding(
            "not-checked",
            "warning" if nodes or target else "note",
            name,
            message,
            "set it, or give --kubernetes" if nodes else "",
        )
    elif target and inventory.cluster:
        yield from upgrade.findings(
            inventory.cluster.config, now, target, lambda later: at(later).findings
        )


def run(options: Namespace) -> int:
    if bool(options.files) == bool(options.inventory):
        raise Refusal("lint takes either files or -i INVENTORY.")
    given = version(options.kubernetes) if options.kubernetes else None
    target = version(options.upgrade_to, "--upgrade-to") if options.upgrade_to else None
    accepted = allowed(options)
    unread = list[Finding]()
    found = (
        _inventory(options, given, target)
        if options.inventory
        else api.lint_files(read_files(options, unread), given, target)
    )
    # A file with nothing in it to check is never ok.
    findings = [f if f.subject == "no-document" else accept([f], accepted)[0] for f in found]
    code = show(options, [*unread, *findings])
    return 2 if unread else code
