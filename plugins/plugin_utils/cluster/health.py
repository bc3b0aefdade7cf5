"""Findings about a cluster's health that the plan, the last check and the audit share."""

from collections.abc import Collection, Iterator

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.kube.etcd import NOSPACE
from ...module_utils.observe.observed import ETCD, KUBELET
from ...module_utils.observe.overview import EtcdState

UNHEALTHY = "cluster-unhealthy"
CORDONED = "node-cordoned"
IN_MAINTENANCE = "node-in-maintenance"
# The share of its quota from which a member of etcd is reported.
NEARLY_FULL = 0.8
BY_HAND = "run etcdctl's `compact`, `defrag --cluster` and `alarm disarm`"


def making_room(stacked: bool) -> str:
    """Return the fix for an etcd that is full, or nearly so."""
    if stacked:
        return (
            "run the playbook lockstep.kubeadm.defragment. If its data really is that large, raise "
            "etcd's quota-backend-bytes in lockstep_extra_args (the default is 2147483648), and run site"
        )
    return f"{BY_HAND}; if etcd is still too large, raise its --quota-backend-bytes first"


def alarm(name: str, stacked: bool) -> Finding:
    """Return the finding for one of etcd's alarms."""
    fix = "replace the member that `etcdctl alarm list` names, or run restore"
    if name == NOSPACE:
        fix = making_room(stacked)
    return Finding(UNHEALTHY, ERROR, ETCD, f"etcd has the alarm {name}, and takes no writes.", fix)


def etcd(state: EtcdState, nodes: Collection[str]) -> Iterator[Finding]:
    """Judge etcd at the end of a run on `nodes`. A member that is down elsewhere is a warning."""
    if state.fault:
        message = f"etcd's health cannot be read: {state.fault}"
        yield Finding("unverified", ERROR, ETCD, message, "get it running, and run again")
    for name in state.alarms:
        yield alarm(name, state.stacked)
    for member in state.members:
        if member.fault and not member.alarm:
            severity = ERROR if member.name in nodes else WARNING
            message = f"etcd's member {member.name} is not well: {member.fault}"
            fix = "get it running, or take it out with remove_node"
            yield Finding(UNHEALTHY, severity, member.name, message, fix)


def cordoned(node: str, host: str) -> Finding:
    """Return the warning for a node that anyone has cordoned."""
    message = "The node is cordoned, so it gets no new pods."
    fix = f"run `kubectl uncordon {node}`; if the cordon is meant, accept {CORDONED}:{node}"
    return Finding(CORDONED, WARNING, node, message, fix, host=host)


def passed_over(host: str) -> Finding:
    """Return the warning for a host that is in maintenance."""
    message = "The host is in maintenance, so this run passes over it."
    fix = "when it is back, take lockstep_in_maintenance off, and run site"
    return Finding(IN_MAINTENANCE, WARNING, host, message, fix, host=host)


def still_held(host: str) -> Finding:
    """Return the warning for a host that is back, and that `site` has not released yet."""
    message = "The node is still held for maintenance, so it gets no new pods."
    return Finding(IN_MAINTENANCE, WARNING, host, message, "run site", host=host)


def unread_configuration(component: str, host: str | None) -> Finding:
    """Return the finding for a kubelet or kube-proxy whose /configz could not be read."""
    subject = f"{component}-configuration"
    message = f"{component} shows its gates, but not its other settings: /configz cannot be read."
    fix = (
        f"run again; if the kubelet has enableDebuggingHandlers: false, accept unverified:{subject}"
    )
    if component != KUBELET:
        fix = "run again, and see kube-proxy's log if that does not help"
    return Finding("unverified", ERROR, subject, message, fix, host=host)
