"""What kubespray downloads, made from the lab's own packages."""

import hashlib
import re
import tarfile
from collections.abc import Mapping
from pathlib import Path

from ansible_collections.lockstep.kubeadm.tools import binaries

from . import debian, images
from .home import BUILT, WEB, building, run, write
from .network import GATEWAY

URL = f"http://{GATEWAY}/kubespray"
# Those that its role `system_packages` installs, and that a lab node lacks.
_PACKAGES = (
    "apparmor apt-transport-https bash-completion conntrack curl e2fsprogs ebtables ipset "
    "iputils-ping python3-apt rsync socat unzip xfsprogs"
)
_NGINX = "docker.io/library/nginx:1.28.0-alpine"
_STREAM_MODULE = "/usr/lib/nginx/modules/ngx_stream_module.so"
# Debian has neither program. With a crictl that sees no pods, kubespray's forced restarts cost nothing.
_CRICTL = """#!/bin/sh
test "$1" != completion || echo '#'
"""
_NERDCTL = """#!/bin/sh
images="/usr/local/bin/ctr --namespace k8s.io images"
for last; do :; done
case " $* " in
  *" pull "*) $images pull --hosts-dir /etc/containerd/certs.d "$last" >/dev/null ;;
  *" images "*) $images list --quiet ;;
  *) echo '#' ;;
esac
"""


def _pack(target: Path, members: Mapping[str, Path]) -> None:
    with tarfile.open(target, "w:gz", compresslevel=1, dereference=True) as archive:
        for name, source in members.items():
            archive.add(source, name)


def _debian(folder: Path) -> None:
    """An apt repository with the host's packages, and an image of nginx for the workers' balancer."""
    system = folder / "system"
    download = f"apt-get install -y --no-install-recommends --download-only -oDir::Cache::archives=/debs {_PACKAGES}"
    run(
        "mmdebstrap",
        "--variant=minbase",
        f"--include={debian.BASE}",
        f'--customize-hook=chroot "$1" sh -c "mkdir -p /debs/partial && {download}"',
        '--customize-hook=chroot "$1" apt-get install -y --no-install-recommends nginx libnginx-mod-stream',
        "trixie",
        system,
    )
    (folder / "debian").mkdir()
    for package in (system / "debs").glob("*.deb"):
        package.rename(folder / "debian" / package.name.replace("%3a", "-"))
    write(folder / "debian/Packages", run("apt-ftparchive", "packages", ".", cwd=folder / "debian"))

    libraries = re.findall(r"(/\S+) \(0x", run("chroot", system, "ldd", "/usr/sbin/nginx"))
    paths = ["/usr/sbin/nginx", _STREAM_MODULE, "/etc/passwd", "/etc/group", "/var/lib/nginx"]
    files = {
        path: system / run("chroot", system, "realpath", path).strip().lstrip("/")
        for path in (*paths, "/var/log/nginx", *libraries)
    }
    settings = f"load_module {_STREAM_MODULE}; pid /var/lib/nginx/pid; daemon off;"
    images.write_image(folder / "v2", _NGINX, files, ["/usr/sbin/nginx", "-g", settings])


def _programs(folder: Path, version: str) -> None:
    """Each file has the name that kubespray's variable for its checksum has."""
    for name in ("kubeadm", "kubelet", "kubectl"):
        (folder / f"{name}_binary").symlink_to(binaries.kubernetes(version) / name)
    programs = debian.unpacked("usr/bin")
    (folder / "runc_binary").symlink_to(programs / "runc")
    _pack(
        folder / "cni_binary",
        {path.name: path for path in debian.unpacked("usr/lib/cni").iterdir()},
    )
    of_containerd = ("containerd", "containerd-shim-runc-v2", "ctr")
    _pack(folder / "containerd_archive", {f"bin/{name}": programs / name for name in of_containerd})
    _pack(
        folder / "etcd_binary",
        {f"etcd-v3.5.16-linux-amd64/{path.name}": path for path in programs.glob("etcd*")},
    )
    for name, file, script in (
        ("crictl", "crictl_binary", _CRICTL),
        ("nerdctl", "nerdctl_archive", _NERDCTL),
    ):
        write(folder / name, script, 0o755)
        _pack(folder / file, {name: folder / name})


def build(version: str) -> Path:
    if not (folder := BUILT / f"kubespray-{version}").exists():
        with building(folder) as partial:
            _debian(partial)
            _programs(partial, version)
    return folder


def serve(version: str) -> dict[str, str]:
    """Return kubespray's variables for the files' addresses and checksums."""
    folder = build(version)
    (WEB / "kubespray").symlink_to(folder)
    run("cp", "-rsn", f"{folder}/v2/.", WEB / "v2")
    variables = {}
    for path in (*folder.glob("*_binary"), *folder.glob("*_archive")):
        variables[f"{path.name.rpartition('_')[0]}_download_url"] = f"{URL}/{path.name}"
        variables[f"{path.name}_checksum"] = (
            f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        )
    return variables
