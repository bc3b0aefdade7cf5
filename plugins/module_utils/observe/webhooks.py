"""Following each admission webhook to its servers, as the API server would."""

from __future__ import annotations

import base64
import contextlib
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from ..kube.client import ApiError, Client, path_of, reason
from ..kube.streams import FAILURES, Stream, Tls, Wire, authority, tls_context
from ..kube.tunnel import NotForwarded, forward
from .components import SYSTEM
from .observed import API_SERVER, Observed, Webhook
from .samples import MUTATING, VALIDATING

MOST_BACKENDS = 10
# What a handshake shows.
TRUSTED = "trusted"
UNTRUSTED = "untrusted"
CLOSED = "closed"
NOT_TLS = "not-tls"
UNKNOWN = "unknown"
# Whether the API server gets through to a pod. Anything else in `route` is why it does not.
REACHED = "reached"
NOT_ALLOWED = "not allowed"
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")
Opener = Callable[[], "contextlib.AbstractContextManager[Stream]"]


def listed(client: Client) -> Iterator[Webhook]:
    for kind in (MUTATING, VALIDATING):
        path = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"
        for item in client.each(path):
            for spec in item.get("webhooks") or ():
                yield Webhook(kind, item["metadata"]["name"], spec)


def destination(webhook: Webhook) -> tuple[str, int]:
    """The name that the certificate must have, and the port."""
    target = webhook.spec["clientConfig"]
    if service := target.get("service"):
        return f"{service['name']}.{service['namespace']}.svc", service.get("port", 443)
    url = urlsplit(target["url"])
    try:
        return url.hostname or "", url.port or 443
    except ValueError:
        return url.hostname or "", 0


def bundle(webhook: Webhook) -> str:
    return base64.b64decode(webhook.spec["clientConfig"].get("caBundle", "")).decode(
        "ascii", "ignore"
    )


def certificates_in(pem: str) -> list[str]:
    """Those that can be read. Go passes over the others too."""
    found = []
    for block in re.findall(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----", pem):
        with contextlib.suppress(ssl.SSLError):
            tls_context(block)
            found.append(block)
    return found


def shake_hands(opened: Opener, name: str, trusted: str, seconds: float) -> dict[str, str]:
    """The `state`, its `detail` and the served `certificate`. No request or credential is sent."""
    found = {"state": TRUSTED, "detail": "", "certificate": ""}
    for context in (tls_context(trusted), tls_context(None)):
        try:
            with opened() as stream:
                found["certificate"] = ssl.DER_cert_to_PEM_cert(
                    Tls(stream, context, name).certificate
                )
            break
        except ssl.SSLCertVerificationError as error:
            # Once more, to see what it serves.
            found.update(state=UNTRUSTED, detail=reason(error, seconds))
        except (ApiError, *FAILURES) as error:
            detail = error.brief if isinstance(error, ApiError) else reason(error, seconds)
            closed = isinstance(error, NotForwarded) and "refused" in detail
            plain = detail in (
                "WRONG_VERSION_NUMBER",
                "RECORD_LAYER_FAILURE",
                "PACKET_LENGTH_TOO_LONG",
            )
            if found["state"] == TRUSTED:
                found.update(
                    state=CLOSED if closed else NOT_TLS if plain else UNKNOWN, detail=detail
                )
            break
    return found


class Follower:
    def __init__(self, client: Client, observed: Observed, seconds: float) -> None:
        self._client = client
        self._seconds = seconds
        self._api_pods = [i.pod for i in observed.instances if i.component == API_SERVER and i.pod]

    def _shake(self, webhook: Webhook, place: str, opened: Opener) -> dict[str, str]:
        trusted = "\n".join(certificates_in(bundle(webhook)))
        return {
            "place": place,
            **shake_hands(opened, destination(webhook)[0], trusted, self._seconds),
        }

    def _in_pod(self, webhook: Webhook, namespace: str, pod: str, port: int) -> dict[str, str]:
        return self._shake(
            webhook,
            f"port {port} of the pod {pod}",
            lambda: forward(self._client, namespace, pod, port, self._seconds),
        )

    def _outside(self, webhook: Webhook, host: str, port: int) -> list[dict[str, str]]:
        """From this machine. A loopback address is the API servers' own, not ours."""
        place = authority(host, port)
        local = _LOOPBACK.fullmatch(host)
        if local and self._api_pods:
            return [self._in_pod(webhook, SYSTEM, pod, port) for pod in self._api_pods]
        if local and not _LOOPBACK.fullmatch(self._client.access.address[0]):
            return [
                {"place": place, "state": UNKNOWN, "detail": "only the API server's host has it"}
            ]

        @contextlib.contextmanager
        def opened() -> Iterator[Stream]:
            try:
                wire = Wire(host, port, time.monotonic() + self._seconds)
            except ConnectionRefusedError:
                raise NotForwarded("connection refused") from None
            try:
                yield wire
            finally:
                wire.hang_up()

        return [self._shake(webhook, place, opened)]

    def _route(self, namespace: str, pod: str, port: int) -> str:
        """A port-forward goes around the pod network and its policies. This goes through them."""
        path = path_of("/api/v1/namespaces", namespace, "pods", f"https:{pod}:{port}", "proxy")
        try:
            self._client.raw(f"{path}/", self._seconds)
        except ApiError as error:
            if not error.status or re.search(r"reach service.*(dial|connect)", error.brief):
                return error.brief
            # Any answer of the webhook's own will do, but not the API server's refusal to ask.
            if '"pods/proxy"' in error.brief:
                return NOT_ALLOWED
            if error.status == 429 or re.search(r'address not allowed|^pods ".*" not', error.brief):
                return ""
        return REACHED

    def _behind(self, webhook: Webhook, namespace: str, name: str, port_name: str) -> None:
        slices = self._client.each(
            path_of("/apis/discovery.k8s.io/v1/namespaces", namespace, "endpointslices"),
            labelSelector=f"kubernetes.io/service-name={name}",
        )
        ready: dict[str, tuple[str, str, int]] = {}
        for part in slices:
            ports = [
                p.get("port") for p in part.get("ports") or () if p.get("name", "") == port_name
            ]
            for endpoint in part.get("endpoints") or ():
                webhook.endpoints += 1
                if endpoint.get("conditions", {}).get("ready", True):
                    webhook.ready += 1
                    target = endpoint.get("targetRef", {})
                    address = endpoint["addresses"][0]
                    pod = target.get("name", "") if target.get("kind") == "Pod" else ""
                    for port in filter(None, ports):
                        ready.setdefault(pod or address, (pod, address, port))
        for pod, address, port in list(ready.values())[:MOST_BACKENDS]:
            if pod:
                backend = self._in_pod(webhook, namespace, pod, port)
                backend.update(
                    address=address, port=str(port), route=self._route(namespace, pod, port)
                )
                webhook.backends.append(backend)
            else:
                webhook.backends += self._outside(webhook, address, port)

    def follow(self, webhook: Webhook) -> None:
        """Fills the webhook in."""
        host, port = destination(webhook)
        if not (named := webhook.spec["clientConfig"].get("service")):
            webhook.backends = self._outside(webhook, host, port)
            return
        namespace = named["namespace"]
        name = named["name"]
        try:
            found = self._client.find(path_of("/api/v1/namespaces", namespace, "services", name))
            service: Mapping[str, Any] = found["spec"] if found else {}
            webhook.service = dict(service) if found else None
            if service.get("type") == "ExternalName":
                webhook.backends = self._outside(webhook, service["externalName"], port)
            elif entry := service_port(service, port):
                self._behind(webhook, namespace, name, entry.get("name", ""))
        except ApiError as error:
            webhook.error = error.brief


def service_port(service: Mapping[str, Any], port: int) -> Mapping[str, Any] | None:
    ports = (p for p in service.get("ports") or () if p.get("protocol", "TCP") == "TCP")
    return next((entry for entry in ports if entry["port"] == port), None)
