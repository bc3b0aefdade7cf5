"""Each automated check of the CIS benchmark, on the running processes and the hosts' files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe.facts import NodeFacts
from ...module_utils.observe.observed import ETCD, Instance, Observed
from ..cluster import reported
from ..inventory import probes
from ..inventory.hardening import CIS
from ..inventory.model import Host
from ..kubernetes import cis
from ..model.config import KUBE_PROXY, KUBELET, Config
from ..model.located import listing
from .drift import config_of
from .matrix import ODD, OK, UNVERIFIED
from .vitals import Sample, Vital

PASS = "pass"
FAIL = "fail"
UNREAD = "not read"
ABSENT = "does not apply"
# A node, what is wrong there or None if it was not read, and whether the inventory asks for just that.
_Seen = tuple[str, list[str] | None, bool]


@dataclass(frozen=True)
class Result:
    number: str
    title: str
    state: str
    # Where it fails.
    nodes: Sequence[str] = ()
    findings: Sequence[Finding] = field(default=(), repr=False)

    def as_json(self) -> dict[str, object]:
        return {
            "id": self.number,
            "title": self.title,
            "result": self.state,
            "nodes": list(self.nodes),
        }


def _text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _value(instance: Instance, name: str) -> str | None:
    if instance.component not in (KUBELET, KUBE_PROXY):
        return None if instance.flags is None else ",".join(instance.flags.get(name, ()))
    if instance.settings is None:
        return None
    found = reported.any_case(instance.settings, *name.split("."))
    if found is reported.UNKNOWN:  # The kubelet leaves out what is empty or false.
        return "" if instance.component == KUBELET else None
    return _text(found)


def _is_asked_for(check: cis.OfSettings, name: str, config: Config) -> bool:
    """Whether the inventory's own value fails."""
    value = config.get(check.component, *name.split("."), default=config.arg(check.component, name))
    return value is not None and not check.demand.is_met(_text(value))


def _of_instance(check: cis.OfSettings, node: str, instance: Instance, host: Host | None) -> _Seen:
    values = {name: _value(instance, name) for name in check.names}
    if None in values.values():
        return node, None, False
    wrong = [name for name, value in values.items() if not check.demand.is_met(value or "")]
    stated = host and all(_is_asked_for(check, name, config_of(host)) for name in wrong)
    return node, [f"{name} is {values[name] or 'not set'}" for name in wrong], bool(stated)


def _result(number: str, title: str, seen: Sequence[_Seen]) -> Result:
    findings = []
    for node, faults, stated in seen:
        if faults:
            message = f"CIS {number} fails ({title}): {listing(faults)}."
            fix = f"{'change the inventory' if stated else 'run site'}, or accept {CIS}:{number}"
            findings.append(
                Finding(CIS, WARNING if stated else ERROR, number, message, fix, host=node)
            )
    unread = any(faults is None for _node, faults, _stated in seen)
    state = FAIL if findings else UNREAD if unread else PASS if seen else ABSENT
    return Result(number, title, state, [f.host or "" for f in findings], findings)


def _instances(
    component: str,
    observed: Observed,
    hosts: Mapping[str, Host],
    inside: Mapping[str, NodeFacts],
) -> Iterator[tuple[str, Instance]]:
    if component != ETCD:
        yield from ((i.node, i) for i in observed.instances if i.component == component)
        return
    for node in (node for node, host in hosts.items() if probes.etcd_folder(host)):
        processes = inside[node].processes if node in inside else {}
        yield node, processes.get(ETCD, Instance(node, ETCD))


def _of_files(
    check: cis.OfFiles, hosts: Mapping[str, Host], inside: Mapping[str, NodeFacts]
) -> Iterator[_Seen]:
    for node in hosts:
        if node not in inside:
            yield node, None, False
        elif files := inside[node].modes.get(check.kind):
            yield node, list(check.faults(files)), False


def judge(
    observed: Observed, hosts: Mapping[str, Host], inside: Mapping[str, NodeFacts]
) -> list[Result]:
    """`hosts` and `inside` are by node. Only for an inventory that asks for hardening."""
    if not any(host.settings.hardening == CIS for host in hosts.values()):
        return []
    found = [
        _result(n, check.title, list(_of_files(check, hosts, inside)))
        for n, check in cis.OF_FILES.items()
    ]
    for number, check in cis.OF_SETTINGS.items():
        instances = _instances(check.component, observed, hosts, inside)
        seen = [
            _of_instance(check, node, instance, hosts.get(node)) for node, instance in instances
        ]
        found.append(_result(number, check.title, seen))
    return sorted(found, key=lambda result: tuple(map(int, result.number.split("."))))


def vital(results: Sequence[Result]) -> Vital:
    states = [result.state for result in results if result.state != ABSENT]
    text = f"{states.count(PASS)} of {len(states)} checks pass"
    if UNREAD in states:
        text += f", {states.count(UNREAD)} not read"
    return Vital(
        f"CIS benchmark {cis.VERSION}",
        text,
        [finding for result in results for finding in result.findings],
        [
            Sample("cis_checks", states.count(state), {"result": state})
            for state in (PASS, FAIL, UNREAD)
        ],
        ODD if FAIL in states else UNVERIFIED if UNREAD in states else OK,
    )
