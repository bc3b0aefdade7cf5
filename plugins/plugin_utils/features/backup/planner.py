"""The plan of `backup`. What else is pending or unwell does not stand in its way."""

import os
from collections.abc import Iterator
from pathlib import Path

from ....module_utils.apply.snapshot_timer import SnapshotTimer
from ....module_utils.archive import Index
from ....module_utils.features.backup import Pack, SaveUpgradeSnapshot
from ....module_utils.findings import Finding, Refusal, errors
from ....module_utils.observe.certificates import AUTHORITIES, with_key
from ....module_utils.observe.membership import STATIC_PODS
from ....module_utils.observe.observed import ETCD
from ...cluster import settings
from ...cluster.model import Member
from ...cluster.site import Site
from ...engine.hosts import Asker
from ...engine.plan import Plan, Procedure, Step
from ...model.config import API_SERVER, ARGS, dig
from ...model.located import Place
from ...render.kubeadm import PATCH_NAME, render
from ...rolling import plans
from ...rolling.steps import Snapshot
from . import age
from .steps import SetTimers, TakeBackup

PLAYBOOK = "backup"
PARTIAL = "backup-partial"
_LOGS = ("audit-log-path", "log-file")


def mounts_in(manifest: str) -> Iterator[tuple[str, str]]:
    pod = settings.load(manifest)
    volumes = {v.get("name"): dig(v, "hostPath", "path") for v in dig(pod, "spec", "volumes") or ()}
    for mount in settings.container(pod).get("volumeMounts") or ():
        if path := volumes.get(mount.get("name")):
            yield mount["mountPath"], f"{path}/{mount.get('subPath', '')}".rstrip("/")


def _named(member: Member) -> dict[str, list[str]]:
    """The paths in the static pods' flags, by flag."""
    found: dict[str, list[str]] = {}
    for component in STATIC_PODS:
        has = settings.of_pod(component, member.facts.files.texts.get(component, ""))
        for path, values in has.items():
            if path[0] == ARGS and path[2] not in _LOGS:
                parts = (part for value in values for part in value.partition(":")[0].split(","))
                found.setdefault(str(path[2]), []).extend(p for p in parts if p.startswith("/"))
    return found


def request(site: Site) -> Pack:
    member = site.leader
    nodes = site.overview.nodes
    has = member.facts.membership
    texts = member.facts.files.texts
    named = _named(member)
    folder = member.facts.certificates.folder
    planes = {
        name: node.addresses[0]
        for name, node in nodes.items()
        if node.control_plane and node.addresses
    }
    for identity in (site.members[host].identity for host in site.control_plane):
        planes[identity.name] = identity.address or ""
    image = str(settings.container(settings.load(texts[API_SERVER])).get("image"))
    index = Index(
        member.host.settings.cluster_name,
        has.fingerprint or "",
        has.server or "",
        image.partition("@")[0].rpartition(":")[2].removeprefix("v"),
        planes,
        member.record.settings,
        folder,
        stacked=ETCD in texts,
    )
    keys = [path for name in AUTHORITIES for path in with_key(f"{folder}/{name}.crt")]
    for flag in (
        "service-account-key-file",
        "service-account-signing-key-file",
        "encryption-provider-config",
    ):
        keys += named.get(flag, ())
    return Pack(
        site.layout.run,
        index,
        with_snapshot=bool(member.host.settings.etcd_snapshots),
        named=sorted({path for paths in named.values() for path in paths}),
        keys=keys,
        mounts=dict(mount for c in STATIC_PODS for mount in mounts_in(texts.get(c, ""))),
        patch_folder=render(site.cluster, member.host, member.identity, member.mode).patch_folder,
        own_patch=PATCH_NAME,
    )


def timers(site: Site) -> Iterator[Step]:
    """For `site` and `restore`."""
    differing = {}
    for name in site.layout.selected:
        host = site.hosts[name]
        has = site.facts[name].timer
        seconds = host.settings.backup_seconds
        keep = host.settings.etcd_snapshots
        on = host.control_plane and seconds and keep
        if has != (wanted := SnapshotTimer(seconds, keep, running=True) if on else SnapshotTimer()):
            differing[name] = has, wanted
    if differing:
        yield SetTimers(differing)


def upgrade_snapshot(site: Site) -> Iterator[Step]:
    """Yield the step that saves an upgrade's way back."""
    if site.leader.host.settings.etcd_snapshots:
        yield Snapshot(site.layout.leader, SaveUpgradeSnapshot(str(site.cluster.version)))


def _encryption_refusals(site: Site) -> Iterator[Finding]:
    host = site.leader.host
    if not host.settings.backup_encrypt:
        return
    if not (host.settings.backup_recipients or site.play.vault):
        message = (
            "The run has no vault password and no lockstep_backup_recipients, so every Secret and "
            "the cluster's keys would be written in the clear."
        )
        fix = (
            "set lockstep_backup_recipients, or add --vault-password-file or --ask-vault-password. "
            "For a plain archive, set lockstep_backup_encrypt: false"
        )
        yield host.place("backup_encrypt").error("backup-unencrypted", "archive", message, fix)
    for recipient in host.settings.backup_recipients:
        try:
            age.read_recipient(recipient)
        except Refusal as refusal:
            yield host.place("backup_recipients").error(
                "variable-invalid", "lockstep_backup_recipients", refusal.cause, refusal.fix
            )


def _gaps(site: Site) -> Iterator[Finding]:
    own = site.leader
    if not own.host.settings.etcd_snapshots:
        message = (
            "With lockstep_etcd_snapshots: 0, the archive has the keys and none of etcd's data."
        )
        fix = "see that etcd's owner backs it up"
        yield own.host.place("etcd_snapshots").warning(PARTIAL, ETCD, message, fix)
    elif fault := own.facts.api_fault or site.overview.error:
        message = f"The API server on {own.host.name} is not well, so its etcd may lack the last changes: {fault}"
        yield Place().warning("unverified", ETCD, message, "take another once the cluster is well")
    if "ca" not in own.facts.certificates.signers:
        message = (
            "The CA is external. Without its key, the archive cannot be restored onto fresh hosts."
        )
        yield Place().warning(
            PARTIAL, "ca", message, "keep each control-plane node's /etc/kubernetes too"
        )


def plan(site: Site, _hosts: Asker) -> Plan:
    layout = site.layout
    if layout.creating or layout.leader not in layout.nodes:
        return Plan(PLAYBOOK, findings=list(plans.unusable(site)))
    out = [f for f in layout.findings if f.code == "host-remains"]
    if API_SERVER not in site.leader.facts.files.texts:
        message = f"{layout.leader} has no manifest for the API server."
        out.append(Place().error("change-refused", API_SERVER, message, "put it back"))
    out += dict.fromkeys(_encryption_refusals(site))
    if errors(out):
        return Plan(PLAYBOOK, findings=out)
    own = site.leader.host
    folder = Path(site.cluster.folder, os.path.expanduser(own.settings.backup_dir)).absolute()
    encrypt = own.settings.backup_encrypt
    recipients = own.settings.backup_recipients if encrypt else ()
    step = TakeBackup(
        layout.leader, request(site), folder, own.settings.backup_keep, encrypt, recipients
    )
    out += _gaps(site)
    return plans.plan(PLAYBOOK, site, [Procedure([step])], out, needs_writes=False)
