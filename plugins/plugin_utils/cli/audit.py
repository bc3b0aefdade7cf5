"""lockstep audit"""

import os
from argparse import Namespace

from ...module_utils.findings import Refusal, refuse_errors
from ..audit import page, prometheus, result, text
from ..cluster.kubeconfig import path_for
from ..inventory.build import build
from ..inventory.model import Inventory
from ..kube.client import connect
from ..output import report
from . import cluster
from .options import allowed, show


def _inventory(options: Namespace) -> Inventory:
    from .load import read

    inventory = build(read(options))
    refuse_errors(inventory.findings, "The inventory must be right before it can be compared.")
    if not inventory.cluster:
        raise Refusal("The inventory has no cluster.", "put hosts into kube_control_plane")
    return inventory


def _kubeconfig_of_site(inventory: Inventory) -> str | None:
    if not inventory.cluster:
        return None
    first = inventory.nodes[0]
    path = path_for(inventory.cluster, first, first.offline_identity.address or "")
    return path if os.path.exists(path) else None


def run(options: Namespace) -> int:
    if options.rbac:
        return cluster.print_rbac(options)
    accepted = allowed(options)
    kubeconfig = options.kubeconfig
    hosts = []
    if options.inventory:
        hosts = (inventory := _inventory(options)).nodes
        accepted += hosts[0].settings.allow
        if not (kubeconfig or options.context):
            kubeconfig = _kubeconfig_of_site(inventory)
    with connect(kubeconfig, options.context) as client:
        audit = result.judge(cluster.read(client, options), hosts, accepted)
    if options.html:
        page.save(options.html, page.html(audit))
    if form := {"html": page.html, "prometheus": prometheus.text}.get(options.format):
        print(form(audit), end="")
        return report.exit_code(audit.findings, options.strict)
    return show(options, audit.findings, text.tables(audit), fold=True, **audit.as_json())
