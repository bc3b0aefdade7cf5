"""Images of the real binaries, as the files that a registry's API serves."""

import hashlib
import io
import json
import re
import tarfile
from collections.abc import Mapping
from pathlib import Path

from ansible_collections.lockstep.kubeadm.tools import binaries

from . import debian
from .home import BUILT, building, run, write

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
# As the real pause, it ends at once with -v, which `kubeadm upgrade` tries.
_PAUSE = '[ "$0" = -v ] && exit; trap exit TERM; busybox sleep 2147483647 & wait'
_SLEEP = ["/usr/bin/busybox", "sh", "-c", _PAUSE]
_ETCD = ("etcd", "etcdutl")
# The only CoreDNS that can be had is 1.8, which does not know `disable`. The lab has no upstream DNS.
_COREDNS = """exec coredns -conf stdin <<END
$(busybox sed '/disable /d; /loop/d; /reload/d; /forward /,/}/d' /etc/coredns/Corefile)
END
"""


def _nft() -> dict[str, Path]:
    """nft for kube-proxy. Its loader and C library serve every other program too."""
    root = debian.root()
    # Without names for protocols, a restarted kube-proxy 1.33 takes its own Services for another's.
    write(protocols := BUILT / "protocols", "tcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n")
    paths = [
        "/usr/sbin/nft",
        *re.findall(r"(/\S+) \(0x", run("chroot", root, "ldd", "/usr/sbin/nft")),
    ]
    return {"/etc/protocols": protocols} | {
        path: root / run("chroot", root, "realpath", path).strip().lstrip("/") for path in paths
    }


def write_image(folder: Path, name: str, files: Mapping[str, Path], entrypoint: list[str]) -> None:
    repository, tag = name.partition("/")[2].split(":")

    def blob(kind: str, data: bytes) -> dict[str, object]:
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        write(
            folder / repository / ("manifests" if kind == MANIFEST_TYPE else "blobs") / digest, data
        )
        return {"mediaType": kind, "digest": digest, "size": len(data)}

    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w", dereference=True) as tar:
        for path, source in files.items():
            tar.add(source, path.lstrip("/"))
    layer = blob("application/vnd.oci.image.layer.v1.tar", archive.getvalue())
    settings = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"], "Entrypoint": entrypoint},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    config = blob("application/vnd.oci.image.config.v1+json", json.dumps(settings).encode())
    manifest = json.dumps(
        {"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": [layer]}
    )
    blob(MANIFEST_TYPE, manifest.encode())
    write(folder / repository / "manifests" / tag, manifest)


def registry(version: str) -> Path:
    """All that kubeadm pulls, and the lab's own two."""
    if not (folder := BUILT / f"images-{version}").exists():
        with building(folder) as partial:
            programs = binaries.kubernetes(version)
            nft = _nft()
            busybox = {"/usr/bin/busybox": debian.unpacked("usr/bin/busybox")}
            for name in run(
                programs / "kubeadm", "config", "images", "list", "--kubernetes-version", version
            ).split():
                program = name.rpartition("/")[2].partition(":")[0]
                if program == "pause":
                    write_image(partial, name, busybox, _SLEEP)
                elif program == "coredns":
                    files = {"/usr/bin/coredns": binaries.coredns(), **busybox, **nft}
                    write_image(partial, name, files, ["/usr/bin/busybox", "sh", "-c", _COREDNS])
                elif program == "etcd":
                    files = {f"/usr/local/bin/{p}": debian.unpacked(f"usr/bin/{p}") for p in _ETCD}
                    write_image(partial, name, files | nft, [])
                else:
                    files = {f"/usr/local/bin/{program}": programs / program}
                    write_image(partial, name, files | nft, [])
            write_image(partial, "lab.test/busybox:1", busybox, _SLEEP)
            write_image(
                partial,
                "lab.test/network:1",
                {"/usr/bin/kubectl": programs / "kubectl", **busybox, **nft},
                [],
            )
    return folder
