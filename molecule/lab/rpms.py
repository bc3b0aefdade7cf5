"""Repositories of signed RPM packages: one laid out as Kubernetes' own, and one with containerd.io."""

from collections.abc import Mapping
from pathlib import Path

from ansible_collections.lockstep.kubeadm.tools import binaries

from . import debian, repository
from .home import BUILT, building, remove, run, write

_UNITS = "usr/lib/systemd/system"
# The programs go in as they are, and are not compressed.
_MACROS = ("__os_install_post %{nil}", "_build_id_links none", "_binary_payload w0.gzdio")


def _package(
    folder: Path, name: str, version: str, files: Mapping[str, Path | str], tags: str = ""
) -> None:
    work = folder / "work"
    for path, content in files.items():
        if isinstance(content, Path):
            write(work / "tree" / path, content.read_bytes(), 0o755)
        else:
            write(work / "tree" / path, content)
    (work / "tree").mkdir(parents=True, exist_ok=True)
    listed = "".join(f"{'%config(noreplace) ' * p.startswith('etc/')}/{p}\n" for p in files)
    write(
        work / "spec",
        f"Name: {name}\nVersion: {version}\nRelease: 150500.1.1\nSummary: for tests\nLicense: none\n"
        f"AutoReqProv: no\n{tags}\n%description\nfor tests\n"
        f"%install\ncp -a {work}/tree/. %{{buildroot}}\n%files\n{listed}",
    )
    macros = (*_MACROS, f"_topdir {work}", f"_rpmdir {folder}", f"_dbpath {work}/db")
    run("rpmbuild", "-bb", *(f"--define={macro}" for macro in macros), work / "spec")
    remove(work)


def _sign(folder: Path) -> None:
    key = repository.public_key()
    macros = ("_gpg_name Lockstep lab", f"_gpg_path {repository.KEYS}", "__gpg /usr/bin/gpg")
    try:
        run("rpmsign", *(f"--define={m}" for m in macros), "--addsign", *folder.glob("*/*.rpm"))
    finally:
        run("gpgconf", "--homedir", repository.KEYS, "--kill", "gpg-agent")
    run("createrepo_c", folder)
    write(folder / "repodata/repomd.xml.key", key)


def distribution() -> Path:
    if not (folder := BUILT / "rpm-base").exists():
        with building(folder) as partial:
            programs = ("bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr", "sbin/runc")
            files: dict[str, Path | str] = {
                f"usr/{p}": debian.unpacked(f"usr/{p}") for p in programs
            }
            unit = f"{_UNITS}/containerd.service"
            files[unit] = debian.unpacked(unit).read_text()
            _package(partial, "containerd.io", "1.7.24", files, "Provides: containerd")
            _sign(partial)
    return folder


def kubernetes(version: str) -> Path:
    """Also has an empty newer patch release, which a pin must pass over."""
    if not (folder := BUILT / f"rpm-{version}").exists():
        with building(folder) as partial:
            drop_in = repository.KUBEADM_DROP_IN.replace("/etc/default", "/etc/sysconfig")
            more: dict[str, dict[str, Path | str]] = {
                "kubeadm": {f"{_UNITS}/kubelet.service.d/10-kubeadm.conf": drop_in},
                "kubelet": {
                    f"{_UNITS}/kubelet.service": repository.KUBELET_UNIT,
                    "etc/sysconfig/kubelet": "KUBELET_EXTRA_ARGS=\n",
                },
                "kubectl": {},
            }
            for name, files in more.items():
                program = {f"usr/bin/{name}": binaries.kubernetes(version) / name}
                needs = "Requires: kubernetes-cni" if name == "kubelet" else ""
                _package(partial, name, version, {**program, **files}, needs)
                _package(partial, name, f"{version.rpartition('.')[0]}.99", {})
            plugins = ("bridge", "host-local", "loopback", "portmap")
            paths = {f"opt/cni/bin/{p}": debian.unpacked(f"usr/lib/cni/{p}") for p in plugins}
            _package(partial, "kubernetes-cni", "1.1.1", paths)
            _sign(partial)
    return folder
