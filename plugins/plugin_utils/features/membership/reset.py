"""Take a whole cluster down. It needs no API."""

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.apply.removal import Wipe
from ....module_utils.findings import Finding, Refusal
from ....module_utils.observe.facts import NodeFacts
from ....module_utils.observe.membership import FRESH, INTERRUPTED, MEMBER
from ...cluster import kubeconfig
from ...cluster.host_checks import identify
from ...cluster.site import Site
from ...engine.hosts import Asker
from ...engine.plan import Plan, Procedure, Step
from ...inventory import probes
from ...inventory.model import Host
from ...model.located import Place, listing
from ...rolling.controller_kubeconfig import DeleteKubeconfigs
from ...rules.network import split_endpoint
from .steps import ReportNotReset, Reset

PLAYBOOK = "reset"


def wipe(host: Host, facts: NodeFacts) -> Wipe:
    return Wipe(facts.membership.ca, host.cri_socket(), probes.etcd_folder(host))


def belongs(facts: NodeFacts, ca: str | None) -> bool:
    """By its CA, since it may have lost its record."""
    return facts.membership.state == INTERRUPTED or (bool(ca) and facts.membership.ca == ca)


def stranger(name: str, facts: NodeFacts) -> Finding:
    message = "The host has files of a cluster that is not known to be this inventory's, so it is not reset."
    fix = "check that this is the host you mean"
    if facts.membership.fingerprint:
        fix += (
            f'; its cluster is the one with lockstep_cluster_ca: "{facts.membership.fingerprint}"'
        )
    return replace(Place().error("host-remains", name, message, fix), host=name)


def same_address(confirmed: str, server: str) -> bool:
    host, port = split_endpoint(confirmed.removeprefix("https://").rstrip("/").lower())
    theirs = split_endpoint(server.lower())
    return host == theirs[0] and port in ("", theirs[1])


def _insist_on_address(
    server: str, confirmed: str | None, chosen: list[str], spared: list[str]
) -> None:
    if confirmed and same_address(confirmed, server):
        return
    cause = f"This would take down the cluster at {server}, and delete its data, on: {', '.join(chosen)}."
    if spared:
        cause += f" It would not reach {listing(spared)}."
    if confirmed:
        cause += f" lockstep_confirm is {confirmed}, which is not its address."
    raise Refusal(cause, f"if that is what you want, add -e lockstep_confirm={server}")


def _missed(silent: list[str]) -> Iterator[Finding]:
    if silent:
        others = ",".join(f"!{name}" for name in silent)
        message = f"{listing(silent)} did not answer, and so is not reset."
        fix = f"make it reachable, and run reset again; if it is gone for good, add --limit '{others}'"
        yield Place().error("unverified", "host", message, fix)


def plan(site: Site, _hosts: Asker) -> Plan:
    cluster = site.cluster
    facts = site.facts
    hosts = {name: site.play.node(name) for name in (*cluster.control_plane, *site.play.workers)}
    selected = set(site.play.hosts)
    confirmed = site.play.first.settings.confirm
    states = {name: facts[name].membership.state for name in hosts if name in facts}
    chosen = [name for name, state in states.items() if name in selected and state != FRESH]
    missed = list(_missed([name for name in hosts if name in selected and name not in facts]))
    if not chosen:
        return Plan(PLAYBOOK, findings=missed)
    first = next((name for name, state in states.items() if state == MEMBER), chosen[0])
    ca = facts[first].membership.ca if states[first] == MEMBER else None
    if strangers := [
        stranger(name, facts[name]) for name in chosen if not belongs(facts[name], ca)
    ]:
        return Plan(PLAYBOOK, findings=strangers)
    addresses = {name: identify(cluster, hosts[name], facts[name]).address or "" for name in states}
    server = facts[first].membership.server or cluster.endpoint or addresses[first]
    spared = [name for name in hosts if name not in chosen and states.get(name) != FRESH]
    _insist_on_address(server.removeprefix("https://"), confirmed, chosen, spared)
    steps: list[Step] = [Reset({name: wipe(hosts[name], facts[name]) for name in chosen})]
    # The controller's kubeconfig goes with the last node.
    paths = {kubeconfig.path_for(cluster, hosts[first], address) for address in addresses.values()}
    ours = [path for path in sorted(paths) if kubeconfig.is_of(path, facts[first].membership.ca)]
    if ours and not spared:
        steps.append(DeleteKubeconfigs(ours))
    steps += map(ReportNotReset, missed)
    return Plan(PLAYBOOK, [Procedure(steps)], hosts=dict.fromkeys(chosen, ""))
