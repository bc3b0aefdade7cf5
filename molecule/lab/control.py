"""Bringing the lab up and down."""

import sys
from collections.abc import Sequence
from pathlib import Path

from . import containers, debian, images, kinds, network, repository, rpms, vm
from .home import RUNNING, WEB, remove, run, start_daemon, stop_daemons, wait_for


def _publish(path: str, folder: Path) -> None:
    (WEB / path).parent.mkdir(parents=True, exist_ok=True)
    (WEB / path).unlink(missing_ok=True)
    (WEB / path).symlink_to(folder)


def add(names: Sequence[str]) -> None:
    """Start fresh nodes. The one called vm is the virtual machine."""
    for name in names:
        address = (
            vm.ADDRESS
            if name == vm.NAME
            else f"192.0.2.{11 + len(list(containers.NODES.glob('*')))}"
        )
        network.announce(name, address, debian.unpacked("usr/bin/busybox"))
        if name == vm.NAME:
            vm.start()
        else:
            containers.start(name, address)
    _await_boot(names)


def _await_boot(names: Sequence[str]) -> None:
    for name in names:
        probe = network.ssh(name, "systemctl is-system-running --wait")
        wait_for(lambda: run(*probe, check=False), f"{name} to boot; see {RUNNING}", 600)  # noqa: B023


def destroy(name: str) -> None:
    """As if the machine had burnt: it says no goodbye, and its address stays silent."""
    network.detach(name)
    containers.stop(name)


def switch_off(name: str) -> None:
    """It says no goodbye, and keeps its disk."""
    network.detach(name)
    containers.end(name)


def switch_on(name: str) -> None:
    containers.boot_again(name)
    _await_boot([name])


def replace(names: Sequence[str]) -> None:
    """Fresh hosts with the names and addresses of these, which are destroyed."""
    for name in names:
        address = (containers.NODES / name / "address").read_text()
        destroy(name)
        network.forget(name)
        remove(containers.NODES / name)
        containers.start(name, address)
    _await_boot(names)


def build(versions: Sequence[str]) -> None:
    """Ahead of time, what would else be built at its first use."""
    repository.distribution()
    vm.disk()
    for version in versions:
        repository.kubernetes(version)
        images.registry(version)


def serve(version: str) -> None:
    """Add a version's packages and images."""
    _publish(f"core:/stable:/v{version.rpartition('.')[0]}/deb", repository.kubernetes(version))
    if (WEB / "rhel").exists():
        _publish(f"core:/stable:/v{version.rpartition('.')[0]}/rpm", rpms.kubernetes(version))
    run("cp", "-rsn", f"{images.registry(version)}/.", WEB / "v2")


def up(version: str, names: Sequence[str]) -> None:
    down()
    _publish("debian", repository.distribution())
    if kinds.DNF in map(kinds.of, names):
        _publish("rhel", rpms.distribution())
    serve(version)
    network.create()
    start_daemon(
        "web",
        *network.INSIDE,
        sys.executable,
        "-I",
        Path(__file__).with_name("web.py"),
        network.GATEWAY,
        WEB,
    )
    add(names)


def down() -> None:
    containers.stop_all()
    stop_daemons()
    network.destroy()
    remove(RUNNING)
