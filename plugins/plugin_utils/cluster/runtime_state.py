"""containerd's settings that running containers are bound to."""

import json
import posixpath
from collections.abc import Iterator, Mapping, Sequence

from ...module_utils.commands import parse_flags
from ...module_utils.findings import Finding, Refusal
from ...module_utils.observe.containerd import CONFIG, SOCKET, ContainerdFacts
from ..model.config import dig
from ..model.located import Place
from ..render import containerd
from . import fixed

_SNAPSHOTS = "running containers have their files in the old snapshots"
_REASONS = {
    "root": fixed.RUNS_TWICE,
    "state": fixed.RUNS_TWICE,
    "address": "the kubelet and the running containers know the old socket",
    "SystemdCgroup": "running pods are in the old cgroups",
    "netns_mounts_under_state_dir": "running pods have their networks in the old place",
}
_FLAGS = {"root": "root", "state": "state", "address": "address", "a": "address"}
_NO_NODE = "put the old value back, or first end the pods with `kubeadm reset` or a reboot"


def _spelt(value: object) -> str:
    if not isinstance(value, str):
        return json.dumps(value, default=str)
    return posixpath.normpath(fixed.socket(value)) if "/" in value else value


def _state(text: str) -> dict[str, str]:
    """The settings in a file or a dump, with containerd's defaults."""
    config = containerd.parse(text)
    layout = containerd.layout_of(config)
    engine = dig(config, *layout.runtime, "containerd")
    snapshotter = dig(config, *layout.images, *layout.snapshotter) or "overlayfs"
    storage = dig(config, "plugins", f"io.containerd.snapshotter.v1.{snapshotter}")
    netns = "netns_mounts_under_state_dir"
    state = {
        "root": config.get("root") or "/var/lib/containerd",
        "state": config.get("state") or "/run/containerd",
        "address": dig(config, "grpc", "address") or SOCKET,
        "snapshotter": snapshotter,
        f"{snapshotter}.root_path": dig(storage, "root_path", default=""),
        f"{snapshotter}.pool_name": dig(storage, "pool_name", default=""),
        netns: dig(config, *layout.runtime, netns, default=False),
    }
    default = dig(engine, "default_runtime_name", default="runc")
    runtimes = dig(engine, "runtimes")
    for name, runtime in {default: {}, **(runtimes if isinstance(runtimes, dict) else {})}.items():
        prefix = "" if name == default else f"runtimes.{name}."
        state[f"runtimes.{name}.snapshotter"] = dig(runtime, "snapshotter", default="")
        if dig(runtime, "runtime_type", default=containerd.RUNC) == containerd.RUNC:
            state[f"{prefix}SystemdCgroup"] = dig(
                runtime, "options", "SystemdCgroup", default=False
            )
    return {name: _spelt(value) for name, value in state.items()}


def _of_flags(words: Sequence[str]) -> dict[str, str]:
    flags = parse_flags(words)
    return {_FLAGS[flag]: _spelt(flags[flag][-1]) for flag in _FLAGS if flag in flags}


def _running(observed: ContainerdFacts, files: Mapping[str, str]) -> dict[str, str]:
    """What containerd runs with: what its files say, unless the pods show that they were edited."""
    command = observed.get("command", {})
    resolved = command.get("resolved", {})
    running = {**files, **_of_flags(command.get("running", command.get("next", ())))}
    for name, values in observed.get("in_use", {}).items():
        spellings = {_spelt(resolved.get(value, value)) for value in values}
        if name in running and _spelt(resolved.get(running[name], running[name])) not in spellings:
            running[name] = _spelt(values[-1])
    return running


def _changes(
    observed: ContainerdFacts, text: str, dump: str | None
) -> Iterator[tuple[str, str, str]]:
    present = observed["files"][CONFIG] or ""
    files = _state(observed.get("effective") or present)
    written = _state(present)
    edited = {name: value for name, value in _state(text).items() if written.get(name) != value}
    command = observed.get("command", {})
    after = _state(dump) if dump else files | edited
    after |= _of_flags(command.get("next", command.get("running", ())))
    before = _running(observed, files)
    for name, value in after.items():
        if before.get(name, value) != value:
            yield name, before[name], value


def refusals(
    place: Place, observed: ContainerdFacts, text: str, dump: str | None = None
) -> Iterator[Finding]:
    """Were containerd to start with the file `text`. `dump` is its own reading of that, if it was asked."""
    joined = observed.get("joined")
    if not (joined or observed.get("in_use")):
        return
    try:
        changes = list(_changes(observed, text, dump))
    except Refusal as refusal:
        yield Place(file=CONFIG).error("host-runtime", "containerd", refusal.cause, refusal.fix)
        return
    if text == observed["files"][CONFIG]:
        place = Place(file=CONFIG)
    for name, before, after in changes:
        reason = _REASONS.get(name.rpartition(".")[2], _SNAPSHOTS)
        finding = fixed.moves_state(place, "containerd", name, before, after, reason)
        yield finding if joined else place.error(finding.code, name, finding.message, _NO_NODE)
