"""Rules for feature gates. A component exits on a gate that it does not accept."""

import textwrap
from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..kubernetes import catalogue
from ..kubernetes.catalogue import STAGE_SWITCHES, ApiNeed
from ..kubernetes.version import V1BETA4, Minor, dotted
from ..model.config import (
    API_SERVER,
    ARGS,
    ARGS_FIELDS,
    CLUSTER,
    COMPONENT_APIS,
    CONTROL_PLANE,
    GATES,
    INIT,
    JOIN,
    KINDS,
    KUBEADM,
    KUBELET,
    Config,
)
from ..model.flags import GO_BOOLEANS
from ..model.located import Place, listing, nearest
from .setting import span

RESIZE = "InPlacePodVerticalScaling"
_API_EFFECTS = {
    "exits": "{} exits soon after it starts",
    "not-ready": "{} never becomes ready",
    "feature-inert": "the feature's API is not served",
}


def word(value: bool) -> str:
    return "true" if value else "false"


def by_name(config: Config) -> dict[str, dict[str, bool]]:
    """Each gate that is set, with its value in the components that have it."""
    table: dict[str, dict[str, bool]] = {}
    for component in config.components:
        for name, value in config.gates(component).items():
            table.setdefault(name, {})[component] = value
    return table


def catalogued(config: Config) -> Minor | None:
    return (
        config.version.minor
        if config.version and config.version.minor in catalogue.minors()
        else None
    )


def _absent(config: Config, name: str, place: Place, kubeadm: bool) -> Finding | None:
    """Why the gate does not exist in `minor`, which the catalogue may not cover."""
    known = catalogue.minors()
    minor = config.version.minor if config.version else None
    life = catalogue.life(name, kubeadm)
    last = max(life) if life else None if kubeadm else catalogue.removed_earlier().get(name)
    reader = "kubeadm refuses it" if kubeadm else "a component that is given it exits at start"
    if last is None and catalogue.life(name, not kubeadm):
        kind, home = (
            ("a component's gate, not one of kubeadm's own", "the components' gates")
            if kubeadm
            else ("one of kubeadm's own gates", "ClusterConfiguration.featureGates")
        )
        variable = "lockstep_feature_gates" if kubeadm else "lockstep_kubeadm_feature_gates"
        fix = f"move it to {variable if place.label.startswith('lockstep_') else home}"
        return place.error("gate-misplaced", name, f"{name} is {kind}: {reader}.", fix)
    if last is None:
        guess = nearest(name, [n for m in known for n in catalogue.gates(m, kubeadm)])
        if minor and minor in known:
            guess = nearest(name, catalogue.gates(minor, kubeadm)) or guess
            fix = f"did you mean {guess}?" if guess else "`lockstep gates` lists the gates"
            message = f"Kubernetes {dotted(minor)} has no gate {name}: {reader}."
            return place.error("gate-unknown", name, message, fix)
        message = f"{name} is in no version from {dotted(known[0])} to {dotted(known[-1])}."
        fix = "check it against the release notes" + (f"; did you mean {guess}?" if guess else "")
        if minor is None and not kubeadm:
            fix = f"did you mean {guess}?" if guess else "`lockstep gates` lists the gates"
            return place.error("gate-unknown", name, f"{message[:-1]}: {reader}.", fix)
        return place.warning("not-checked", name, message, fix)
    if minor is None and last < known[-1]:
        sure = last < span(config)[0]
        if sure or last < known[0]:
            message = f"{name} was removed after {dotted(last)}. In later versions {reader}."
            return (place.error if sure else place.warning)(
                "gate-removed", name, message, f"delete {name}"
            )
    if minor is None or minor in life:
        return None
    if minor > last and last < known[-1]:
        gone = dotted((last[0], last[1] + 1))
        message = (
            f"{name} was removed in {gone} (the last version with it is {dotted(last)}): {reader}."
        )
        return place.error("gate-removed", name, message, f"delete {name}")
    if known[0] <= minor < last:
        first = dotted(min(m for m in life if m > minor))
        message = f"{name} arrives in {first}, and this is {dotted(minor)}: {reader}."
        return place.error("gate-not-yet", name, message, f"delete {name}, or use {first} or later")
    return None


def _locked(name: str, value: bool, minor: Minor, place: Place, kubeadm: bool) -> Iterator[Finding]:
    life = catalogue.life(name, kubeadm)
    gate = life.get(min(minor, catalogue.minors()[-1]))
    if gate and gate.locked and value != gate.default:
        since = min(m for m in life if life[m].locked)
        when = f"{dotted(since)} or earlier" if since == catalogue.minors()[0] else dotted(since)
        result = "kubeadm ignores it" if kubeadm else "the component exits at start"
        message = f"{name} is locked to {word(gate.default)} since {when}: set to {word(value)}, {result}."
        yield place.error("gate-locked", name, message, f"delete {name}")


def names(config: Config) -> Iterator[Finding]:
    """gate-unknown, gate-removed, gate-not-yet, gate-misplaced and gate-locked."""
    minor = config.version.minor if config.version else None
    for component in (*config.components, KUBEADM):
        kubeadm = component == KUBEADM
        for name, value in config.gates(component).items():
            if name in STAGE_SWITCHES and not kubeadm:
                continue
            place = config.place(GATES, component, name)
            listed = (
                minor in catalogue.minors() and minor and name in catalogue.gates(minor, kubeadm)
            )
            if not listed and (finding := _absent(config, name, place, kubeadm)):
                yield finding
            elif minor:
                yield from _locked(name, value, minor, place, kubeadm)


def _lines_to_add(config: Config, component: str, name: str, value: bool) -> str:
    if component not in CONTROL_PLANE:
        heading = f"---\napiVersion: {COMPONENT_APIS[component]}\nkind: {KINDS[component]}"
        heading = f"# in {KINDS[component]}" if component in config.apis else heading
        return f"{heading}\nfeatureGates:\n  {name}: {word(value)}"
    section = next(path[1] for path, owner in ARGS_FIELDS.items() if owner == component)
    flag = ",".join(
        f"{gate}={word(on)}" for gate, on in (config.gates(component) | {name: value}).items()
    )
    listed = config.apis.get(CLUSTER, V1BETA4) == V1BETA4
    entry = f"- name: feature-gates\n      value: {flag}" if listed else f"feature-gates: {flag}"
    return f"{section}:\n  extraArgs:\n    {entry}"


def _gap(config: Config, name: str, values: dict[str, bool], missing: list[str]) -> Finding:
    first, value = next(iter(values.items()))
    message = f"{name} is {word(value)} in {listing(values)}, but not set in {listing(missing)}."
    if (minor := catalogued(config)) and name not in STAGE_SWITCHES:
        if all(catalogue.effective(minor, c, config.gates(c))[name] == value for c in missing):
            message += (
                f" Their default in {dotted(minor)} already agrees; another version's may not."
            )
        else:
            message += f" Their default in {dotted(minor)} is {word(not value)}, so they disagree."
    fix = (
        f"move it to lockstep_feature_gates as `{name}: {word(value)}`, "
        "or state the split in lockstep_feature_gate_overrides"
    )
    if config.from_file:
        lines = ["# in ClusterConfiguration"] if missing[0] in CONTROL_PLANE else []
        lines += [_lines_to_add(config, component, name, value) for component in missing]
        fix = "add these lines\n" + textwrap.indent("\n".join(lines), "  ")
    return config.place(GATES, first, name).warning("gate-gap", name, message, fix)


def agreement(config: Config) -> Iterator[Finding]:
    """gate-conflict and gate-gap."""
    minor = catalogued(config)
    for name, values in by_name(config).items():
        exists = name in catalogue.gates(minor) if minor else config.version or catalogue.life(name)
        if name in config.split or not name.isalnum() or not (exists or name in STAGE_SWITCHES):
            continue
        on, off = ([c for c in values if values[c] is wanted] for wanted in (True, False))
        missing = [
            component
            for component in config.components
            if component not in values and not config.hidden(GATES, component, name)
        ]
        if on and off:
            message = f"{name} is on in {listing(on)}, but off in {listing(off)}."
            place = config.place(GATES, min(off, on, key=len)[0], name)
            yield place.error("gate-conflict", name, message, "give it one value everywhere")
        elif seen := [component for component in missing if component not in config.unseen]:
            yield _gap(config, name, values, seen)
        elif missing:
            message = f"The settings of {listing(missing)} are not given, so they may lack {name}."
            yield config.place(GATES, next(iter(values)), name).note("not-checked", name, message)


def _cause(config: Config, component: str, *candidates: str) -> Place:
    """The place of the first of these gates that the user set, or of the switch behind it."""
    given = config.gates(component)
    name = next((n for n in (*candidates, *STAGE_SWITCHES) if n in given), None)
    return config.place(GATES, component, name)


def _hidden(config: Config, component: str, *names: str) -> bool:
    return any(config.hidden(GATES, component, name) for name in (*names, *STAGE_SWITCHES))


def dependencies(config: Config) -> Iterator[Finding]:
    """gate-needs-gate. Defaults count: switching off a gate that another needs fails too."""
    if not (minor := catalogued(config)):
        return
    # Before 1.35 the API server alone checks this; then it moved into every component.
    for component in config.components if minor >= (1, 35) else (API_SERVER,):
        if not config.gates(component):
            continue
        on = catalogue.effective(minor, component, config.gates(component))
        for name, gate in catalogue.gates(minor).items():
            for needed in gate.requires:
                if (
                    on[name]
                    and not on.get(needed, True)
                    and not _hidden(config, component, name, needed)
                ):
                    default = "" if name in config.gates(component) else " (on without being named)"
                    message = f"{name}{default} needs {needed}, which is off: the component exits at start."
                    fix = f"set {needed} to true" + ("" if gate.locked else f", or {name} to false")
                    yield _cause(config, component, name, needed).error(
                        "gate-needs-gate", name, message, fix
                    )


def runtime_config(config: Config) -> dict[str, bool]:
    """The API server's --runtime-config. An entry with no value is on."""
    entries = ",".join(config.args(API_SERVER).get("runtime-config", [])).split(",")
    pairs = (entry.partition("=") for entry in entries if entry.strip())
    return {api.strip(): GO_BOOLEANS.get(value.strip(), True) for api, _, value in pairs}


def missing_apis(config: Config) -> list[ApiNeed]:
    """The APIs that the gates need and that --runtime-config does not turn on."""
    if not (minor := catalogued(config)) or API_SERVER in config.unseen:
        return []
    given = runtime_config(config)
    needs: dict[ApiNeed, None] = {}
    for component in filter(config.gates, config.components):
        on = catalogue.effective(minor, component, config.gates(component))
        for need in catalogue.api_needs(minor, on):
            # With the gate off in the API server, only the component that the need names suffers.
            if component not in (API_SERVER, need.component):
                continue
            stage = "api/alpha" if "alpha" in need.api else "api/beta"
            whole = given.get(need.api, given.get(stage, given.get("api/all", False)))
            some = any(on for api, on in given.items() if api.startswith(f"{need.api}/"))
            if not whole and not some:
                needs[need] = None
    return list(needs)


def apis(config: Config) -> Iterator[Finding]:
    """gate-needs-api."""
    if config.hidden(ARGS, API_SERVER, "runtime-config"):
        return
    for need in missing_apis(config):
        effect = _API_EFFECTS[need.effect].format(need.component)
        message = f"{need.gate} needs the API {need.api}, which is off: {effect}."
        fix = f"give kube-apiserver the argument runtime-config: {need.api}=true"
        place = (
            config.place(ARGS, API_SERVER, "runtime-config")
            if need.api in runtime_config(config)
            else _cause(config, API_SERVER, need.gate)
        )
        yield place.error("gate-needs-api", need.gate, message, fix)
    if not config.version or not config.gates(API_SERVER) or any(runtime_config(config).values()):
        return
    minor = config.version.minor
    near = min(max(minor, catalogue.minors()[0]), catalogue.minors()[-1])
    for name, value in catalogue.effective(near, API_SERVER, config.gates(API_SERVER)).items():
        if (
            value
            and not catalogue.gates(near)[name].default
            and catalogue.api_need_unmeasured(minor, name)
        ):
            message = (
                f"{name} needs an extra API in other versions; {dotted(minor)} was not measured."
            )
            fix = "look it up in the feature's documentation, and add it to kube-apiserver's runtime-config"
            yield _cause(config, API_SERVER, name).warning("not-checked", name, message, fix)


def runtime(config: Config) -> Iterator[Finding]:
    """gate-needs-runtime."""
    sockets = [config.text(section, "nodeRegistration", "criSocket") for section in (INIT, JOIN)]
    sockets += [config.text(KUBELET, "containerRuntimeEndpoint")]
    sockets += [config.arg(KUBELET, "container-runtime-endpoint") or ""]
    if not any("cri-dockerd" in socket for socket in sockets):
        return
    if config.gates(KUBELET).get("ImageVolume"):
        message = (
            "ImageVolume does not work with cri-dockerd: a pod with such a volume does not get it."
        )
        yield config.place(GATES, KUBELET, "ImageVolume").warning(
            "gate-needs-runtime", "ImageVolume", message, "use containerd 2.1 or later, or CRI-O"
        )
    if config.gates(KUBELET).get(RESIZE):
        message = (
            f"{RESIZE} does not work with cri-dockerd: a resize is accepted and never happens."
        )
        fix = "use containerd 1.6.9 or later, or CRI-O"
        yield config.place(GATES, KUBELET, RESIZE).error("gate-needs-runtime", RESIZE, message, fix)


RULES = (names, runtime, agreement, dependencies, apis)
