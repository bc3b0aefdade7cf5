"""From what was read to one result, which every report shows."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from ...module_utils.findings import ERROR, NOTE, WARNING, Finding, accept
from ...module_utils.observe.observed import Instance, Observed
from ..cluster import health, process, settings
from ..cluster.settings import Settings
from ..inventory import kubelets
from ..inventory.model import Host
from ..model.config import KUBELET, Config
from ..webhooks.survey import Verdict, survey
from . import agreement, benchmark, drift, hosts, kept, matrix, processes, skew, unread, vitals
from .spots import PlacedFinding
from .vitals import Vital


@dataclass(frozen=True)
class Audit:
    observed: Observed
    at: datetime
    findings: Sequence[Finding]
    gates: Sequence[str]
    components: matrix.Matrix
    webhooks: Sequence[Verdict]
    # Only the playbook has these.
    hosts: matrix.Matrix | None = None
    host_details: Sequence[Mapping[str, Any]] = field(default=())
    vitals: Sequence[Vital] = ()
    # Only for an inventory that asks for hardening.
    checks: Sequence[benchmark.Result] = ()

    def _instance(self, instance: Instance) -> dict[str, Any]:
        known = process.shown_gates(instance)
        return {
            "node": instance.node or None,
            "component": instance.component,
            "version": instance.version or None,
            "source": instance.source or None,
            "verified": not instance.error,
            "gates": {name: known.get(name) for name in self.gates},
        }

    def as_json(self) -> dict[str, Any]:
        return {
            "server": self.observed.server,
            "time": self.at.isoformat(timespec="seconds"),
            "vitals": [{"name": v.name, "state": v.state, "text": v.text} for v in self.vitals],
            "instances": [self._instance(instance) for instance in self.observed.instances],
            "webhooks": [verdict.as_json() for verdict in self.webhooks],
            **({"hardening": [check.as_json() for check in self.checks]} if self.checks else {}),
            **({"hosts": list(self.host_details)} if self.hosts else {}),
        }


def _of_components(
    observed: Observed,
    maps: Config,
    configs: Mapping[str, Config],
    gates: Sequence[str],
    shared: Settings,
) -> Iterator[PlacedFinding]:
    instances = observed.instances
    drifted = [
        s for i in instances if i.node in configs for s in drift.instance(i, configs[i.node])
    ]
    yield from drifted
    # A split that runs just as the inventory states it is meant.
    meant = {name for c in configs.values() for part in c.components for name in c.gates(part)}
    meant -= {spot.finding.subject for spot in drifted}
    in_maps = {instance.component: maps.gates(instance.component) for instance in instances}
    for name in gates:
        strangers = any(i.node not in configs for i in instances)
        if name not in meant or strangers:
            yield from agreement.check(name, instances, in_maps)
    for instance in instances:
        yield from kept.check(instance, maps, configs.get(instance.node), shared)
    yield from skew.check(instances)
    yield from skew.runtimes(instances, observed.nodes)


def _of_maintenance(observed: Observed, inventory: Sequence[Host]) -> Iterator[Finding]:
    """A host that is in maintenance is not read, and neither is a node that is held."""
    away = [host.name for host in inventory if host.settings.in_maintenance]
    back = {host.name for host in inventory} - set(away)
    for host in dict.fromkeys([*away, *observed.held.values()]):
        yield health.still_held(host) if host in back else health.passed_over(host)


def judge(
    observed: Observed,
    inventory: Sequence[Host] = (),
    allowed: Collection[str] = (),
    seen: Sequence[hosts.HostReading] | None = None,
    now: datetime | None = None,
) -> Audit:
    """`inventory` has the hosts that should be nodes; `seen` is what hosts showed to the playbook."""
    now = now or datetime.now(UTC)
    findings = list(unread.unverified(observed))
    findings += _of_maintenance(observed, inventory)
    present = [host for host in inventory if host.name not in observed.held.values()]
    seen = seen and [one for one in seen if one.host.name not in observed.held.values()]
    maps = kept.read(observed, findings)
    audits = {one.host.name: one.node for one in seen or () if one.node}
    hostnames = {one.host.name: one.node_name for one in seen or ()}
    paired = drift.pair(present, observed.nodes, hostnames)
    by_node = {node: audits[host.name] for node, host in paired.items() if host.name in audits}
    inside = {node: audit.facts for node, audit in by_node.items()}
    findings += processes.merge(observed, inside)
    findings += processes.refused_tokens(by_node)
    findings += processes.files(paired, inside)
    findings += processes.signing_requests(observed)
    findings += [health.cordoned(node.name, node.name) for node in observed.nodes if node.cordoned]
    configs = {node: drift.config_of(host) for node, host in paired.items()}
    if inventory and observed.instances:
        findings += drift.members(observed, present, paired)
        findings += drift.config_maps(maps, drift.config_of(inventory[0]))
    stated = (n for c in (maps, *configs.values()) for part in c.components for n in c.gates(part))
    gates = agreement.of_interest(observed.instances, stated)
    planes = [drift.config_of(host) for host in inventory if host.control_plane]
    in_config_map = kubelets.shared(planes, [drift.config_of(host) for host in inventory])
    shared = settings.of_document(KUBELET, json.dumps(in_config_map))
    spots = list(_of_components(observed, maps, configs, gates, shared))
    of_hosts = hosts.judge(seen or (), observed, paired, now)
    spots = [
        PlacedFinding(accept([s.finding], allowed)[0], s.cells) for s in (*spots, *of_hosts.spots)
    ]
    marks = {cell for spot in spots if spot.finding.severity != NOTE for cell in spot.cells}
    verdicts, of_webhooks = survey(observed, now)
    signs = list(vitals.judge(observed, maps, inventory, seen or (), now))
    if checks := benchmark.judge(observed, paired, inside):
        signs.append(benchmark.vital(checks))
    findings += [finding for vital in signs for finding in vital.findings]
    findings = [*(spot.finding for spot in spots), *accept([*findings, *of_webhooks], allowed)]
    if inventory:
        wanted = inventory[0].settings.kubernetes_version
        findings = skew.with_upgrade_first(findings, observed.instances, wanted)
    return Audit(
        observed,
        now,
        sorted(dict.fromkeys(findings), key=lambda f: (ERROR, WARNING, NOTE).index(f.severity)),
        gates,
        matrix.of_components(observed.instances, gates, marks),
        verdicts,
        of_hosts.matrix(marks) if seen else None,
        [one.as_json() for one in seen or ()],
        signs,
        checks,
    )
