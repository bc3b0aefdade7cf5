"""Hosts that differ from the lab's usual one. The end of a node's name chooses its kind.

All of them have umask 077 under sudo, and a /tmp from which nothing can be run.
"""

import shutil
from pathlib import Path

from . import debian, repository
from .home import write
from .network import GATEWAY

# Debian 12; Debian 13 with systemd-resolved and containerd 2; and one with dnf in place of apt.
BOOKWORM = "bookworm"
RESOLVED = "resolved"
DNF = "dnf"
_ROOTS = {
    "": ("", "trixie"),
    BOOKWORM: ("containerd", "bookworm"),
    RESOLVED: ("containerd,systemd-resolved", "trixie"),
    DNF: ("dnf,rpm,firewalld,libseccomp2", "trixie"),
}


def of(name: str) -> str:
    kind = name.partition("-")[2]
    return kind if kind in _ROOTS else ""


def root(name: str) -> Path:
    return debian.root(*_ROOTS[of(name)])


def _with_resolved(root: Path) -> None:
    write(root / "etc/systemd/resolved.conf.d/lab.conf", f"[Resolve]\nDNS={GATEWAY}\n")
    (root / "etc/resolv.conf").unlink()
    (root / "etc/resolv.conf").symlink_to("../run/systemd/resolve/stub-resolv.conf")
    for program in ("containerd", "containerd-shim-runc-v2", "ctr"):
        shutil.copy(debian.containerd_2() / "usr/bin" / program, root / "usr/bin")


def _with_dnf(root: Path) -> None:
    """Debian's programs, with what dnf and Lockstep see of a RHEL host."""
    for program in ("apt-get", "apt-cache", "apt-mark", "dpkg", "dpkg-deb", "dpkg-query"):
        (root / "usr/bin" / program).unlink()
    (root / "etc/os-release").unlink()
    about = 'PRETTY_NAME="Lab Linux"\nID=lab\nID_LIKE="rhel centos fedora"\nVERSION_ID=9\n'
    write(root / "etc/os-release", about)
    write(root / "etc/rpm/macros", "%_dbpath /var/lib/rpm\n")
    write(root / "etc/dnf/dnf.conf", "[main]\ngpgcheck=1\nexclude=kernel*\n")
    write(root / "etc/pki/rpm-gpg/lab.asc", repository.public_key())
    own = f"[base]\nname=Base\nbaseurl=http://{GATEWAY}/rhel/\ngpgkey=file:///etc/pki/rpm-gpg/lab.asc\n"
    write(root / "etc/yum.repos.d/base.repo", own)
    (root / "etc/systemd/system/multi-user.target.wants/firewalld.service").unlink(missing_ok=True)


def furnish(root: Path, name: str) -> None:
    if kind := of(name):
        write(root / "etc/sudoers.d/umask", "Defaults umask=0077\n", 0o440)
    if kind == RESOLVED:
        _with_resolved(root)
    elif kind == DNF:
        _with_dnf(root)
