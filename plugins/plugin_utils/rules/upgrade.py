"""What changes for a configuration in each minor on the way to a later one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ...module_utils.findings import ERROR, Finding, Refusal
from ..kubernetes import catalogue, schemas
from ..kubernetes.version import Minor, Version, dotted
from ..model.config import CLUSTER, CONTROL_PLANE, GATES, KUBEADM, KUBELET, Config
from ..model.located import Place, listing
from .gates import by_name, word


def _gates(config: Config, before: Minor, after: Minor, place: Place) -> Iterator[Finding]:
    if not {before, after} <= set(catalogue.minors()):
        return
    given = {name: next(iter(values.items())) for name, values in by_name(config).items()}
    changed = []
    for kubeadm in (False, True):
        ours = (
            {name: (KUBEADM, value) for name, value in config.gates(KUBEADM).items()}
            if kubeadm
            else given
        )
        for name, new in catalogue.gates(after, kubeadm).items():
            old = catalogue.gates(before, kubeadm).get(name)
            if name not in ours:
                if old and old.default != new.default:
                    changed.append(f"{name} ({'on' if new.default else 'off'})")
                continue
            component, value = ours[name]
            at = config.place(GATES, component, name)
            if old and new.locked and not old.locked and value == new.default:
                message = f"{name} is locked to {word(value)}, as you have it. A later version will refuse the name."
                yield at.warning(
                    "gate-locked", name, message, f"delete {name} once you run {dotted(after)}"
                )
            elif old and old.default != new.default and not new.locked:
                effect = (
                    "so you need no longer set it"
                    if value == new.default
                    else f"and you keep it {word(value)}"
                )
                yield at.note(
                    "gate-default",
                    name,
                    f"The default of {name} becomes {word(new.default)}, {effect}.",
                )
    if changed:
        message = f"Gates that you do not set change their default: {listing(changed, 200)}."
        yield place.note(
            "gate-default",
            dotted(after),
            message,
            "to keep one as it is, set it before the upgrade, unless it is locked",
        )


def _flags(config: Config, before: Minor, after: Minor, place: Place) -> Iterator[Finding]:
    for component in (*CONTROL_PLANE, KUBELET) if {before, after} <= set(schemas.minors()) else ():
        old = schemas.flags(before, component)
        for flag, new in schemas.flags(after, component).items():
            if old.get(flag, new) != new and flag not in config.args(component):
                message = f"The default of {component}'s --{flag} goes from {old[flag] or 'none'} to {new or 'none'}."
                yield place.note("flag-default", flag, message)


def defaults(config: Config, before: Minor, after: Minor) -> list[Finding]:
    """The defaults that change from one minor to the next."""
    place = config.place(CLUSTER, "kubernetesVersion")
    return [*_gates(config, before, after, place), *_flags(config, before, after, place)]


def findings(
    config: Config,
    now: Sequence[Finding],
    target: Version,
    check: Callable[[Version], Sequence[Finding]],
) -> Iterator[Finding]:
    """`check` gives all findings at a version. Each new one is reported in the first minor that has it."""
    place = config.place(CLUSTER, "kubernetesVersion")
    if not config.version:
        message = "There is no version to upgrade from, so the upgrade was not checked."
        yield place.error("not-checked", "upgrade", message, "give --kubernetes VERSION")
        return
    start = config.version.minor
    if target.minor < start or target.minor[0] != start[0] or target.minor[1] - start[1] > 50:
        raise Refusal(
            f"{dotted(start)} cannot be upgraded to {dotted(target.minor)}.",
            "give --upgrade-to a later version",
        )
    seen = {(finding.code, finding.subject, finding.severity) for finding in now}
    for number in range(start[1], target.minor[1]):
        before = (start[0], number)
        after = (start[0], number + 1)
        fresh = [f for f in check(Version(after, 0)) if (f.code, f.subject, f.severity) not in seen]
        seen |= {(finding.code, finding.subject, finding.severity) for finding in fresh}
        fresh += defaults(config, before, after)
        for finding in sorted(fresh, key=lambda finding: finding.severity != ERROR):
            yield replace(finding, message=f"From {dotted(after)}: {finding.message}")
