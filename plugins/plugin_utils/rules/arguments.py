"""Rules for the names of the components' flags, and of the APIs in --runtime-config."""

from collections.abc import Iterator

from ...module_utils.findings import ERROR, WARNING, Finding
from ..kubernetes import schemas
from ..kubernetes.version import Minor, dotted
from ..model.config import API_SERVER, ARGS, CONTROL_PLANE, KUBELET, Config
from ..model.located import nearest
from .flags import ETCD
from .gates import runtime_config
from .setting import candidates, candidates_in_words, span

_COMPONENTS = (*CONTROL_PLANE, KUBELET)
_ON_WINDOWS = ("windows-priorityclass", "windows-service")
_NO_GROUPS = ("api/all", "api/ga", "api/beta", "api/alpha", "api/legacy", "api/v1")
# API groups that were gone before the data begins, with the last minor that had them.
_RETIRED_GROUPS = {"settings.k8s.io": (1, 19), "auditregistration.k8s.io": (1, 18)}


def _absence(config: Config, component: str, flag: str) -> tuple[str, str]:
    """Why the component lacks the flag, and the fix."""
    minor: Minor = candidates(config)[-1]
    having = [m for m in schemas.minors() if flag in schemas.flags(m, component)]
    if having and max(having) < minor:
        return f"lost --{flag} in {schemas.basis((1, max(having)[1] + 1))}", "delete it"
    if having:
        return (
            f"gets --{flag} only in {schemas.basis(min(having))}",
            "delete it, or use that version",
        )
    why = f"has no flag --{flag} in {candidates_in_words(config)}"
    if flag in schemas.retired_flags(component):
        return why, f"delete it: it was removed before {dotted(schemas.minors()[0])}"
    if other := next((c for c in _COMPONENTS if flag in schemas.flags(minor, c)), None):
        return why, f"it is a flag of {other}"
    guess = nearest(flag, schemas.flags(minor, component))
    return why, f"did you mean {guess}?" if guess else "delete it"


def names(config: Config) -> Iterator[Finding]:
    """flag-unknown. For a version with no data, all versions with data are asked."""
    first, last = span(config)
    known = schemas.minors()
    for component in _COMPONENTS:
        hidden = (
            path[2]
            for path in sorted(config.unknown, key=str)
            if path[:2] == (ARGS, component) and path[2:]
        )
        for flag in (*config.args(component), *hidden):
            name = flag.replace("_", "-")
            if component == KUBELET and name in _ON_WINDOWS:
                continue
            if any(name in schemas.flags(minor, component) for minor in candidates(config)):
                continue
            maybe_there = first < known[0] and name in schemas.retired_flags(component)
            if maybe_there and config.version:
                continue
            sure = not maybe_there and first <= known[-1] and last >= known[0]
            why, fix = _absence(config, component, name)
            message = f"{component} {why}, and exits at start{'' if sure else ' there'}."
            yield config.place(ARGS, component, flag).finding(
                ERROR if sure else WARNING, "flag-unknown", flag, message, fix
            )


def _meant(config: Config, component: str, flag: str) -> str | None:
    """For a flag that no version has: the one that is likely meant, or "". Otherwise None."""
    if component == ETCD:
        known = {name for table in schemas.etcd_flags().values() for name in table}
        return None if flag in known else nearest(flag, known) or ""
    name = flag.replace("_", "-")
    latest_first = (*reversed(candidates(config)), *schemas.minors())
    if any(name in schemas.flags(minor, component) for minor in latest_first):
        return None
    if name in schemas.retired_flags(component):
        return None
    return nearest(name, schemas.flags(latest_first[0], component)) or ""


def without_misspelt(config: Config) -> Config:
    """For the rules on relations: a misspelt flag is gone, and the one that it stands for is unknown."""
    found = config
    for component in (*_COMPONENTS, ETCD):
        for flag in config.args(component):
            if (meant := _meant(config, component, flag)) is None:
                continue
            found = config.copy() if found is config else found
            del found.values[ARGS][component][flag]
            if meant and meant not in config.args(component):
                found.unknown |= {(ARGS, component, meant)}
    return found


def _api_fault(config: Config, entry: str) -> tuple[str, str, str] | None:
    """The subject, what the API server lacks, and the fix."""
    group, version, *resource = entry.split("/") if "/" in entry else (entry, "")
    if group == "v1" or f"{group}/{version}" in _NO_GROUPS:
        return None
    if not version or len(resource) > 1:
        return entry, f"cannot read {entry} in --runtime-config", "write GROUP/VERSION=true"
    tables = [schemas.api_groups(minor) for minor in candidates(config)]
    known = sorted({one for table in tables for one in table.get(group, ())})
    if not known:
        guess = nearest(group, tables[-1]) if group not in _RETIRED_GROUPS else None
        fix = "take it out of runtime-config" + (f"; did you mean {guess}?" if guess else "")
        return group, f"has no API group {group}", fix
    if version not in known and config.version and config.version.minor in schemas.minors():
        fix = f"take it out of runtime-config; the group has {', '.join(known)}"
        return f"{group}/{version}", f"has no {group}/{version}", fix
    if resource and resource[0] != resource[0].lower():
        return entry, f"has no resource {resource[0]}", "write its plural in lower case"
    return None


def apis(config: Config) -> Iterator[Finding]:
    """api-version, for an entry of --runtime-config that has ended, has not begun or never was."""
    first = span(config)[0]
    for entry in runtime_config(config):
        if "$(" in entry or not (fault := _api_fault(config, entry)):
            continue
        subject, cause, fix = fault
        maybe_there = first <= _RETIRED_GROUPS.get(subject, (0, 0))
        if maybe_there and config.version:
            continue
        sure = not maybe_there and first <= schemas.minors()[-1]
        message = f"kube-apiserver {candidates_in_words(config)} {cause}, and exits at start."
        yield config.place(ARGS, API_SERVER, "runtime-config").finding(
            ERROR if sure else WARNING, "api-version", subject, message, fix
        )


RULES = (apis,)
