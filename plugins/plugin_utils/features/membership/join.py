"""Join new hosts, with a token that lives no longer than the joins."""

import secrets
from collections.abc import Iterator

from ...cluster.site import Site
from ...engine.plan import Step
from ...model.config import INIT
from ...render.kubeadm import render
from . import steps as membership


def steps(site: Site) -> Iterator[Step]:
    layout = site.layout
    leader = site.leader
    if site.inspection.join_tokens:
        yield membership.WithdrawLeftTokens(site.inspection.join_tokens)
    if not layout.joining:
        return
    control_plane = [name for name in layout.joining if layout.nodes[name].control_plane]
    workers = [name for name in layout.joining if not layout.nodes[name].control_plane]
    minutes = min(14 + len(layout.joining), 120)
    key = secrets.token_hex(32)

    def join(names: list[str], certificate_key: str = "") -> membership.Kubeadm:
        requests = {name: membership.request(site, name, certificate_key) for name in names}
        return membership.Kubeadm(requests, membership.leftovers(site, names), 60 * minutes)

    if layout.stale_nodes:
        yield membership.DeleteNodes(layout.leader, layout.stale_nodes)
    upload = (
        render(site.cluster, leader.host, leader.identity, INIT, key).config
        if control_plane
        else None
    )
    yield (offer := membership.OfferToken(minutes, upload))
    of_workers = join(workers)
    # etcd takes one new member at a time.
    for name in control_plane:
        step = join([name], key)
        # A running cluster's control plane is first made whole.
        step.ahead = of_workers if layout.creating else None
        yield step
    if workers:
        yield of_workers
    yield membership.WithdrawToken(offer)
