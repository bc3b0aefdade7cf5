"""What whoever is on call wants first: is the control plane whole, and for how long."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.kube import configmaps
from ...module_utils.observe.host import NodeAudit
from ...module_utils.observe.membership import CONTROL_PLANE_LABEL
from ...module_utils.observe.observed import ETCD, EtcdPod, Observed
from ..cluster import health
from ..cluster.certificates import RENEW
from ..cluster.health import UNHEALTHY
from ..inventory.model import Host
from ..inventory.variables import VARIABLES
from ..kubernetes import certificates
from ..model.config import API_SERVER, CLUSTER, KUBELET, Config
from ..model.located import listing
from ..rules.network import as_address, split_endpoint
from .hosts import HostReading
from .matrix import ABSENT, ODD, OK, UNVERIFIED
from .unread import GRANT_ROLE

BACKUP_OLD = "backup-old"
BACKUP_MISSING = "backup-missing"
ETCD_FULL = "etcd-full"


class _ControlPlane(NamedTuple):
    host: Host
    audit: NodeAudit


class Sample(NamedTuple):
    name: str
    value: float
    labels: Mapping[str, str] = {}


@dataclass
class Vital:
    name: str
    text: str = ""
    findings: list[Finding] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    # What its findings do not decide: it is ABSENT if it was not read, or there is nothing to read.
    state: str = OK

    def note(
        self,
        code: str,
        severity: str,
        subject: str,
        message: str,
        fix: str,
        host: str | None = None,
    ) -> None:
        self.findings.append(Finding(code, severity, subject, message, fix, host=host))
        self.state = UNVERIFIED if code == "unverified" and self.state != ODD else ODD


def _age(span: timedelta) -> str:
    minutes = max(span // timedelta(minutes=1), 0)
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // 1440} days"


def _api_servers(observed: Observed) -> Vital:
    vital = Vital("API servers")
    servers = [i for i in observed.instances if i.component == API_SERVER]
    ready = [server for server in servers if not (server.error or server.unready)]
    vital.text = f"{len(ready)} of {len(servers)} ready"
    vital.state = OK if len(ready) == len(servers) else UNVERIFIED
    for server in servers:
        vital.samples.append(Sample("apiserver_ready", server in ready, {"node": server.node}))
        if server.unready:
            message = f"The API server is not ready: {server.unready}."
            fix = "see its pod's log"
            vital.note(UNHEALTHY, ERROR, API_SERVER, message, fix, server.node or None)
    return vital


def _components(observed: Observed) -> Vital:
    silent = [i for i in observed.instances if i.error]
    vital = Vital(
        "components",
        f"{len(observed.instances) - len(silent):,} of {len(observed.instances):,} answer",
    )
    if silent:
        vital.text += ", not " + listing((f"{i.component} on {i.node or '?'}" for i in silent), 4)
        vital.state = UNVERIFIED
    for component in dict.fromkeys(i.component for i in observed.instances):
        count = sum(i.component == component for i in silent)
        vital.samples.append(Sample("components_missing", count, {"component": component}))
    return vital


def _members(observed: Observed, maps: Config) -> list[EtcdPod]:
    """Each control-plane node of a stacked cluster must have one."""
    found = {member.node: member for member in observed.etcd}
    if found or maps.get(CLUSTER, ETCD, "local"):
        for node in (node for node in observed.nodes if CONTROL_PLANE_LABEL in node.labels):
            found.setdefault(node.name, EtcdPod(node.name, fault="it has no static pod"))
    for name, fault in observed.etcd_members.items():
        own = found.get(name, EtcdPod(name))
        found[name] = replace(own, fault=own.fault or fault)
    return [member for name, member in found.items() if name not in observed.held]


def _etcd(members: Sequence[EtcdPod]) -> Vital:
    well = [member for member in members if not (member.fault or member.error)]
    vital = Vital("etcd members", f"{len(well)} of {len(members)} healthy")
    for member in members:
        vital.samples.append(Sample("etcd_member_healthy", member in well, {"member": member.node}))
        if member.error:
            message = f"etcd could not be asked: {member.error}."
            fix = GRANT_ROLE if member.status == 403 else "check that it and the node's kubelet run"
            vital.note("unverified", ERROR, ETCD, message, fix, member.node)
        elif member.fault and not member.alarm:
            message = f"etcd's member {member.node} is not well: {member.fault}."
            vital.note(
                UNHEALTHY,
                ERROR,
                ETCD,
                message,
                "get it running, or take it out with remove_node",
                member.node,
            )
    return vital


def _etcd_room(members: Sequence[EtcdPod]) -> Vital:
    vital = Vital("etcd size")
    read = [member for member in members if member.quota]
    stacked = any(member.pod for member in members)
    alarms = sorted({member.alarm for member in members if member.alarm})
    for alarm in alarms:
        vital.findings.append(health.alarm(alarm, stacked))
        vital.state = ODD
    if not read:
        vital.text = f"alarm {listing(alarms)}" if alarms else "not read"
        vital.state = ODD if alarms else ABSENT
        return vital
    for member in read:
        labels = {"member": member.node}
        vital.samples += [
            Sample("etcd_size_bytes", member.size, labels),
            Sample("etcd_quota_bytes", member.quota, labels),
            Sample("etcd_alarm", bool(member.alarm), labels),
        ]
    fullest = max(read, key=lambda member: member.size / member.quota)
    share = fullest.size / fullest.quota
    size = f"{fullest.size / 2**20:,.0f} of {fullest.quota / 2**20:,.0f} MiB ({share:.0%})"
    vital.text = f"{size}, " + (f"alarm {listing(alarms)}" if alarms else "no alarm")
    if share >= health.NEARLY_FULL and not alarms:
        message = f"etcd holds {size}. At its quota it takes no more writes."
        vital.note(ETCD_FULL, WARNING, ETCD, message, health.making_room(stacked), fullest.node)
    return vital


def _served(observed: Observed, seen: Sequence[HostReading], now: datetime) -> Vital:
    vital = Vital("served certificates")
    days = dict[str, int]()
    pems = [
        (i.component, i.node, i.certificate)
        for i in observed.instances
        if i.component == API_SERVER
    ]
    pems += [(ETCD, member.node, member.certificate) for member in observed.etcd]
    for one in seen:
        served = one.node.served if one.node else {}
        pems += [
            (component, one.node_name or one.host.name, pem) for component, pem in served.items()
        ]
    for component, node, pem in pems:
        for certificate in certificates.read(pem):
            left = (certificate.ends - now).days
            labels = {"component": component, "node": node}
            days[component] = min(days.get(component, left), left)
            vital.samples.append(
                Sample("certificate_expiry_timestamp_seconds", certificate.ends.timestamp(), labels)
            )
            # A kubelet's has its finding among the host's files.
            if (fault := certificate.fault(now)) and component != KUBELET:
                message = f"The certificate that {component} serves {fault[1]}."
                vital.note("certificate-expiry", fault[0], component, message, RENEW, node or None)
    vital.text = (
        ", ".join(f"{component} {left} days" for component, left in days.items()) or "not read"
    )
    return vital if days else Vital(vital.name, vital.text, state=ABSENT)


def _backup(observed: Observed, inventory: Sequence[Host], now: datetime) -> Vital:
    vital = Vital("last backup", samples=[Sample("backup_timestamp_seconds", observed.backed_up)])
    if not observed.backed_up:
        vital.text = "none is known"
        if configmaps.CLUSTER in observed.unread:
            vital.state = UNVERIFIED
        else:
            message = "No backup of this cluster is known, so a loss of etcd or of the keys would be final."
            fix = f"run the playbook lockstep.kubeadm.backup; if another tool backs it up, accept {BACKUP_MISSING}"
            vital.note(BACKUP_MISSING, WARNING, "backup", message, fix)
        return vital
    age = timedelta(seconds=now.timestamp() - observed.backed_up)
    most = (
        inventory[0].settings.backup_max_days if inventory else VARIABLES["backup_max_days"].default
    )
    vital.text = f"{_age(age)} ago"
    if age > timedelta(days=most):
        fix = "run the playbook lockstep.kubeadm.backup, or raise lockstep_backup_max_days"
        vital.note(BACKUP_OLD, WARNING, "backup", f"The last backup was {vital.text}.", fix)
    return vital


def _snapshots(planes: Sequence[_ControlPlane]) -> Iterator[Vital]:
    vital = Vital("timed snapshots")
    ages = []
    for host, audit in planes:
        if not (host.settings.backup_seconds and host.settings.etcd_snapshots):
            continue
        seconds = audit.snapshot_age
        ages.append(_age(timedelta(seconds=seconds)) + " ago" if seconds is not None else "never")
        if seconds is None or seconds > 2 * host.settings.backup_seconds + 300:
            message = f"The host is to save a snapshot every {host.settings.backup_seconds} s, and last did {ages[-1]}."
            vital.note(
                BACKUP_OLD,
                WARNING,
                "snapshot",
                message,
                "see `journalctl -u lockstep-snapshot`, and run site",
                host.name,
            )
    if ages:
        vital.text = listing(dict.fromkeys(ages))
        yield vital


def _virtual_address(planes: Sequence[_ControlPlane], inventory: Sequence[Host]) -> Iterator[Vital]:
    if not (inventory and inventory[0].settings.virtual_address):
        return
    vital = Vital("virtual address")
    if not planes:
        yield Vital(vital.name, "not read: the audit playbook does", state=ABSENT)
        return
    address = str(as_address(split_endpoint(inventory[0].settings.control_plane_endpoint or "")[0]))
    holders = [host.name for host, audit in planes if address in audit.facts.addresses]
    able = 0
    for host, audit in planes:
        stopped = audit.balancer_stopped
        able += not stopped
        vital.samples.append(Sample("virtual_address_ready", not stopped, {"host": host.name}))
        vital.samples.append(
            Sample("virtual_address_held", host.name in holders, {"host": host.name})
        )
        if stopped:
            message = f"This host cannot take {address} over: {listing(stopped)} is stopped, or does not start at boot."
            vital.note(UNHEALTHY, ERROR, "virtual-address", message, "run site", host.name)
    vital.text = (
        f"{address} on {listing(holders) or 'no host'}; {able} of {len(planes)} can serve it"
    )
    if len(holders) > 1 or (
        not holders and len(planes) == sum(host.control_plane for host in inventory)
    ):
        message = f"{address} is on {listing(holders) or 'no host'}, and must be on just one."
        fix = "see `journalctl -u lockstep-keepalived`, and let VRRP through between the hosts"
        vital.note(UNHEALTHY, ERROR, "virtual-address", message, fix)
    yield vital


def judge(
    observed: Observed,
    maps: Config,
    inventory: Sequence[Host],
    seen: Sequence[HostReading],
    now: datetime,
) -> Iterator[Vital]:
    planes = [
        _ControlPlane(one.host, one.node) for one in seen if one.host.control_plane and one.node
    ]
    if observed.instances:
        yield _api_servers(observed)
        if members := _members(observed, maps):
            yield _etcd(members)
            yield _etcd_room(members)
        else:
            yield Vital("etcd members", "not read: it is not on the nodes", state=ABSENT)
        yield _components(observed)
    yield from _virtual_address(planes, inventory)
    if observed.instances:
        yield _served(observed, seen, now)
        yield _backup(observed, inventory, now)
    yield from _snapshots(planes)
