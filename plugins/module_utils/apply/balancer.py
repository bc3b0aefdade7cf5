"""The virtual address: haproxy and keepalived, in units of Lockstep's own beside any of the user's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..files import File, Tree
from ..findings import Refusal
from ..machine import Machine
from ..messages import Convergence, Message
from ..outcome import Outcome
from ..packages import family

CONFIGS = {"haproxy": "/etc/lockstep/haproxy.cfg", "keepalived": "/etc/lockstep/keepalived.conf"}
UNITS = {name: f"/etc/systemd/system/lockstep-{name}.service" for name in CONFIGS}
_JUDGES = {"haproxy": ("-c", "-f"), "keepalived": ("--config-test", "-f")}


def _runs(machine: Machine, program: str) -> bool:
    return machine.is_active(f"lockstep-{program}")


def stopped(machine: Machine) -> list[str]:
    """Now, or after the next boot."""
    return [
        name
        for name in UNITS
        if not (_runs(machine, name) and machine.is_enabled(f"lockstep-{name}"))
    ]


@dataclass(frozen=True)
class Balancer(Message):
    files: Mapping[str, str] = field(default_factory=dict)
    running: bool = False


def observe(machine: Machine) -> Balancer:
    texts = {path: machine.tree.read(path) for path in (*CONFIGS.values(), *UNITS.values())}
    files = {path: text for path, text in texts.items() if text is not None}
    return Balancer(files, bool(files) and not stopped(machine))


@dataclass(frozen=True)
class VirtualAddress(Convergence):
    """With no `files`, both programs are stopped and their files removed."""

    files: Mapping[str, str] = field(default_factory=dict)
    install: bool = False
    proxy: Mapping[str, str] = field(default_factory=dict)
    timeout: int = 0

    def converge(self, machine: Machine, outcome: Outcome) -> None:
        _configure(machine, self, outcome)


def _install(machine: Machine, wanted: VirtualAddress, outcome: Outcome) -> None:
    if not (missing := [name for name in CONFIGS if not machine.which(name)]):
        return
    if not (wanted.install and family.find(machine)):
        raise Refusal(
            f"The virtual address needs {' and '.join(missing)}.", "install it on the host"
        )
    if outcome.will(f"install {', '.join(missing)}"):
        family.own(machine).manager(machine, wanted.proxy, wanted.timeout).install(missing)


def _judge(machine: Machine, program: str, text: str) -> None:
    with machine.tree.temporary_file("/run", text) as path:
        if (done := machine.attempt(program, *_JUDGES[program], machine.tree.real(path))).code:
            raise Refusal(f"{program} refuses its configuration: {done.text}")


def _remove(machine: Machine, tree: Tree, outcome: Outcome) -> None:
    for name, unit in reversed(UNITS.items()):
        if machine.tree.exists(unit) and outcome.will(f"stop lockstep-{name}"):
            machine.run("systemctl", "disable", "--now", f"lockstep-{name}")
    outcome.write(tree)
    if tree.changed and not outcome.check:
        machine.run("systemctl", "daemon-reload")


def _configure(machine: Machine, wanted: VirtualAddress, outcome: Outcome) -> None:
    tree = machine.tree
    files = wanted.files
    for path in (*CONFIGS.values(), *UNITS.values()):
        tree.stage(path, File(files[path]) if path in files else None)
    if not files:
        _remove(machine, tree, outcome)
        return
    _install(machine, wanted, outcome)
    changed = [name for name, path in CONFIGS.items() if tree.resolve(path) in tree.changed]
    for name in filter(machine.which, changed):
        _judge(machine, name, files[CONFIGS[name]])
    outcome.write(tree)
    if tree.changed and not outcome.check:
        machine.run("systemctl", "daemon-reload")
    for name in UNITS:
        unit = f"lockstep-{name}"
        fix = f"see `journalctl -u lockstep-{name}`"
        # A reload keeps the connections and the address.
        if name in changed and _runs(machine, name) and outcome.will(f"reload {unit}"):
            machine.run("systemctl", "reload", unit, fix=fix)
        if not (_runs(machine, name) and machine.is_enabled(unit)) and outcome.will(
            f"start {unit}, now and at boot"
        ):
            machine.run("systemctl", "enable", "--now", unit, fix=fix)
