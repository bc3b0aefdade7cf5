"""Reading a running cluster. Every request is a GET."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ..kube import configmaps, signing
from ..kube.client import ApiError, Client
from . import components, vitals, webhooks
from .membership import CONTROL_PLANE_LABEL
from .observed import API_SERVER, KUBE_PROXY, KUBELET, Instance, Observed, Webhook

SECONDS = 8.0
AT_ONCE = 64
Progress = Callable[[int, int], None]


@contextlib.contextmanager
def _or_unread(observed: Observed, name: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        observed.unread[name] = error.brief


def _find_control_plane(client: Client, observed: Observed) -> list[Instance]:
    try:
        return components.control_plane(client, observed.nodes)
    except ApiError as error:
        return components.unlisted_control_plane(error.brief)


def _find_the_rest(client: Client, observed: Observed) -> None:
    observed.instances += [Instance(n.name, KUBELET, n.version) for n in observed.nodes]
    with _or_unread(observed, "kube-proxy's pods"):
        observed.instances += components.kube_proxies(client, observed.nodes)
    has_proxy = any(instance.component == KUBE_PROXY for instance in observed.instances)
    for name, key in configmaps.KEYS.items():
        with _or_unread(observed, name):
            if has_proxy or name != KUBE_PROXY:
                found = client.get(f"/api/v1/namespaces/{components.SYSTEM}/configmaps/{name}")
                observed.config_maps[name] = found.get("data", {}).get(key, "")
                if (noted := configmaps.notes_of(found).get(configmaps.BACKED_UP, "")).isdecimal():
                    observed.backed_up = int(noted)
    with _or_unread(observed, "etcd's pods"):
        observed.etcd = list(vitals.etcd_pods(client))


def _pass_over_held(observed: Observed) -> None:
    observed.held = {node.name: node.held for node in observed.nodes if node.held}
    observed.nodes = [node for node in observed.nodes if not node.held]
    observed.instances = [own for own in observed.instances if own.node not in observed.held]
    observed.etcd = [member for member in observed.etcd if member.node not in observed.held]


def _follow_together(follower: webhooks.Follower, alike: Sequence[Webhook]) -> None:
    follower.follow(first := alike[0])
    for other in alike[1:]:
        other.error = first.error
        other.service = first.service
        other.backends = first.backends
        other.endpoints = first.endpoints
        other.ready = first.ready


def _ask_all(client: Client, observed: Observed, seconds: float, progress: Progress) -> None:
    asker = components.ComponentReader(client, observed, seconds)
    follower = webhooks.Follower(client, observed, seconds)
    # An operator often has dozens of webhooks on one server.
    by_server: dict[Any, list[Webhook]] = {}
    for webhook in observed.webhooks:
        in_cluster = "service" in webhook.spec["clientConfig"]
        key = webhooks.destination(webhook), webhooks.bundle(webhook), in_cluster
        by_server.setdefault(key, []).append(webhook)
    proxies = [i for i in observed.instances if i.component == KUBE_PROXY]
    others = [i for i in observed.instances if i.component != KUBE_PROXY]
    total = len(by_server) + len(observed.instances) + len(observed.etcd)
    done = itertools.count(1)
    pool = ThreadPoolExecutor(AT_ONCE)

    def start(job: Callable[..., None], *arguments: Any) -> Future[None]:
        future = pool.submit(job, *arguments)
        future.add_done_callback(lambda _: progress(next(done), total))
        return future

    # What will probably use its whole time limit begins first, and so costs no time of its own:
    # the nodes that are not Ready, and later kube-proxy wherever the kubelet is still silent.
    try:
        jobs = [start(_follow_together, follower, alike) for alike in by_server.values()]
        jobs += [start(vitals.ask, client, member, seconds) for member in observed.etcd]
        quick = {node.name for node in observed.nodes if not node.trouble}
        jobs += [start(asker.ask, i) for i in sorted(others, key=lambda i: i.node in quick)]
        pool.submit(bool).result()  # By its turn, all of those have begun.
        quick = {instance.node for instance in others if instance.gates}
        jobs += [start(asker.ask, i) for i in sorted(proxies, key=lambda i: i.node in quick)]
        for job in jobs:
            job.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _may_have_requests(observed: Observed) -> bool:
    """A kubelet that waits for its first certificate fails every handshake."""
    kubelets = (instance for instance in observed.instances if instance.component == KUBELET)
    return any(
        (kubelet.settings or {}).get("serverTLSBootstrap") or "tls: internal error" in kubelet.error
        for kubelet in kubelets
    )


def observe(
    client: Client,
    seconds: float = SECONDS,
    progress: Progress = lambda done, total: None,
    only_webhooks: bool = False,
) -> Observed:
    """`seconds` is the time that each instance has. Raises ApiError if nothing can be read."""
    observed = Observed(client.server)
    if only_webhooks:
        observed.webhooks = list(webhooks.listed(client))
        with contextlib.suppress(ApiError):
            listed = client.each("/api/v1/nodes", labelSelector=CONTROL_PLANE_LABEL)
            observed.nodes = list(map(components.read_node, listed))
        found = _find_control_plane(client, observed)
        observed.instances = [i for i in found if i.component == API_SERVER]
    else:
        observed.nodes = [components.read_node(item) for item in client.each("/api/v1/nodes")]
        observed.instances = _find_control_plane(client, observed)
        _find_the_rest(client, observed)
        _pass_over_held(observed)
        with _or_unread(observed, "the webhooks"):
            observed.webhooks = list(webhooks.listed(client))
    _ask_all(client, observed, seconds, progress)
    if _may_have_requests(observed):
        with _or_unread(observed, "the kubelets' signing requests"):
            observed.signing_requests = {r.name: r.user for r in signing.pending(client)}
    return observed
