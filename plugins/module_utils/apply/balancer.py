"""The virtual address: haproxy and keepalived, in units of Lockstep's own beside any of the user's."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..commands import active, attempt, enabled, run, which
from ..files import File, Tree
from ..findings import Refusal
from ..messages import Convergence, Message
from ..outcome import Outcome
from ..packages import family

CONFIGS = {"haproxy": "/etc/lockstep/haproxy.cfg", "keepalived": "/etc/lockstep/keepalived.conf"}
UNITS = {name: f"/etc/systemd/system/lockstep-{name}.service" for name in CONFIGS}
_JUDGES = {"haproxy": ("-c", "-f"), "keepalived": ("--config-test", "-f")}


def _runs(program: str) -> bool:
    return active(f"lockstep-{program}")


def stopped() -> list[str]:
    """Now, or after the next boot."""
    return [name for name in UNITS if not (_runs(name) and enabled(f"lockstep-{name}"))]


@dataclass(frozen=True)
class Balancer(Message):
    files: Mapping[str, str] = field(default_factory=dict)
    running: bool = False


def observe(tree: Tree) -> Balancer:
    texts = {path: tree.read(path) for path in (*CONFIGS.values(), *UNITS.values())}
    files = {path: text for path, text in texts.items() if text is not None}
    return Balancer(files, bool(files) and not stopped())


@dataclass(frozen=True)
class VirtualAddress(Convergence):
    """With no `files`, both programs are stopped and their files removed."""

    files: Mapping[str, str] = field(default_factory=dict)
    install: bool = False
    proxy: Mapping[str, str] = field(default_factory=dict)
    timeout: int = 0

    def converge(self, outcome: Outcome) -> None:
        _configure(self, outcome)


def _install(wanted: VirtualAddress, outcome: Outcome) -> None:
    if not (missing := [name for name in CONFIGS if not which(name)]):
        return
    if not (wanted.install and family.find(Tree())):
        raise Refusal(
            f"The virtual address needs {' and '.join(missing)}.", "install it on the host"
        )
    if outcome.will(f"install {', '.join(missing)}"):
        family.own().manager(wanted.proxy, wanted.timeout).install(missing)


def _judge(program: str, text: str) -> None:
    with tempfile.NamedTemporaryFile("w", dir="/run") as file:
        file.write(text)
        file.flush()
        if (done := attempt(program, *_JUDGES[program], file.name)).code:
            raise Refusal(f"{program} refuses its configuration: {done.text}")


def _remove(tree: Tree, outcome: Outcome) -> None:
    for name, unit in reversed(UNITS.items()):
        if Tree().exists(unit) and outcome.will(f"stop lockstep-{name}"):
            run("systemctl", "disable", "--now", f"lockstep-{name}")
    outcome.write(tree)
    if tree.changed and not outcome.check:
        run("systemctl", "daemon-reload")


def _configure(wanted: VirtualAddress, outcome: Outcome) -> None:
    tree, files = Tree(), wanted.files
    for path in (*CONFIGS.values(), *UNITS.values()):
        tree.stage(path, File(files[path]) if path in files else None)
    if not files:
        _remove(tree, outcome)
        return
    _install(wanted, outcome)
    changed = [name for name, path in CONFIGS.items() if tree.resolve(path) in tree.changed]
    for name in filter(which, changed):
        _judge(name, files[CONFIGS[name]])
    outcome.write(tree)
    if tree.changed and not outcome.check:
        run("systemctl", "daemon-reload")
    for name in UNITS:
        unit, fix = f"lockstep-{name}", f"see `journalctl -u lockstep-{name}`"
        # A reload keeps the connections and the address.
        if name in changed and _runs(name) and outcome.will(f"reload {unit}"):
            run("systemctl", "reload", unit, fix=fix)
        if not (_runs(name) and enabled(unit)) and outcome.will(f"start {unit}, now and at boot"):
            run("systemctl", "enable", "--now", unit, fix=fix)
