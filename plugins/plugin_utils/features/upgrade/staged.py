"""What only `site` can bring safely. kubeadm's upgrade would give it to each node at once, and ships no file."""

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.apply.supplies import CODE
from ....module_utils.findings import Finding
from ...cluster import credentials, named, reading, shipped
from ...cluster.model import Member
from ...inventory.hardening import KUBELET_CA
from ...model.config import API_SERVER, KUBELET
from ...model.located import Place, listing
from .route import Route

_GUARDED = (*credentials.SHARED_BY_SERVERS, (API_SERVER, KUBELET_CA), *credentials.AUTHORITIES)


def _upgraded(member: Member) -> reading.Reading:
    """With the flags that the inventory gives it."""
    survey = member.facts.files.survey
    config = member.host.configs[member.mode]
    manifests = {**member.facts.files.texts, **(survey.wanted if survey else {})}
    view = reading.with_manifests(member, manifests, config.args(KUBELET))
    return replace(view, shipped=member.host.shipped)


def _changes(member: Member) -> Iterator[str]:
    yield from shipped.shipments(member, member.host.shipped)
    now = reading.as_it_is(member).flags
    then = _upgraded(member).flags
    for component, flag in _GUARDED if member.host.control_plane else ():
        if now[component].get(flag) != then[component].get(flag):
            yield f"--{flag}"


def refusals(route: Route) -> Iterator[Finding]:
    hosts = {host: None for hop in route.hops for host in (*hop.planes, *hop.kubelets)}
    members = [route.site.members[host] for host in hosts]
    for member in members:
        yield from named.of_node(member.host.name, _upgraded(member), route.target.minor)
    if changes := list(dict.fromkeys(change for member in members for change in _changes(member))):
        message = f"The inventory also changes {listing(changes)}, which only site can do safely."
        fix = "first run site with the version that the cluster has, or leave that for after the upgrade"
        yield Place().error(CODE, "files", message, fix)
