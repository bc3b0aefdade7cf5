"""Signed apt repositories: one laid out as Kubernetes' own, and one for Debian's containerd."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from ansible_collections.lockstep.kubeadm.tools import binaries

from . import debian
from .home import BUILT, building, remove, run, write

KEYS = BUILT / "gnupg"
KUBELET_UNIT = """[Unit]
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
"""
KUBEADM_DROP_IN = """[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml \\
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
  --kubeconfig=/etc/kubernetes/kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"""


def gpg(*arguments: object) -> str:
    command = ("gpg", "--homedir", KEYS, "--batch")
    if not KEYS.exists():
        KEYS.mkdir(0o700, parents=True)
        run(
            *command,
            "--passphrase=",
            "--quick-generate-key",
            "Lockstep lab",
            "ed25519",
            "sign",
            "never",
        )
    try:
        return run(*command, *arguments)
    finally:
        run("gpgconf", "--homedir", KEYS, "--kill", "gpg-agent")


def public_key() -> str:
    return gpg("--armor", "--export")


def _package(
    folder: Path, name: str, version: str, files: Mapping[str, Path | str], depends: str = ""
) -> None:
    tree = folder / "tree"
    control = (
        f"Package: {name}\nVersion: {version}\nArchitecture: amd64\nMaintainer: Lockstep lab\n"
    )
    write(
        tree / "DEBIAN/control",
        control + f"Depends: {depends}\n" * bool(depends) + "Description: for tests\n",
    )
    for path, content in files.items():
        program = isinstance(content, Path)
        write(
            tree / path,
            content.read_bytes() if isinstance(content, Path) else content,
            0o755 if program else 0o644,
        )
    run("dpkg-deb", "--build", "-Znone", tree, folder / f"{name}_{version}_amd64.deb")
    remove(tree)


def _sign(folder: Path) -> None:
    write(folder / "Packages", run("apt-ftparchive", "packages", ".", cwd=folder))
    write(folder / "Release", run("apt-ftparchive", "release", ".", cwd=folder))
    gpg("--clearsign", "--output", folder / "InRelease", folder / "Release")
    write(folder / "Release.key", public_key())


def distribution() -> Path:
    if not (folder := BUILT / f"debian-{debian.root().parent.name}").exists():
        with building(folder) as partial:
            for name in ("containerd", "runc"):
                shutil.copy(debian.package(name), partial)
            for package in (debian.package("runc").parent / "extras").glob("*.deb"):
                # apt writes a version's epoch as %3a, which a URL would take for a colon.
                shutil.copy(package, partial / package.name.replace("%3a", "-"))
            _sign(partial)
    return folder


def kubernetes(version: str) -> Path:
    """Also has an empty newer patch release, which a pin must pass over."""
    if not (folder := BUILT / f"deb-{version}").exists():
        with building(folder) as partial:
            programs = binaries.kubernetes(version)
            units = "usr/lib/systemd/system"
            more: dict[str, dict[str, Path | str]] = {
                "kubeadm": {f"{units}/kubelet.service.d/10-kubeadm.conf": KUBEADM_DROP_IN},
                "kubelet": {f"{units}/kubelet.service": KUBELET_UNIT},
                "kubectl": {},
            }
            for name, files in more.items():
                depends = "kubernetes-cni" if name == "kubelet" else ""
                _package(
                    partial,
                    name,
                    f"{version}-1.1",
                    {f"usr/bin/{name}": programs / name, **files},
                    depends,
                )
                _package(partial, name, f"{version.rpartition('.')[0]}.99-1.1", {})
            plugins = ("bridge", "host-local", "loopback", "portmap")
            _package(
                partial,
                "kubernetes-cni",
                "1.1.1-1.1",
                {f"opt/cni/bin/{p}": debian.unpacked(f"usr/lib/cni/{p}") for p in plugins},
            )
            _sign(partial)
    return folder
