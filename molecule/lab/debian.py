"""Debian 13 as a user's fresh host has it, and the packages that the lab draws on."""

import hashlib
from pathlib import Path

from .home import BUILT, KEY, USER, building, run, write
from .network import GATEWAY

BASE = (
    "systemd,systemd-sysv,udev,dbus,kmod,procps,iproute2,iptables,nftables,ethtool,"
    "openssh-server,sudo,python3,ca-certificates"
)
# Not installed on any node: for the lab's repositories, its images and its SSH hop.
DOWNLOADS = "containerd runc containernetworking-plugins etcd-server etcd-client busybox-static"
# The lab's repository also has these, with all that they depend on.
EXTRAS = "haproxy keepalived conntrack"


def root(more_packages: str = "", suite: str = "trixie") -> Path:
    """A root with sshd and a user who has sudo. Its only apt source is the lab's."""
    packages = ",".join(filter(None, [BASE, more_packages]))
    contents = f"{suite} {packages} {DOWNLOADS} {EXTRAS}".removeprefix("trixie ")
    folder = BUILT / f"root-{hashlib.sha256(contents.encode()).hexdigest()[:8]}"
    if folder.exists():
        return folder / "fs"
    with building(folder) as partial:
        if not KEY.exists():
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", KEY)
        system = partial / "fs"
        download = (
            f'chroot "$1" sh -c "mkdir /debs && cd /debs && apt-get download {DOWNLOADS} && '
            f"mkdir -p extras/partial && apt-get install -y --download-only --no-install-recommends "
            f'-oDir::Cache::archives=/debs/extras {EXTRAS}"'
        )
        run(
            "mmdebstrap",
            "--variant=minbase",
            f"--include={packages}",
            f"--customize-hook={download}",
            suite,
            system,
        )
        (system / "debs").rename(partial / "debs")
        for package in (partial / "debs").glob("*.deb"):
            run("dpkg-deb", "--extract", package, partial / "unpacked")
        run("chroot", system, "useradd", "--create-home", "--shell", "/bin/bash", USER)
        write(system / f"home/{USER}/.ssh/authorized_keys", KEY.with_suffix(".pub").read_text())
        write(system / f"etc/sudoers.d/{USER}", f"{USER} ALL=(ALL) NOPASSWD: ALL\n", 0o440)
        write(system / "etc/machine-id", "")
        (system / "etc/resolv.conf").unlink(missing_ok=True)
        write(system / "etc/resolv.conf", "nameserver 127.0.0.1\n")
        write(system / "etc/apt/sources.list", f"deb http://{GATEWAY}/debian/ /\n")
    return folder / "fs"


def containerd_2() -> Path:
    """The files of Debian testing's package."""
    if not (folder := BUILT / "containerd-2").exists():
        with building(folder) as partial:
            # A mirror of testing may lag by more than the week that its lists are valid for.
            lagging = "--aptopt=Acquire::Check-Valid-Until false"
            run(
                "mmdebstrap", "--variant=extract", lagging, "--include=containerd", "forky", partial
            )
    return folder


def package(name: str) -> Path:
    return next((root().parent / "debs").glob(f"{name}_*.deb"))


def unpacked(path: str) -> Path:
    """A file of one of the downloaded packages."""
    return root().parent / "unpacked" / path.lstrip("/")
