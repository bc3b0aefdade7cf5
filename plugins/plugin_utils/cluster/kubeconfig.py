"""The admin kubeconfig's place on the controller."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from ...module_utils.files import digest
from ...module_utils.findings import Finding
from ..inventory.model import Cluster, Host
from ..model.config import dig
from ..model.located import Place
from ..rules.network import split_endpoint


def path_for(cluster: Cluster, host: Host, address: str) -> str:
    address = re.sub(r"[^\w.-]", "-", split_endpoint(cluster.endpoint)[0] or address)
    chosen = (
        host.settings.kubeconfig or f"~/.kube/lockstep/{host.settings.cluster_name}-{address}.conf"
    )
    return str(Path(chosen).expanduser().resolve())


def _authorities(text: str) -> set[str | None]:
    try:
        encoded = [
            dig(entry, "cluster", "certificate-authority-data")
            for entry in yaml.safe_load(text)["clusters"]
        ]
        return {digest(base64.b64decode(data).decode()) for data in encoded}
    except (yaml.YAMLError, TypeError, KeyError, ValueError):
        return {None}


def is_of(path: str, ca: str | None) -> bool:
    try:
        return bool(ca) and _authorities(Path(path).read_text(errors="replace")) == {ca}
    except OSError:
        return False


def check(path: str, ca: str | None) -> Iterator[Finding]:
    """kubeconfig-taken, unless the file is missing, empty, or for the cluster with this CA alone."""
    try:
        text = Path(path).read_text(errors="replace")
    except FileNotFoundError:
        return
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    else:
        if not text.strip() or (ca and _authorities(text) == {ca}):
            return
        problem = "is not for this cluster alone"
    message = f"{path} on the controller {problem}, and Lockstep would overwrite it."
    yield Place().error(
        "kubeconfig-taken", path, message, "move it away, or set lockstep_kubeconfig"
    )
