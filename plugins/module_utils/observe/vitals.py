"""How each stacked member of etcd is, through a port-forward to its own metrics."""

from __future__ import annotations

import contextlib
import json
import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

from ..commands import parse_flags
from ..kube.client import SYSTEM, ApiError, Client, checked, reason
from ..kube.etcd import QUOTA_GAUGE
from ..kube.streams import FAILURES, Tls, exchange, tls_context
from ..kube.tunnel import NotForwarded, forward
from . import samples
from .observed import ETCD, EtcdPod

_NAMESPACE = SYSTEM.rpartition("/")[2]


def _port(flags: dict[str, list[str]], name: str, scheme: str) -> int:
    """A port-forward reaches only the loopback. 0 if etcd does not listen there."""
    urls = (urlsplit(url) for value in flags.get(name, ()) for url in value.split(","))
    local = ("127.0.0.1", "::1", "localhost", "0.0.0.0", "::")
    return next(
        (url.port or 0 for url in urls if url.scheme == scheme and url.hostname in local), 0
    )


def etcd_pods(client: Client) -> Iterator[EtcdPod]:
    for pod in client.each(f"{SYSTEM}/pods", labelSelector=f"component={ETCD}"):
        about = pod["metadata"]
        container = pod["spec"]["containers"][0]
        static = "kubernetes.io/config.mirror" in about.get("annotations", {})
        if static and about["labels"]["component"] == ETCD:
            flags = parse_flags([*container.get("command", ()), *container.get("args", ())])
            ports = (
                _port(flags, "listen-metrics-urls", "http"),
                _port(flags, "listen-client-urls", "https"),
            )
            yield EtcdPod(pod["spec"].get("nodeName", ""), about["name"], *ports)


def _read(client: Client, member: EtcdPod, seconds: float) -> None:
    headers = (("Host", f"localhost:{member.metrics_port}"),)
    with forward(client, _NAMESPACE, member.pod, member.metrics_port, seconds) as tunnel:
        metrics = checked(exchange(tunnel, "GET", "/metrics", headers), "/metrics").body
        member.size = samples.gauge(metrics, "etcd_mvcc_db_total_size_in_bytes")
        member.quota = samples.gauge(metrics, QUOTA_GAUGE)
        if (health := exchange(tunnel, "GET", "/health", headers)).status != 200:
            member.fault = str(json.loads(health.body).get("reason") or "it is not healthy")


def ask(client: Client, member: EtcdPod, seconds: float) -> None:
    """Fills the member in."""
    if not member.metrics_port:
        member.error = "it has no --listen-metrics-urls on the loopback"
        return
    try:
        _read(client, member, seconds)
    except NotForwarded as error:
        member.fault = f"it does not listen: {error}"
    except ApiError as error:
        member.error = error.brief
        member.status = error.status
    except (*FAILURES, AttributeError) as error:
        member.error = reason(error, seconds)
    if member.client_port and member.quota:
        # With TLS 1.3, it shows its certificate before it asks for ours.
        with (
            contextlib.suppress(ApiError, *FAILURES),
            forward(client, _NAMESPACE, member.pod, member.client_port, seconds) as tunnel,
        ):
            served = Tls(tunnel, tls_context(None), "localhost").certificate
            member.certificate = ssl.DER_cert_to_PEM_cert(served)
