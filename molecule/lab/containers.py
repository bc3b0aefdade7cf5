"""Nodes as runc containers, with systemd as process 1.

They share this machine's kernel. Their net.* settings are their own; all other sysctls are
read-only to them, they cannot load modules, and they see no swap to turn off.
"""

import json
import subprocess
import uuid
from pathlib import Path

from . import debian, kinds, network, repository
from .home import RUNNING, run, write

NODES = RUNNING / "nodes"
_RUNC = ("runc", "--root", str(RUNNING / "runc"))

# Plain files over these. The kubelet writes its six sysctls unless they already read so.
_PROC_FILES = {
    "sys/vm/overcommit_memory": "1",
    "sys/vm/panic_on_oom": "0",
    "sys/kernel/panic": "10",
    "sys/kernel/panic_on_oops": "1",
    "sys/kernel/keys/root_maxkeys": "1000000",
    "sys/kernel/keys/root_maxbytes": "25000000",
    "swaps": "Filename Type Size Used Priority",
}
_MASKED = (
    "systemd-networkd.service", "systemd-networkd.socket", "systemd-udevd.service",
    "systemd-udevd-control.socket", "systemd-udevd-kernel.socket", "systemd-udev-trigger.service",
    "systemd-modules-load.service", "systemd-binfmt.service", "getty.target", "nftables.service",
)  # fmt: skip
_BOOT = """set -e
for file in $(find /lab-proc -type f -printf '%P\\n'); do mount --bind /lab-proc/$file /proc/$file; done
ln -sf /dev/null /dev/kmsg
mount --make-rshared /
exec /lib/systemd/systemd
"""
_CRI = '  [plugins."io.containerd.grpc.v1.cri"]\n'
_NESTED = """    # The lab's host may withhold CAP_SYS_RESOURCE.
    restrict_oom_score_adj = true
    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
      runtime_type = "io.containerd.runc.v2"
      privileged_without_host_devices = true
"""


def _furnish(root: Path, name: str, address: str) -> None:
    stock = debian.unpacked("etc/containerd/config.toml").read_text()
    assert _CRI in stock
    write(root / "etc/containerd/config.toml", stock.replace(_CRI, _CRI + _NESTED))
    write(root / "etc/apt/trusted.gpg.d/lab.asc", repository.public_key())
    write(root / "etc/hostname", f"{name}\n")
    write(root / "etc/hosts", f"127.0.0.1 localhost\n{address} {name}\n")
    for unit in _MASKED:
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
    kinds.furnish(root, name)


def _mounts(folder: Path) -> list[object]:
    kernel = {
        "/proc": ("proc",),
        "/dev": ("tmpfs", "mode=755"),
        "/dev/pts": ("devpts", "newinstance", "ptmxmode=0666"),
        "/dev/shm": ("tmpfs",),
        "/sys": ("sysfs", "ro"),
        "/sys/fs/cgroup": ("cgroup", "rw"),
        "/run": ("tmpfs", "mode=755"),
    }
    if kinds.of(folder.name):
        kernel["/tmp"] = ("tmpfs", "mode=1777", "noexec")
    for path, text in {**_PROC_FILES, "sys/kernel/random/boot_id": uuid.uuid4()}.items():
        write(folder / "proc" / path, f"{text}\n")
    # The first two are real folders because overlayfs cannot stack on overlayfs.
    binds = {
        "/var/lib/containerd": "containerd",
        "/var/lib/kubelet": "kubelet",
        "/lab-proc": "proc",
    }
    for source in binds.values():
        (folder / source).mkdir(exist_ok=True)
    return [
        *(
            {"destination": to, "type": kind, "source": kind, "options": options}
            for to, (kind, *options) in kernel.items()
        ),
        *(
            {"destination": to, "source": str(folder / source), "options": ["rbind", "rw"]}
            for to, source in binds.items()
        ),
    ]


def _specification(folder: Path, name: str, namespace: str) -> dict[str, object]:
    held = run("setpriv", "--dump").split("bounding set:")[1].split()[0].split(",")
    capabilities = [
        f"CAP_{c.upper()}" for c in held if c not in ("sys_module", "sys_time", "sys_rawio")
    ]
    shared = [str(path) for path in Path("/proc/sys").iterdir() if path.name != "net"]
    return {
        "ociVersion": "1.0.2",
        "hostname": name,
        "root": {"path": "root"},
        "mounts": _mounts(folder),
        "process": {
            "args": ["/bin/sh", "-c", _BOOT],
            "cwd": "/",
            "env": [
                "PATH=/usr/sbin:/usr/bin",
                "container=lab",
                "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1",
            ],
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "linux": {
            # A relative path keeps the node under the caller's own limits.
            "cgroupsPath": f"{network.NAME}-{name}",
            "readonlyPaths": [*shared, "/proc/sysrq-trigger"],
            "resources": {"devices": [{"allow": True, "type": "c", "access": "rwm"}]},
            "namespaces": [
                *({"type": kind} for kind in ("pid", "ipc", "uts", "mount", "cgroup")),
                {"type": "network", "path": namespace},
            ],
        },
    }


def start(name: str, address: str) -> None:
    folder = NODES / name
    for part in ("upper", "work", "root"):
        (folder / part).mkdir(parents=True)
    layers = f"lowerdir={kinds.root(name)},upperdir={folder}/upper,workdir={folder}/work"
    run("mount", "-t", "overlay", "overlay", "-o", layers, folder / "root")
    _furnish(folder / "root", name, address)
    write(folder / "address", address)
    _boot(name, address)


def halted() -> set[str]:
    """A node that reboots only ends its own processes."""
    listed = json.loads(run(*_RUNC, "list", "--format=json", check=False) or "[]")
    return {node["id"] for node in listed or () if node["status"] == "stopped"}


def boot_again(name: str) -> None:
    """With its disk, a new boot id and a new network stack."""
    end(name)
    network.detach(name)
    network.forget(name)
    _boot(name, (NODES / name / "address").read_text())


def _boot(name: str, address: str) -> None:
    folder = NODES / name
    write(
        folder / "config.json",
        json.dumps(_specification(folder, name, network.attach(name, address))),
    )
    with (folder / "console.log").open("w") as log:
        command = [*_RUNC, "run", "--detach", "--bundle", str(folder), name]
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)


def end(name: str) -> None:
    run(*_RUNC, "delete", "--force", name, check=False)


def stop(name: str) -> None:
    end(name)
    run("umount", NODES / name / "root", check=False)


def stop_all() -> None:
    for node in NODES.glob("*"):
        stop(node.name)
