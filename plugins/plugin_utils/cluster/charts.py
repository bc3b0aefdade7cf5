"""A network plugin's chart, fetched and rendered by the controller's helm before any host changes."""

import base64
import hashlib
import io
import subprocess
import tarfile
import tempfile
from pathlib import Path

from ...module_utils.machine import Machine
from ...module_utils.observe.charts import Chart
from ..inventory.model import Cluster
from ..inventory.structures import NetworkChart

_SECONDS = 120


def _helm(*words: object, stdin: str = "") -> str:
    """With the user's own environment, which has helm's repositories, logins and proxy."""
    if not (helm := Machine().which("helm")):
        raise ValueError("the controller has no helm; install it")
    try:
        done = subprocess.run(
            [helm, *map(str, words)],
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"helm {words[0]} did not end within {_SECONDS} s") from None
    if done.returncode:
        raise ValueError(f"helm {words[0]} failed: {done.stderr.strip()[-1500:]}")
    return done.stdout


def _archive(wanted: NetworkChart, start: str, folder: str) -> Path:
    local = Path(start, Path(wanted.chart).expanduser())
    if wanted.repository or not local.exists():
        given = {"repo": wanted.repository, "version": wanted.version}
        options = (f"--{name}={value}" for name, value in given.items() if value)
        _helm("pull", wanted.chart, f"--destination={folder}", *options)
    elif local.is_dir():
        _helm("package", local, f"--destination={folder}")
    else:
        return local
    return next(Path(folder).glob("*.tgz"))


def _digest(archive: bytes, values: str) -> str:
    """Of the files alone: an archive that is made anew has other times."""
    digest = hashlib.sha256(values.encode())
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in sorted(tar, key=lambda member: member.name):
            if content := tar.extractfile(member):
                digest.update(f"\0{member.name}\0".encode() + content.read())
    return digest.hexdigest()


def load(cluster: Cluster, wanted: NetworkChart) -> tuple[Chart, str]:
    """The chart, and the objects that it makes. A fault is a ValueError."""
    with tempfile.TemporaryDirectory() as folder:
        path = _archive(wanted, cluster.folder, folder)
        text = _helm(
            "template", wanted.name, path, f"--namespace={wanted.namespace}", "--no-hooks",
            f"--kube-version={cluster.version}", "--values=-", stdin=wanted.values,
        )  # fmt: skip
        archive = path.read_bytes()
    description = f"Lockstep sha256:{_digest(archive, wanted.values)}"
    encoded = base64.b64encode(archive).decode()
    return Chart(wanted.name, wanted.namespace, description, encoded, wanted.values), text
