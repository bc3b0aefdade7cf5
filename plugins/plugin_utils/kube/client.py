"""From a kubeconfig to a client.

    with connect("admin.conf") as client:
        client.get("/version"), client.list("/api/v1/nodes"), client.server, client.ca

The official Python client is not used: the same requests must also run on a node, with only the
standard library, and it goes on anonymously when an exec plugin fails.
"""

import os
import ssl
from dataclasses import replace

from ...module_utils.kube.client import SECONDS, Access, Client
from ...module_utils.kube.streams import tls_context, without_password
from . import kubeconfig as kubeconfigs
from .credentials import credentials
from .proxy import proxy_for


def _location(cluster: kubeconfigs.Entry) -> Access:
    server = without_password(cluster.get("server", "").strip().rstrip("/"))
    insecure = cluster.get("insecure-skip-tls-verify", False)
    access = Access(
        server if "://" in server else f"https://{server}",
        None if insecure else cluster.pem("certificate-authority"),
        server_name=cluster.get("tls-server-name", ""),
    )
    try:
        usual = proxy_for(os.environ, *access.address)
        tls_context(access.ca or None)
    except ssl.SSLError:
        key = max(k for k in cluster.source.value if k.startswith("certificate-authority"))
        raise cluster.fault(key, "holds no PEM certificate", "copy it again") from None
    except ValueError:
        raise cluster.fault("server", "is not a URL", "write it as https://HOST:6443") from None
    return replace(access, proxy=cluster.get("proxy-url", "") or usual)


def connect(kubeconfig: str | None, context: str | None = None, timeout: float = SECONDS) -> Client:
    """With no file, $KUBECONFIG or ~/.kube/config. Nothing is sent until the first request."""
    chosen = kubeconfigs.choose(kubeconfigs.read(kubeconfig), context)
    access = _location(chosen.cluster)
    pair, headers = credentials(chosen)
    try:
        return Client(
            replace(access, pair=pair, headers=headers, namespace=chosen.namespace), timeout
        )
    except ssl.SSLError:
        key = next((k for k in chosen.user.source.value if k.startswith("client-")), "exec")
        problem = "gives a certificate and a key that are not a pair in plain PEM"
        raise chosen.user.fault(key, problem, "copy both again") from None
