"""A timer by which a control-plane host saves snapshots of etcd with no controller."""

from __future__ import annotations

import inspect
import io
import re
import sys
import zipfile
from dataclasses import dataclass

from .. import commands, disk, files, findings, messages, outcome, processes
from .. import machine as machine_module
from ..files import MARK
from ..findings import Refusal
from ..kube import client, etcd, streams, urls
from ..machine import Machine
from ..messages import Command
from ..observe import membership, samples

_NAME = "lockstep-snapshot"
_SERVICE, _TIMER = (f"/etc/systemd/system/{_NAME}.{kind}" for kind in ("service", "timer"))
_PROGRAM = "/usr/local/lib/lockstep/snapshot.pyz"
_MAIN = """import sys
from lockstep.findings import explained
from lockstep.kube.etcd import Etcd
from lockstep.machine import Machine

try:
    print(Etcd(Machine()).snapshot(int(sys.argv[1])))
except Exception as error:
    sys.exit(explained(error))
"""


def program() -> bytes:
    """The very code that a run saves a snapshot with."""
    texts = {"__main__.py": _MAIN}
    texts.update({f"lockstep/{folder}__init__.py": "" for folder in ("", "kube/", "observe/")})
    basics = (commands, disk, files, findings, machine_module, messages, outcome, processes)
    for module in (*basics, client, etcd, streams, urls, membership, samples):
        name = module.__name__.rpartition("module_utils.")[2].replace(".", "/")
        texts[f"lockstep/{name}.py"] = inspect.getsource(module)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as bundle:
        for name, text in texts.items():
            bundle.writestr(zipfile.ZipInfo(name), text)
    return packed.getvalue()


@dataclass(frozen=True)
class SnapshotTimer(Command[None]):
    """With no `seconds`, there is none."""

    seconds: int = 0
    keep: int = 0
    running: bool = False

    def _units(self) -> dict[str, str]:
        heading = f"# {MARK} from the inventory.\n[Unit]\nDescription=Save a snapshot of etcd\n\n"
        service = (
            f'[Service]\nType=oneshot\nExecStart="{sys.executable}" -I {_PROGRAM} {self.keep}\n'
        )
        # Soon after each boot, or a host that reboots often would never save one.
        timer = (
            f"[Timer]\nOnActiveSec={min(self.seconds, 300)}\nOnUnitActiveSec={self.seconds}\n"
            "AccuracySec=1\n\n[Install]\nWantedBy=timers.target\n"
        )
        return {_SERVICE: heading + service, _TIMER: heading + timer}

    def _remove(self, machine: Machine) -> None:
        tree = machine.tree
        if tree.exists(_TIMER):
            machine.run("systemctl", "disable", "--now", f"{_NAME}.timer")
        for path in (_TIMER, _SERVICE, _PROGRAM):
            tree.stage(path, None)
        tree.commit()
        machine.run("systemctl", "daemon-reload")

    def serve(self, machine: Machine) -> None:
        tree = machine.tree
        if not self.seconds:
            if tree.exists(_SERVICE):
                self._remove(machine)
            return
        tree.write(_PROGRAM, program(), 0o644)
        for path, text in self._units().items():
            tree.write(path, text, 0o644)
        machine.run("systemctl", "daemon-reload")
        if machine.attempt("systemctl", "start", _NAME, timeout=3600).code:
            self._remove(machine)
            raise Refusal("The timer's first snapshot has failed.", f"see `journalctl -u {_NAME}`")
        machine.run("systemctl", "enable", f"{_NAME}.timer")
        machine.run("systemctl", "restart", f"{_NAME}.timer")


def observe(machine: Machine) -> SnapshotTimer:
    tree = machine.tree
    seconds = re.search(r"OnUnitActiveSec=(\d+)", tree.read(_TIMER) or "")
    keep = re.search(r"\.pyz (\d+)", tree.read(_SERVICE) or "")
    if not (seconds and keep):
        return SnapshotTimer()
    started = machine.is_active(f"{_NAME}.timer")
    running = started and machine.is_enabled(f"{_NAME}.timer") and tree.exists(_PROGRAM)
    return SnapshotTimer(int(seconds[1]), int(keep[1]), running)
