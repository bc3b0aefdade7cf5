"""What a node's components really run with: their arguments, what they report, and their age.

Only the API server may ask a kubelet, so that part of a kubelet is read from a control-plane node.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..commands import parse_flags
from ..files import Tree
from ..findings import Refusal
from ..kube import admin
from ..kube.client import Api, ApiError
from ..kube.streams import url_of
from ..kube.urls import ANONYMOUS, fetch
from ..machine import Machine
from ..processes import SLACK, Process
from . import components, containerd, installed, named
from .membership import STATIC_PODS
from .observed import (
    CONTAINERD,
    KUBE_PROXY,
    KUBELET,
    METRICS,
    NOT_RUNNING,
    SECURE_PORTS,
    Instance,
)

PROGRAMS = (*STATIC_PODS, KUBELET, KUBE_PROXY, CONTAINERD)


def _newer(paths: Iterable[str], process: Process, machine: Machine) -> list[str]:
    there = filter(machine.tree.exists, paths)
    return [
        path
        for path in there
        if process.is_older_than(machine.tree.status(path).st_mtime, machine.now())
    ]


def _touched(path: str, started: float, tree: Tree) -> bool:
    """Also by a copy that kept its old time, or by a deletion, which only its folder shows."""
    while not tree.exists(path):
        path = os.path.dirname(path)
    return tree.status(path).st_ctime > started + SLACK


def _note_files(instance: Instance, process: Process, machine: Machine) -> None:
    if instance.component == KUBELET:
        own = (installed.KUBELET_CONFIG, installed.KUBELET_FLAGS)
        instance.newer_files = _newer(own, process, machine) + named.newer_files(
            machine, KUBELET, process
        )
        sources = (*own, *installed.kubelet_sources(machine.tree).paths)
        instance.touched = any(_touched(path, process.started, machine.tree) for path in sources)
    elif instance.component in SECURE_PORTS:
        instance.newer_files = named.newer_files(machine, instance.component, process)
    elif instance.component == CONTAINERD:
        instance.newer_files = _newer(containerd.READ_AT_START, process, machine)
    elif instance.component == KUBE_PROXY:
        for path in (instance.flags or {}).get("config", ()):
            inside = machine.tree_of(process)
            with contextlib.suppress(OSError):
                instance.mounted = inside.read(path)
                if inside.status(path).st_mtime > process.started + SLACK:
                    instance.newer_files = [path]


def metrics_url(instance: Instance) -> str | None:
    """Where a component serves its metrics and its configuration on its own node."""
    flags = {name: values[-1] for name, values in (instance.flags or {}).items()}
    if instance.component == KUBE_PROXY:
        return url_of("http", *components.proxy_metrics(instance.mounted or ""))
    if instance.component not in SECURE_PORTS:
        return None
    address = flags.get("bind-address") or flags.get("advertise-address") or "127.0.0.1"
    return url_of("https", address, flags.get("secure-port", SECURE_PORTS[instance.component]))


def of_process(component: str, process: Process, machine: Machine) -> Instance:
    instance = Instance("", component, flags=parse_flags(process.argv[1:]))
    instance.age = machine.now() - process.started
    _note_files(instance, process, machine)
    return instance


def ask(instance: Instance, machine: Machine) -> Instance:
    """Add what the component reports. What goes wrong becomes its error."""
    if url := metrics_url(instance):
        try:
            # The scheduler and the controller manager sign their own serving certificates.
            access = (
                replace(admin.access(machine), ca=None) if url.startswith("https") else ANONYMOUS
            )
            components.take(instance, METRICS, lambda path: fetch(machine, url + path, access))
        except ApiError as error:
            instance.error = error.brief
            instance.status = error.status
        except (Refusal, OSError) as error:
            instance.error = str(error)
        instance.admission = None
    return instance


def local(
    machine: Machine, programs: Sequence[str] = PROGRAMS, ask_them: bool = True
) -> dict[str, Instance]:
    def read(component: str) -> Instance:
        if not (found := machine.processes(component)):
            return Instance("", component, error=NOT_RUNNING)
        instance = of_process(component, found[0], machine)
        return ask(instance, machine) if ask_them else instance

    return dict(zip(programs, machine.side_by_side(read, programs)))


def kubelets(machine: Machine, api: Api, nodes: Sequence[str]) -> dict[str, Instance]:
    found = {name: Instance(name, KUBELET) for name in nodes}
    machine.side_by_side(lambda kubelet: components.ask_kubelet(api, kubelet, 8), found.values())
    return found


def until_read(
    machine: Machine,
    read: Callable[[Sequence[str]], dict[str, Instance]],
    names: Sequence[str],
    patience: float,
    give_up: Callable[[], object] = bool,
) -> dict[str, Instance]:
    """Ask again and again for those that have an error."""
    found: dict[str, Instance] = {}

    def waiting() -> bool:
        found.update(read([name for name in names if name not in found or found[name].error]))
        return any(instance.error for instance in found.values()) and not give_up()

    machine.wait_for(waiting, patience)
    return found
