"""Make a cluster on its first host."""

from collections.abc import Iterator

from ..compare.site import Site
from ..run.plan import Step
from ..steps import membership


def steps(site: Site) -> Iterator[Step]:
    first = site.layout.leader
    if site.layout.creating:
        yield membership.Kubeadm(
            {first: membership.request(site, first)}, membership.leftovers(site, [first])
        )
