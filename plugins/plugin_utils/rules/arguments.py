"""Rules for the names of the components' flags, and of the APIs in --runtime-config."""

from collections.abc import Iterator

from ...module_utils.findings import ERROR, WARNING, Finding
from ..kubernetes import schemas
from ..kubernetes.version import Minor, dotted
from ..model.config import API_SERVER, ARGS, CONTROL_PLANE, KUBELET, Config
from ..model.located import nearest
from .gates import runtime_config
from .setting import candidates, candidates_in_words, span

_COMPONENTS = (*CONTROL_PLANE, KUBELET)
_ON_WINDOWS = ("windows-priorityclass", "windows-service")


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


def apis(config: Config) -> Iterator[Finding]:
    """api-version, for an entry of --runtime-config that has ended or not begun."""
    if config.version and (minor := config.version.minor) in schemas.minors():
        for entry in runtime_config(config):
            group, version, *_ = *entry.split("/"), ""
            if (known := schemas.api_versions(minor, group)) and version and version not in known:
                message = f"kube-apiserver {schemas.basis(minor)} has no {group}/{version}, and exits at start."
                fix = f"take it out of runtime-config; the group has {', '.join(known)}"
                yield config.place(ARGS, API_SERVER, "runtime-config").error(
                    "api-version", f"{group}/{version}", message, fix
                )


RULES = (names, apis)
