"""What the roles before the runner do, each host for itself. The plan has it from their dry runs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ....module_utils.files import digest
from ....module_utils.findings import Finding, accept, refuse_errors
from ....module_utils.outcome import Result
from ...cluster import endpoint, virtual_address
from ...cluster.site import Site
from ...engine.hosts import Asker
from ...engine.plan import Change, Summary
from ...model.located import listing
from ...model.secrets import conceal
from ...output import diff
from . import containerd, roles
from .target import PlannedHost, Target


class Role(NamedTuple):
    kind: str
    title: str
    prepare: Callable[[Target], Result]


# By the name of the role's module, which is also its tag.
ROLES = {
    "kernel": Role("kernel", "Set the kernel settings", roles.kernel),
    "packages": Role("packages", "Install or hold packages", roles.packages),
    "containerd": Role("containerd", "Configure containerd", containerd.prepare),
    "virtual_address": Role(
        "virtual-address", "Configure the virtual address", roles.virtual_address
    ),
    "kubeadm_config": Role("kubeadm-file", "Write the kubeadm file", roles.kubeadm_file),
}


@dataclass
class HostChanges:
    """What the roles do on one host, by module."""

    by_module: dict[str, tuple[Change, ...]] = field(default_factory=dict)


def shown_diff(module: str, result: Result, secrets: frozenset[str]) -> list[dict[str, str]]:
    """Return the entries of a module's diff with no secret. Only the controller knows those."""
    is_yaml = module == "kubeadm_config"
    return [
        entry | {side: diff.shown(entry[side], secrets, is_yaml) for side in ("before", "after")}
        if entry.get("after_header")
        else entry
        for entry in result.get("diff", ())
    ]


def changes_in(module: str, result: Result, secrets: frozenset[str]) -> tuple[Change, ...]:
    if settings := result.get("settings"):
        return tuple(Change(module, **setting) for setting in settings)
    changes = []
    for entry in shown_diff(module, result, secrets):
        if path := entry.get("after_header"):
            texts = (entry["before"], entry["after"])
            digests = (f"sha256:{digest(text)}"[:19] if text else None for text in texts)
            changes.append(Change(module, path, *digests))
        else:
            changes.append(Change(module, conceal(entry["prepared"], secrets)))
    return tuple(changes)


def summaries(hosts: Mapping[str, HostChanges], merged: bool = False) -> Iterator[Summary]:
    """Hosts with the same changes share a step; if `merged`, all hosts do."""
    for module, role in ROLES.items():
        alike: dict[tuple[Change, ...], list[str]] = {}
        for host, own in hosts.items():
            if changes := own.by_module.get(module):
                alike.setdefault(() if merged else changes, []).append(host)
        for changes, names in alike.items():
            title = f"{role.title} on {listing(names)}"
            yield Summary(role.kind, title, names, reversible=module != "packages", changes=changes)


def _balancer_files(site: Site, name: str) -> Mapping[str, str] | None:
    layout = site.layout
    facts = site.facts.get(name)
    if facts and not site.hosts[name].control_plane:
        return {}
    if layout.offline or not facts or layout.leader not in site.facts:
        return None
    move = endpoint.move(site.cluster, layout, site.overview)
    former = move.former if move else ()
    nodes = site.overview.nodes
    return virtual_address.files(site.cluster, site.hosts[name], layout, facts, nodes, former)


def known(site: Site, name: str, modules: Collection[str]) -> PlannedHost:
    """Return what the tasks of these modules need of the plan, for one host."""
    balancer = _balancer_files(site, name) if "virtual_address" in modules else None
    return PlannedHost(site.facts.get(name), site.layout.nodes.get(name), balancer)


def dry_runs(
    site: Site, hosts: Asker, modules: Sequence[str], names: Iterable[str]
) -> list[Summary]:
    """Return what these modules would do on these hosts. No host changes while another would refuse."""
    secrets = site.secrets()
    modules = [module for module in modules if module not in site.play.skipped_tags]

    def report(name: str, findings: Iterable[Finding]) -> Result:
        judged = accept(dict.fromkeys(findings), site.hosts[name].settings.allow)
        refuse_errors(judged)
        site.play.show(judged)
        return {"findings": []}

    def dry_run(name: str) -> HostChanges:
        target = Target(
            site.cluster,
            site.hosts[name],
            known(site, name, modules),
            checking=True,
            ask=partial(hosts.send, name),
            converge=partial(hosts.dry_run, name),
            report=partial(report, name),
        )
        results = {module: ROLES[module].prepare(target) for module in modules}
        return HostChanges({m: changes_in(m, result, secrets) for m, result in results.items()})

    return list(summaries(hosts.on_each(dry_run, names)))
