"""Whether a node's kubelet and containerd read the files that Lockstep writes."""

import posixpath
from collections.abc import Iterator, Mapping

from ...module_utils.commands import parse_flags
from ...module_utils.findings import Finding
from ...module_utils.observe.containerd import CONFIG, ContainerdFacts
from ...module_utils.observe.installed import KUBELET_CONFIG, KUBELET_FLAGS
from ...module_utils.observe.membership import KUBELET_CONF, MANIFESTS
from ...module_utils.observe.services import KUBEADMS_FLAGS, CommandLine
from ..model.config import KUBELET
from ..model.located import Place
from . import next_start
from .model import Member
from .next_start import KubeletSettings
from .reading import Flags

_KUBELETS_FILES = {"config": KUBELET_CONFIG, "kubeconfig": KUBELET_CONF}
_NO_EFFECT = "No change of Lockstep's would reach it."
_REWIRE = (
    "put the kubelet's settings into the inventory and into the files that kubeadm writes, give it "
    "kubeadm's own unit and 10-kubeadm.conf, and restart it; or take the node out with "
    "remove_node, remove that unit, and run site. The audit works on the node as it is"
)


def _unit(command: CommandLine) -> Place:
    return Place("", command.get("file"), command.get("line"))


def _is_same(command: CommandLine, path: str, usual: str) -> bool:
    resolved: Mapping[str, str] = command.get("resolved", {})
    return posixpath.normpath(resolved.get(path, path)) == resolved.get(usual, usual)


def _of_flags(command: CommandLine, flags: Flags, complete: bool) -> Iterator[Finding]:
    """Only `complete` flags show that one is missing."""
    for flag, usual in _KUBELETS_FILES.items():
        path = flags.get(flag, ["" if complete else usual])[-1]
        if not _is_same(command, path, usual):
            has = f"--{flag}={path}" if path else f"no --{flag}"
            message = f"The kubelet is given {has}, and Lockstep writes {usual}. {_NO_EFFECT}"
            yield _unit(command).error("change-refused", f"kubelet-{flag}", message, _REWIRE)


def _flags_unread(command: CommandLine) -> Finding:
    message = (
        f"The kubelet's unit does not pass on {KUBEADMS_FLAGS} from {KUBELET_FLAGS}, where "
        f"Lockstep writes the kubelet's flags. {_NO_EFFECT}"
    )
    return _unit(command).error("change-refused", "kubelet-flags", message, _REWIRE)


def of_unit(command: CommandLine) -> Iterator[Finding]:
    """For the kubelet's unit alone, as on a host that has not joined."""
    if (words := command.get("next")) is not None:
        yield from _of_flags(command, parse_flags(words), complete=True)
        if KUBEADMS_FLAGS not in words:
            yield _flags_unread(command)


def of_settings(member: Member, kubelet: KubeletSettings) -> Iterator[Finding]:
    """For what a member's kubelet runs with, or would start with."""
    command = member.facts.files.kubelet_command
    yield from _of_flags(command, kubelet.flags, complete="running" in command or "next" in command)
    folder = str(kubelet.field("staticPodPath", ""))
    if member.host.control_plane and kubelet.document and not _is_same(command, folder, MANIFESTS):
        message = (
            f"The kubelet's folder of static pods is {folder or 'not set'}, and Lockstep writes the "
            f"control plane's manifests into {MANIFESTS}. No change of Lockstep's would reach them."
        )
        fix = f"keep staticPodPath at {MANIFESTS}, with the manifests in it"
        place = member.host.configs[member.mode].place(KUBELET, "staticPodPath")
        yield place.error("change-refused", "staticPodPath", message, fix)


def of_kubelet(member: Member) -> Iterator[Finding]:
    """For a member, as it is."""
    files = member.facts.files
    command = files.kubelet_command
    yield from of_unit(command)
    yield from of_settings(member, next_start.now(member))
    process = member.process(KUBELET)
    by_script = "file" in command and "next" not in command
    if by_script and process.flags and KUBELET_FLAGS not in process.newer_files:
        # Only the process shows whether the script reads the file.
        written = parse_flags(next_start.words_in(files.kubelet_flags))
        if written.keys() - process.flags.keys():
            yield _flags_unread(command)


def of_containerd(observed: ContainerdFacts) -> Iterator[Finding]:
    command = observed.get("command", {})
    # On a host that has not joined, the one that runs may be Docker's own.
    running = command.get("running", []) if observed.get("joined") else []
    for flags in map(parse_flags, (running, command.get("next", []))):
        for path in (*flags.get("config", ()), *flags.get("c", ())):
            if not _is_same(command, path, CONFIG):
                message = f"containerd reads {path}, and Lockstep writes {CONFIG}. {_NO_EFFECT}"
                fix = f"move that file to {CONFIG}, take the flag out of containerd's unit, and restart it"
                yield _unit(command).error("change-refused", "containerd-config", message, fix)
