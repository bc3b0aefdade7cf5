"""The three ConfigMaps against the inventory. They are the whole cluster's, so a run must reach all of it."""

from collections.abc import Iterable, Mapping, Sequence

from ...module_utils.findings import Finding
from ...module_utils.kube import configmaps
from ..inventory.model import Cluster, Host
from ..model.config import GATES, KUBE_PROXY, KUBELET, leaves
from ..model.located import Path, Place, listing
from ..render.kubeadm import kubelet_patch
from . import fixed, settings
from .edits import real_differences
from .model import Edit, Member, Texts
from .settings import Settings


def read(name: str, text: str | None) -> Settings:
    if name == configmaps.CLUSTER:
        return settings.of_cluster(text or "")
    return settings.of_document(KUBE_PROXY if name == configmaps.PROXY else KUBELET, text or "")


def ever_stated(members: Iterable[Member]) -> set[Path]:
    """What these nodes' inventories have had, so that dropping a setting is not taken for a hand edit."""
    found: set[Path] = set()
    for member in members:
        found |= {*map(tuple, member.record.stated), *dict(leaves(member.record.settings))}
    return found


def differences(
    leader: Member, members: Iterable[Member], out: list[Finding]
) -> dict[str, tuple[Texts, list[Path]]]:
    found = {}
    stated = fixed.stated(leader.host.configs[leader.mode])
    survey = leader.facts.files.survey
    for name, text in survey.shared.items() if survey else ():
        texts = Texts(leader.facts.cluster.configmaps.texts[name], text)
        if texts.before == text:
            continue
        before, after = (read(name, side) for side in texts)
        if not (paths := real_differences(before, after, stated)):
            continue
        found[name] = texts, paths
        ours = stated | ever_stated(members)
        if by_hand := [
            p
            for p in paths
            if p in before and p not in ours and p[0] != GATES and p[1:] != ("apiVersion",)
        ]:
            lines = listing(settings.describe(by_hand, before, after), 8)
            message = f"The ConfigMap {name} has what no inventory gave it (by hand -> inventory): {lines}."
            fix = f"put that into the inventory; or, to let Lockstep drop it, add hand-edit:{name} to lockstep_allow"
            out.append(Place().error("hand-edit", name, message, fix))
    return found


def _is_patched(path: Path, patched: set[Path]) -> bool:
    return any(path[:length] in patched for length in range(1, len(path) + 1))


def can_wait(
    cluster: Cluster,
    paths: Sequence[Path],
    hosts: Mapping[str, tuple[Host, str, Edit | None]],
    new: set[str],
) -> bool:
    """Whether these hosts get what they need from their own patches, whatever kubelet-config has."""
    for name, (host, mode, edit) in hosts.items():
        patch = kubelet_patch(cluster, host.configs[mode])
        needed = (
            paths
            if name in new
            else set(paths) & set(settings.differing(edit.before, edit.after) if edit else ())
        )
        own = {path for path, _value in leaves(patch)}
        if any(path[0] == GATES or not _is_patched(path[1:], own) for path in needed):
            return False
    return True
