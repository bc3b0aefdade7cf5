"""What a node's components really run with: their arguments, what they report, and their age.

Only the API server may ask a kubelet, so that part of a kubelet is read from a control-plane node.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..commands import parse_flags, wait_for
from ..files import Tree
from ..findings import Refusal
from ..kube import admin
from ..kube.client import ANONYMOUS, ApiError, Client, fetch
from ..kube.streams import url_of
from . import components, containerd, installed, named, processes
from .membership import STATIC_PODS
from .observed import (
    CONTAINERD,
    KUBE_PROXY,
    KUBELET,
    METRICS,
    NOT_RUNNING,
    SECURE_PORTS,
    Instance,
    Observed,
)

PROGRAMS = (*STATIC_PODS, KUBELET, KUBE_PROXY, CONTAINERD)


def _newer(paths: Iterable[str], process: processes.Process, tree: Tree) -> list[str]:
    there = filter(tree.exists, paths)
    return [path for path in there if process.is_older_than(os.stat(tree.real(path)).st_mtime)]


def _touched(path: str, started: float, tree: Tree) -> bool:
    """Also by a copy that kept its old time, or by a deletion, which only its folder shows."""
    while not tree.exists(path):
        path = os.path.dirname(path)
    return os.stat(tree.real(path)).st_ctime > started + processes.SLACK


def _note_files(instance: Instance, process: processes.Process, tree: Tree) -> None:
    if instance.component == KUBELET:
        own = (installed.KUBELET_CONFIG, installed.KUBELET_FLAGS)
        instance.newer_files = _newer(own, process, tree) + named.newer_files(KUBELET, process)
        sources = (*own, *installed.kubelet_sources(tree).paths)
        instance.touched = any(_touched(path, process.started, tree) for path in sources)
    elif instance.component in SECURE_PORTS:
        instance.newer_files = named.newer_files(instance.component, process)
    elif instance.component == CONTAINERD:
        instance.newer_files = _newer(containerd.READ_AT_START, process, tree)
    elif instance.component == KUBE_PROXY:
        for path in (instance.flags or {}).get("config", ()):
            inside = f"/proc/{process.pid}/root{path}"
            with contextlib.suppress(OSError), open(inside, errors="replace") as file:
                instance.mounted = file.read()
                if os.fstat(file.fileno()).st_mtime > process.started + processes.SLACK:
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


def of_process(component: str, process: processes.Process, tree: Tree) -> Instance:
    instance = Instance("", component, flags=parse_flags(process.argv[1:]))
    instance.age = time.time() - process.started
    _note_files(instance, process, tree)
    return instance


def ask(instance: Instance, tree: Tree) -> Instance:
    """Add what the component reports. What goes wrong becomes its error."""
    if url := metrics_url(instance):
        try:
            # The scheduler and the controller manager sign their own serving certificates.
            access = replace(admin.access(tree), ca=None) if url.startswith("https") else ANONYMOUS
            components.take(instance, METRICS, lambda path: fetch(url + path, access))
        except ApiError as error:
            instance.error, instance.status = error.brief, error.status
        except (Refusal, OSError) as error:
            instance.error = str(error)
        instance.admission = None
    return instance


def local(
    tree: Tree, programs: Sequence[str] = PROGRAMS, ask_them: bool = True
) -> dict[str, Instance]:
    def read(component: str) -> Instance:
        if not (found := processes.find(component)):
            return Instance("", component, error=NOT_RUNNING)
        instance = of_process(component, found[0], tree)
        return ask(instance, tree) if ask_them else instance

    with ThreadPoolExecutor() as pool:
        return dict(zip(programs, pool.map(read, programs)))


def kubelets(api: Client, nodes: Sequence[str]) -> dict[str, Instance]:
    found = {name: Instance(name, KUBELET) for name in nodes}
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(components.Asker(api, Observed(api.server), 8).ask, found.values()))
    return found


def until_read(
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

    wait_for(waiting, patience)
    return found
