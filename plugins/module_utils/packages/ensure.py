"""kubeadm, kubelet, kubectl and containerd: installed at one version, or checked."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..files import digest
from ..findings import ERROR, Finding, Refusal, refuse_errors
from ..machine import Machine
from ..messages import Convergence, encode
from ..observe.membership import KUBELET_CONF
from ..outcome import Outcome
from . import family
from .repository import Repository

KUBERNETES = ("kubeadm", "kubelet", "kubectl")
_VERSION_COMMANDS = {
    "kubeadm": ("version", "-o", "short"),
    "kubelet": ("--version",),
    "kubectl": ("version", "--client", "-o", "json"),
    "containerd": ("--version",),
}


def version_of(machine: Machine, program: str) -> str | None:
    """None if the program is not there."""
    out = machine.attempt(program, *_VERSION_COMMANDS[program], timeout=120).out
    match = re.search(
        r"\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?", out[max(out.find("gitVersion"), 0) :]
    )
    return match.group() if match else None


def versions(machine: Machine) -> dict[str, str | None]:
    found = machine.side_by_side(lambda program: version_of(machine, program), _VERSION_COMMANDS)
    return dict(zip(_VERSION_COMMANDS, found))


def lacks(found: Mapping[str, str | None], version: str, containerd: bool) -> Iterator[Finding]:
    """What stands in the way of using the binaries that are there."""
    for program in (*KUBERNETES, "containerd") if containerd else KUBERNETES:
        pinned = program in ("kubeadm", "kubelet")
        if not found[program] or (pinned and found[program] != version):
            there = (
                f"is version {found[program]}, not {version}"
                if found[program]
                else "is not on the PATH"
            )
            package = f"{program} {version}" if pinned else program
            fix = f"install {package}, and remove other copies from the PATH"
            yield Finding("host-unsupported", ERROR, program, f"{program} {there}.", fix)


def helpers(version: str) -> list[str]:
    """Programs that this kubeadm insists on and its package does not pull in."""
    minor = tuple(map(int, version.split(".")[:2]))
    return ["conntrack", "ip"] if minor < (1, 32) else []


@dataclass(frozen=True)
class Packages(Convergence):
    # install, or present
    state: str
    version: str
    containerd: bool
    repository: Repository
    proxy: Mapping[str, str]
    timeout: int

    @property
    def key(self) -> str | None:
        return digest(encode(self))

    def converge(self, machine: Machine, outcome: Outcome) -> None:
        _ensure(machine, self, outcome)


def _install(machine: Machine, wanted: Packages, outcome: Outcome) -> None:
    version = wanted.version
    repository = wanted.repository
    client = family.own(machine).manager(machine, wanted.proxy, wanted.timeout)
    there = client.installed(*KUBERNETES)
    wrong = [name for name in KUBERNETES if name not in there or there[name].upstream != version]
    if machine.tree.exists(KUBELET_CONF) and (
        fixed := [name for name in wrong if name in there or machine.which(name)]
    ):
        have = there[fixed[0]].version if fixed[0] in there else "not from a package"
        cause = f"This node has joined a cluster, and its {fixed[0]} is {have}, not {version}."
        raise Refusal(
            cause,
            "run the upgrade playbook, state the version that it has, or set lockstep_packages: present",
        )
    runtime = ["containerd"] if wanted.containerd and not machine.which("containerd") else []
    if not machine.tree.exists(KUBELET_CONF):
        runtime += [
            client.package_of[program] for program in helpers(version) if not machine.which(program)
        ]
    if wrong:
        client.add_repository(repository, outcome)
    else:
        client.keep_key(repository, outcome)
    if (wrong or runtime) and outcome.will(
        "install " + ", ".join([*runtime, *(f"{n} {version}" for n in wrong)])
    ):
        client.install([*runtime, *(client.pin(name, version, repository.url) for name in wrong)])
    loose = [name for name in KUBERNETES if name in wrong or not there[name].held]
    if loose and outcome.will(f"hold {', '.join(loose)}"):
        client.hold(loose)


def _ensure(machine: Machine, wanted: Packages, outcome: Outcome) -> None:
    """If nothing is installed, versions that are in the outcome already are not asked for again."""
    if wanted.state == "install":
        _install(machine, wanted, outcome)
    if not (outcome.check and outcome.changes):
        known = not outcome.changes and outcome.data.get("versions")
        outcome.data["versions"] = found = known or versions(machine)
        refuse_errors(
            lacks(found, wanted.version, wanted.containerd),
            "The node is not ready for kubeadm.",
        )
    if not machine.is_enabled("kubelet") and outcome.will("start the kubelet at boot"):
        machine.run(
            "systemctl",
            "enable",
            "kubelet",
            fix="install the kubelet's systemd unit, with kubeadm's drop-in",
        )
