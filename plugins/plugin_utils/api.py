"""Lockstep as Python functions. The package `lockstep_kubeadm` is their public name.

None of them loads Ansible, and each imports only what it needs, so that a command starts quickly.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from ..module_utils.findings import Finding, Refusal, accept
from .codes import all_codes
from .kubernetes import catalogue
from .kubernetes.version import Minor, Version, dotted, parse_version
from .model.located import nearest

if TYPE_CHECKING:
    from .files.reader import File
    from .inventory.single import Role

Settings = Mapping[str, object]


@dataclass(frozen=True)
class Gate:
    """A feature gate in one version of Kubernetes."""

    name: str
    kubernetes: str
    # True for one of kubeadm's own gates, which no component takes.
    kubeadm: bool
    stage: str
    default: bool
    locked: bool
    # The gates and the APIs that must be on with it.
    requires: tuple[str, ...]
    runtime_config: tuple[str, ...]


@dataclass(frozen=True)
class Sysctl:
    """A sysctl now and after the next boot."""

    key: str
    live: str | None
    # None where nothing sets it, or it will not exist: `next_boot_state` says which.
    next_boot: str | None
    next_boot_state: str
    decided_by: str | None
    line: int | None
    certain: bool

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Sysctl":
        return cls(**_own_fields(cls, data))


@dataclass(frozen=True)
class Instance:
    """One running component. A gate is None where its value could not be read."""

    node: str | None
    component: str
    version: str | None
    source: str | None
    verified: bool
    gates: Mapping[str, bool | None]


@dataclass(frozen=True)
class Audit:
    """What a running cluster has."""

    server: str
    time: str
    findings: list[Finding]
    instances: list[Instance]
    # Each as in the JSON of `lockstep webhooks`.
    webhooks: list[Mapping[str, object]]

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


def _version(text: str) -> Version:
    if not (version := parse_version(text) if isinstance(text, str) else None):
        raise Refusal(f"{text!r} is not a version.", 'write it as text, as in "1.32" or "1.32.3"')
    return version


def allowances(allow: Iterable[str], option: str = "allow") -> list[str]:
    """`code` or `code:subject` entries, each of a finding that can be accepted."""
    given = [allow] if isinstance(allow, str) else allow
    entries = [entry for text in given for entry in text.split(",")]
    for code in (entry.partition(":")[0] for entry in entries):
        if code not in all_codes():
            guess = nearest(code, all_codes())
            fix = f"did you mean {guess}?" if guess else "`lockstep explain` lists them"
            raise Refusal(f"{option} {code} names no code.", fix)
        if not all_codes()[code].allowable:
            raise Refusal(f"{code} cannot be accepted.", "mend what it reports")
    return entries


def render(settings: Settings, join: bool = False, role: "Role | None" = None) -> str:
    """The file for `kubeadm init --config`, or with `join` for `kubeadm join --config`.

    `settings` are Lockstep's variables without their prefix. `role` is "worker" for a join and
    "control-plane" for init, unless it is given; "both" is a control-plane node that runs workloads.
    Raises a `Refusal` with every finding if any is an error.
    """
    from .render.settings import kubeadm_file

    return kubeadm_file(settings, join, role).text


def check(settings: Settings, join: bool = False, role: "Role | None" = None) -> list[Finding]:
    """The errors that `render` would raise, with the warnings and notes that it does not show."""
    from .inventory import single

    return single.read(settings, join, role).findings


def feature_gates(gates: Mapping[str, object] | Sequence[str] | str, kubernetes: str) -> str:
    """`A=true,B=false`, sorted. Raises a `Refusal` if that version would not start with them."""
    from .render.settings import gates_flag

    return gates_flag(gates, kubernetes).text


def lint(
    text: str | bytes,
    kubernetes: str | None = None,
    *,
    upgrade_to: str | None = None,
    allow: Iterable[str] = (),
    name: str = "<text>",
) -> list[Finding]:
    """What would fail in a kubeadm file, or in a file that a flag names, as `lockstep lint` finds it.

    `kubernetes` takes the place of the version that the file states, and `name` is the findings'
    `file`. Raises a `Refusal` for text past the limits of size, depth and aliases.
    """
    from .files import reader

    accepted = allowances(allow)
    given, target = (None if v is None else _version(v) for v in (kubernetes, upgrade_to))
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    found = lint_files([reader.read(data, name)], given, target)
    return [f if f.subject == "no-document" else accept([f], accepted)[0] for f in found]


def lint_files(
    files: "Sequence[File]", given: Version | None, target: Version | None
) -> Iterator[Finding]:
    from .files.lint import groups
    from .model.config import Config

    for group in groups(files, given):
        yield from (now := group.check(group.version))
        if target and (group.documents or group.is_a_components_file):
            from .rules import upgrade

            config = group.configs(group.version, [])[0] if group.documents else Config(given)
            for finding in upgrade.findings(config, now, target, group.check):
                yield finding if finding.file else replace(finding, file=group.files[0].name)


def gate(name: str, minor: Minor, kubeadm: bool) -> Gate:
    known = catalogue.gates(minor, kubeadm)[name]
    needs = catalogue.api_needs(minor, dict.fromkeys(catalogue.gates(minor), True))
    apis = tuple(need.api for need in needs if need.gate == name)
    return Gate(
        name, dotted(minor), kubeadm, known.stage, known.default, known.locked, known.requires, apis
    )


def gates(kubernetes: str | None = None) -> list[Gate]:
    """A version's gates, and then kubeadm's own. With no version, the newest in the catalogue."""
    known = catalogue.minors()
    minor = known[-1] if kubernetes is None else _version(kubernetes).minor
    if minor not in known:
        raise Refusal(
            f"The catalogue has {dotted(known[0])} to {dotted(known[-1])}, not {dotted(minor)}."
        )
    return [gate(name, minor, own) for own in (False, True) for name in catalogue.gates(minor, own)]


def next_boot(keys: Iterable[str] = (), root: str | os.PathLike[str] = "/") -> list[Sysctl]:
    """These sysctls of the system under `root`, or with no keys all that something sets there."""
    from ..module_utils.kernel.info import ask

    names = [keys] if isinstance(keys, str) else list(keys)
    if wrong := [name for name in names if "=" in name]:
        raise Refusal(f"{wrong[0]!r} is not a key.", "leave out the value, and compare the result")
    try:
        predictions = ask(names, os.fspath(root)).predictions
    except OSError as error:
        raise Refusal(f"{error.filename}: {error.strerror}.", "run as root") from error
    return [Sysctl.from_json(found.as_json()) for found in predictions]


def _own_fields(kind: type, data: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: data[field.name] for field in fields(kind)}


def audit(
    kubeconfig: str | os.PathLike[str] | None = None,
    *,
    context: str | None = None,
    timeout: float = 8,
    allow: Iterable[str] = (),
) -> Audit:
    """Ask each component of a cluster what it runs with, as `lockstep audit` does.

    With no `kubeconfig`, $KUBECONFIG or ~/.kube/config is read. Each component has `timeout` seconds
    to answer. Raises a `Refusal` if the cluster cannot be read at all.
    """
    from ..module_utils.observe.gather import observe
    from .audit.result import judge
    from .kube.client import connect

    accepted = allowances(allow)
    with connect(None if kubeconfig is None else os.fspath(kubeconfig), context) as client:
        result = judge(observe(client, timeout), allowed=accepted)
    data = result.as_json()
    instances = [Instance(**_own_fields(Instance, one)) for one in data["instances"]]
    return Audit(data["server"], data["time"], list(result.findings), instances, data["webhooks"])
