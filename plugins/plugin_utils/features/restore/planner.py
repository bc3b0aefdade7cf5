"""The plan of `restore`: every control-plane host of the run becomes a member of a new etcd."""

import time
from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.apply import objects
from ....module_utils.features.restore import rebuild, replacement
from ....module_utils.features.restore.etcd_data import NewMember
from ....module_utils.findings import Finding, errors
from ....module_utils.kube.lock import Claim
from ....module_utils.kube.streams import url_of
from ....module_utils.observe.observed import ETCD
from ....module_utils.observe.overview import ApiNode
from ...cluster import disruptions, settings
from ...cluster.site import Site
from ...engine import lock_holder
from ...engine.hosts import Asker
from ...engine.plan import Plan, Procedure, Step
from ...inventory import probes, record
from ...model.config import ARGS, INIT, dig
from ...model.located import Place, listing
from ...render.kubeadm import render
from ...rolling import plans
from ...rolling.controller_kubeconfig import FetchKubeconfig
from ...rolling.steps import AwaitReady, MarkNodes
from ..backup import planner as backup
from ..backup.archives import CODE, Opened
from ..hardening import planner as hardening
from ..signing import planner as signing
from . import keys, refusals, steps
from .site import RestoreSite

PLAYBOOK = "restore"
_UNTOUCHED = "mend the cause, and run restore again. No data has been replaced by this run"
_AGAIN = f"mend the cause, and run restore again. The data from before is in {replacement.REPLACED}"
_BACK = "the data is restored. Mend the cause, and run site"
# More than etcd can write in a second. So the clock gives a revision that the cluster has never had,
# whichever backups it has gone back to before.
_REVISIONS_A_SECOND = 100_000
_PEER_PORT = 2380


def _peer(site: RestoreSite, host: str) -> tuple[str, str]:
    """A member's name and URL."""
    identity = site.layout.nodes[host].identity
    config = site.hosts[host].configs[INIT]
    manifest = site.manifests[host][ETCD] if host in site.members else ""
    has = settings.of_pod(ETCD, manifest)
    name, url = (
        has.get((ARGS, ETCD, flag), [config.arg(ETCD, flag)])[-1]
        for flag in ("name", "initial-advertise-peer-urls")
    )
    return name or identity.name, url or url_of("https", identity.address or "", _PEER_PORT)


def _others(site: Site, opened: Opened) -> dict[str, str]:
    """The addresses of control-plane nodes that are not restored, then or now."""
    known = dict(opened.index.control_plane)
    for name, node in site.overview.nodes.items():
        if node.control_plane and node.addresses:
            known[name] = node.addresses[0]
    ours = {site.layout.nodes[host].identity.address for host in refusals.planes_of(site)}
    return {name: address for name, address in known.items() if address not in ours}


def _peer_ports(site: Site, opened: Opened) -> list[int]:
    """Return the ports on which etcd's members may listen for each other, then or now."""
    stated = [dig(opened.index.settings, ARGS, ETCD) or {}]
    stated += [host.configs[INIT].args(ETCD) for host in site.hosts.values() if host.control_plane]
    urls = [
        url for flags in stated for flag in replacement.PEER_FLAGS for url in flags.get(flag, ())
    ]
    return sorted({_PEER_PORT, *replacement.ports_in(urls)})


def _left_running(site: RestoreSite, opened: Opened, hosts: Asker) -> list[str]:
    """Return the members of etcd that answer, and are not restored."""
    restored = dict(_peer(site, host) for host in refusals.planes_of(site))
    # A fresh host may have taken the name of a node that still runs at its old address.
    own_names = restored.keys() - _others(site, opened).keys()
    search = replacement.FindListening(_others(site, opened), _peer_ports(site, opened))
    listening = hosts.ask(site.layout.leader, search)
    names = {name for url, name in listening.items() if url not in restored.values()}
    return sorted(names - own_names)


def _marks(site: Site) -> Iterator[Step]:
    """A node that the backup does not have would take any pod."""
    nodes = {}
    for host in site.layout.new:
        own = site.hosts[host]
        marks = objects.LabelsAndTaints(
            own.settings.node_labels, [taint.as_json() for taint in own.taints]
        )
        nodes[host] = (site.layout.nodes[host].identity.name, ApiNode(), marks)
    if nodes:
        yield MarkNodes(nodes)


def _procedures(site: RestoreSite, opened: Opened, key_plan: keys.KeyPlan) -> Iterator[Procedure]:
    layout = site.layout
    index = opened.index
    planes = refusals.planes_of(site)
    peers = {host: _peer(site, host) for host in planes}
    now = site.facts[layout.leader].time
    revision = int(now) * _REVISIONS_A_SECOND
    kept = f"{replacement.REPLACED}/{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(now))}"
    stages = {}
    rebuilds = {}
    replacements = {}
    sockets = {}
    for name in planes:
        host = site.hosts[name]
        cluster_node = layout.nodes[name]
        folder = probes.etcd_folder(host) or ""
        member = NewMember(peers[name][0], dict(peers.values()), f"lockstep-{layout.run}", revision)
        stages[name] = replacement.Stage(index, folder, member, host.cri_socket())
        replacements[name] = replacement.Replace(index, folder, kept, key_plan.files.get(name, {}))
        sockets[cluster_node.identity.name] = (
            host.cri_socket() if site.cluster.version.minor < (1, 34) else ""
        )
        if not cluster_node.member:
            new = record.of_new_node(site.cluster, host, cluster_node.identity, cluster_node.mode)
            config = render(site.cluster, host, cluster_node.identity, INIT).config
            rebuilds[name] = rebuild.Rebuild(index, new, config, folder, member, kept, host.shipped)
    timeout = site.leader.host.settings.timeout
    members = [host for host in planes if host in site.members]
    start = replacement.Start(timeout)
    cut_off = any(site.facts[host].membership.restoring for host in members)
    stopping = [steps.StopControlPlane(members, None if cut_off else start)] if members else []
    yield Procedure(
        [*plans.adopt(site), steps.Prepare(opened, stages, rebuilds), *stopping], _UNTOUCHED
    )
    names = [name for name, _url in peers.values()]
    confirmation = rebuild.ConfirmData(
        names, revision, index.made if index.files else 0, sockets, timeout
    )
    dropped = [name for name in index.control_plane if name not in sockets]
    starting = steps.StartControlPlane(planes, start, confirmation, dropped)
    yield Procedure([steps.ReplaceData(replacements, members), starting], _AGAIN)
    yield Procedure(
        [FetchKubeconfig(layout.leader, layout.kubeconfig), *_marks(site), *backup.timers(site)],
        _BACK,
    )
    yield Procedure([*signing.steps(site, []), *hardening.steps(site, layout.new)], _BACK)
    if workers := [host for host in layout.selected if host not in planes]:
        yield Procedure([steps.RestartKubelets(workers)], _BACK)
    if site.leader.host.has_network_plugin:
        nodes = [cluster_node.identity.name for cluster_node in layout.nodes.values()]
        yield Procedure([AwaitReady(nodes, timeout)], _BACK)


def _unreached(site: Site) -> Iterator[Finding]:
    if left := [
        name
        for name in site.play.hosts
        if name not in site.layout.nodes and name not in site.cluster.control_plane
    ]:
        message = f"{listing(left)} did not answer or has not joined, so this run leaves it out."
        yield Place().warning("unverified", "host", message, "afterwards, run site")


def plan(site: RestoreSite, hosts: Asker) -> Plan:
    layout = site.layout
    archive = site.archive
    out = [*layout.findings, *refusals.silent(site, site.play.hosts)]
    if not layout.leader:
        return Plan(PLAYBOOK, findings=out)
    if not any(finding.subject == "cluster" for finding in errors(out)):
        out += [
            *refusals.of_archive(site, archive.index),
            *lock_holder.refusals(site.overview.lock),
        ]
    if any(finding.code == CODE for finding in errors(out)):
        return Plan(PLAYBOOK, findings=out)

    questions = dict.fromkeys(refusals.planes_of(site), replacement.ReadManifests())
    site = replace(site, manifests=hosts.ask_each(questions))
    out += refusals.still_running(_left_running(site, archive, hosts))
    key_plan = keys.plan(site, archive)
    out += dict.fromkeys(key_plan.findings)
    out += [*refusals.unconfirmed(site, archive, _others(site, archive)), *_unreached(site)]
    out += disruptions.of_rebuilds(site, archive.index)
    # The restored cluster has no lock, whatever the present one has.
    unlocked = Claim(lock_holder.name(), None, plans.lock_seconds(site))
    procedures = _procedures(site, archive, key_plan)
    made = plans.plan(PLAYBOOK, site, procedures, out, unlocked, needs_writes=False)
    return made.with_findings(disruptions.of_restarts(site, made.summaries, {}))
