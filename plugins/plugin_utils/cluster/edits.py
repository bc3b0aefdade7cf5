"""What one node's files need, and which of their differences somebody made by hand.

Each file is compared three ways: as the inventory gives it, as it is, and as it would be without
a hand, which is what the ConfigMaps give or what Lockstep last wrote.
"""

from ...module_utils.findings import ERROR, WARNING, Finding, Refusal
from ...module_utils.observe.containerd import CONFIG, READ_AT_START
from ...module_utils.observe.installed import PATHS
from ...module_utils.observe.observed import CONTAINERD
from ...module_utils.observe.survey import Survey
from ..inventory.model import Cluster
from ..model.config import GATES, KUBELET, leaves, same
from ..model.located import Path, listing
from ..render import containerd as runtime
from . import fixed, kubelet, resolver, settings
from .model import Edit, Member, Texts
from .settings import Settings

# kubeadm fills these in from the host, and differently at init, join and upgrade.
_FROM_THE_HOST = ((KUBELET, "resolvConf"), (KUBELET, "containerRuntimeEndpoint"))
GOES = "This change would overwrite that."
STAYS = "It stays for now, and the next `kubeadm upgrade` drops it."
_ZEROS = ("", "0", "0s", 0)


def real_differences(before: Settings, after: Settings, stated: set[Path]) -> list[Path]:
    """Without the empty fields that a newer kubeadm writes, or that a patch takes out."""
    return [
        path
        for path in settings.differing(before, after)
        if path in stated
        or not (
            path in _FROM_THE_HOST
            or (path not in before and after[path] in _ZEROS)
            or (path[0] == KUBELET and path not in after and before[path] == "0s")
        )
    ]


def read(component: str, text: str | None) -> Settings | None:
    if text is None:
        return None
    return (
        settings.of_document(KUBELET, text)
        if component == KUBELET
        else settings.of_pod(component, text)
    )


def _hand_edit(
    member: Member, component: str, lines: list[str], consequence: str, severity: str
) -> Finding:
    subject = f"{member.host.name}/{component}"
    message = f"{component}'s file was edited by hand (by hand -> inventory): {listing(lines, 8)}. {consequence}"
    fix = f"put that into the inventory; or, to let Lockstep drop it, add hand-edit:{subject} to lockstep_allow"
    return Finding(
        "hand-edit", severity, subject, message, fix, PATHS[component], host=member.host.name
    )


def _file(member: Member, component: str, survey: Survey, out: list[Finding]) -> Edit | None:
    texts = Texts(member.facts.files.texts.get(component), survey.wanted[component])
    if texts.before == texts.after:
        return None
    config = member.host.configs[member.mode]
    live, wanted = (read(component, text) or {} for text in texts)
    base, written, replaced = (
        read(component, source.get(component))
        for source in (survey.base, member.record.written, member.record.replaced)
    )
    stated = fixed.stated(config)
    if component == KUBELET and resolver.is_outdated(member.host, member.facts):
        stated.add(resolver.PATH)
    # Until Lockstep has written an adopted node's file, even what the inventory states is not its to put right.
    enforced = set() if member.record.adopted and written is None else stated

    def has(source: Settings | None, path: Path, like: Settings = live) -> bool:
        return source is not None and same(source.get(path), like.get(path))

    asked: list[Path] = []
    by_hand: list[Path] = []
    for path in real_differences(live, wanted, stated):
        moved = base is not None and not has(base, path, wanted)
        (
            asked if moved or path in enforced or has(base, path) or has(written, path) else by_hand
        ).append(path)
    wrong_gate = any(path[0] == GATES and path in stated for path in by_hand)
    if by_hand:
        consequence = (
            GOES
            if asked
            else "The component does not run as the inventory says."
            if wrong_gate
            else STAYS
        )
        severity = ERROR if asked or wrong_gate else WARNING
        out.append(
            _hand_edit(
                member, component, settings.describe(by_hand, live, wanted), consequence, severity
            )
        )
    if not (asked or wrong_gate):
        return None
    for path in (path for path in (*asked, *by_hand) if path in fixed.ON_A_NODE):
        place = config.place(*path)
        reason = fixed.ON_A_NODE[path]
        out.append(
            fixed.refusal(
                place,
                path,
                live.get(path),
                wanted.get(path),
                reason,
                f"{component} on {member.host.name}",
            )
        )
    # The node has what its last step gave it, or what the rest of the cluster never got.
    earlier = [source for source in (base, replaced) if source is not None]
    takes_back = any(has(written, p) and not has(source, p) for p in asked for source in earlier)
    quiet = set(settings.differing(live, wanted)) - {*asked, *by_hand}
    before, after = ({p: v for p, v in side.items() if p not in quiet} for side in (live, wanted))
    return Edit(component, before, after, {PATHS[component]: texts}, takes_back)


def _containerd(cluster: Cluster, member: Member) -> Edit | None:
    observed = member.facts.containerd
    try:
        wanted = runtime.files(
            runtime.wanted(cluster, member.host, observed, member.record), observed
        ).texts
    except Refusal:  # The host's checks report it.
        return None
    files = {path: Texts(observed["files"][path], wanted[path] or None) for path in READ_AT_START}
    files = {path: texts for path, texts in files.items() if (texts.before or None) != texts.after}

    def flat(side: int) -> Settings:
        found: Settings = {}
        for path, texts in files.items():
            if path == CONFIG:
                found |= {
                    (CONTAINERD, *p): v
                    for p, v in leaves(runtime.parse(texts[side] or ""))
                    if v != {}
                }
            else:
                lines = (line.partition("=") for line in (texts[side] or "").splitlines())
                found |= {
                    (CONTAINERD, name): value.strip('"')
                    for name, _equals, value in lines
                    if name.isupper()
                }
        return found

    return Edit(CONTAINERD, flat(0), flat(1), files) if files else None


def of_node(cluster: Cluster, member: Member, out: list[Finding]) -> list[Edit]:
    files = member.facts.files
    survey = files.survey or Survey("")
    found = {name: _file(member, name, survey, out) for name in survey.wanted}
    found[KUBELET] = kubelet.with_flags(cluster.version.minor, member, found[KUBELET], out)
    if runtime.is_managed(member.host):
        found[CONTAINERD] = _containerd(cluster, member)
    for component, path in files.second_manifests.items():
        message = f"This is a second manifest of {component}, and the kubelet may run it in place of the first."
        severity = ERROR if found.get(component) else WARNING
        subject = f"{member.host.name}/{path}"
        fix = "move it out of the folder"
        out.append(
            Finding("hand-edit", severity, subject, message, fix, path, host=member.host.name)
        )
    return [edit for edit in found.values() if edit]
