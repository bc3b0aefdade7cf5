"""A real registry on the lab's network, with a CA of its own and a login."""

import json
import shutil
from pathlib import Path

from ansible_collections.lockstep.kubeadm.tools import pki

from . import images, network
from .home import BUILT, RUNNING, building, run, start_daemon, write

ADDRESS = f"{network.GATEWAY}:5000"
FOLDER = RUNNING / "registry"
# The bcrypt of the password in the scenario production.
_LOGINS = "deploy:$2b$04$yepaIbYpZxC.l0qNrazCzu.XJGfQIezlxeK1thD4jc/Cz4Tc4KeTu\n"


def _program() -> Path:
    if not (folder := BUILT / "docker-registry").exists():
        with building(folder) as partial:
            run("apt-get", "download", "docker-registry", cwd=partial)
            run("dpkg-deb", "--extract", next(partial.glob("*.deb")), partial)
    return folder / "usr/bin/docker-registry"


def _store(source: Path, name: str) -> None:
    """One of the lab's images with the tag 1, laid out as the registry's own storage."""
    top = FOLDER / "data/docker/registry/v2"
    for kind, links in (("blobs", "_layers"), ("manifests", "_manifests/revisions")):
        for file in (source / kind).glob("sha256:*"):
            digest = file.name.removeprefix("sha256:")
            write(top / "blobs/sha256" / digest[:2] / digest / "data", file.read_bytes())
            write(top / "repositories" / name / links / "sha256" / digest / "link", file.name)
            if kind == "manifests":
                write(top / "repositories" / name / "_manifests/tags/1/current/link", file.name)


def start(version: str) -> None:
    """It has the image private/busybox:1."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    authority = pki.issue("CN=lab registry CA")
    own = pki.issue("CN=registry", authority, [network.GATEWAY])
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": f"{FOLDER}/data"}},
        "auth": {"htpasswd": {"realm": "lab", "path": f"{FOLDER}/logins"}},
        "http": {
            "addr": ADDRESS,
            "tls": {"certificate": f"{FOLDER}/own.crt", "key": f"{FOLDER}/own.key"},
        },
    }
    files = {"ca.crt": authority.pem, "own.crt": own.pem, "own.key": own.key, "logins": _LOGINS}
    for name, text in {**files, "config.yml": json.dumps(settings)}.items():
        write(FOLDER / name, text)
    _store(images.registry(version) / "busybox", "private/busybox")
    start_daemon("registry", *network.INSIDE, _program(), "serve", FOLDER / "config.yml")
