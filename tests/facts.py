"""Hosts' facts, a site of them, and hosts with answers that a test has chosen."""

from dataclasses import replace

from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply.bookmark import (
    Bookmark,
    ReadBookmark,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.evictions import (
    ListEmptyVolumes,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import NodeFacts
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.host import (
    HostAudit,
    NodeAudit,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    KUBELET_CONF,
    Membership,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import Instance
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.obstacles import (
    Forecast,
    ForecastDrains,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import Overview
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.rehearsal import Rehearse
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.running import PROGRAMS
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit.hosts import HostReading
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import layout
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster.play import Play
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster.site import Site
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.hosts import Asker
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory import record
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Identity
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render import containerd


def fresh(name, **changes):
    address = f"192.0.2.{name[-1]}{len(name)}"
    facts = NodeFacts(
        name,
        [address],
        {"4": address, "6": None},
        Membership(),
        versions=dict.fromkeys(("kubeadm", "kubelet", "kubectl", "containerd")),
        containerd={"version": None, "pause": None, "files": {containerd.CONFIG: None}},
        offset=(0, 1),
    )
    return replace(facts, **changes)


def member(model, name, ca="ours", **changes):
    facts, host, mode = fresh(name), model.hosts[name], "init" if name == "cp1" else "join"
    own = record.of_new_node(model.cluster, host, Identity(name, tuple(facts.addresses)), mode)
    wanted = containerd.wanted(model.cluster, host, facts.containerd)
    facts.containerd["files"] = containerd.files(wanted, facts.containerd).texts
    has = Membership(
        "member",
        [KUBELET_CONF],
        replace(own, joined=True, ca=ca),
        ca,
        f"sha256:{ca}",
        "https://lb:6443",
    )
    usual = {
        "membership": has,
        "versions": dict.fromkeys(facts.versions, str(model.cluster.version)),
        "processes": {program: Instance("", program) for program in PROGRAMS},
        "cluster": Overview(),
    }
    return replace(facts, **usual | changes)


def audit_of(host, kernel=(), facts=(), **node):
    """What the audit reads on a node. `facts` and `node` are the fields that are not as usual."""
    usual = {
        "versions": {"kubelet": "1.32.3", "containerd": "1.7.24"},
        "processes": {"kubelet": Instance("", "kubelet", flags={})},
    }
    own = replace(fresh(host.name), **usual | dict(facts))
    well = {"orphans": [], "containerd_driver": "systemd", "kubelet_enabled": True}
    nothing = {"sysctls": [], "modules": [], "swap": {"live": [], "next_boot": []}}
    return HostReading(host, HostAudit(nothing | dict(kernel), [], NodeAudit(own, **well | node)))


def without_record(facts):
    has = facts.membership
    return replace(
        facts, membership=Membership("foreign", has.remains, ca=has.ca, fingerprint=has.fingerprint)
    )


def before_layout(model, facts, limit=None, hosts=None, **play):
    """`hosts` are those that the inventory still has."""
    hosts = {name: model.hosts[name] for name in hosts or model.hosts}
    in_play = [name for name in hosts if not limit or name in limit]
    workers = [name for name, host in hosts.items() if not host.control_plane]
    run = Play(model.cluster, hosts[in_play[0]], hosts.__getitem__, in_play, workers, **play)
    return Site(run, model.cluster, hosts, facts, [name for name in in_play if name in facts])


def site_of(model, facts, limit=None, **more):
    made = layout.make(model.cluster, model.hosts, facts, limit or set(facts))
    return replace(before_layout(model, facts, limit), layout=made, **more)


def answering(answers=()):
    """An answer may be a function of the host and the question."""
    usual = {
        ForecastDrains: Forecast(),
        ListEmptyVolumes: [],
        ReadBookmark: Bookmark("", 0),
        Rehearse: {},
    }
    answers = usual | dict(answers)

    def send(host, question):
        answer = answers[type(question)]
        return answer(host, question) if callable(answer) else answer

    return Asker(send, lambda _host, _wanted: {"changed": False, "findings": []})
