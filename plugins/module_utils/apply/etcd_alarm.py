"""Requests for a cluster whose etcd is full. They take no lock, since that would be a write."""

from __future__ import annotations

from dataclasses import dataclass

from ..commands import wait_for
from ..files import Tree
from ..findings import Refusal
from ..kube.etcd import Etcd
from ..messages import Request
from .guards import InsistOnWhole


class RequireHealthyWithoutLock(InsistOnWhole):
    """Wait until every API server and every member of etcd is healthy, but for the alarm."""

    def serve(self, tree: Tree) -> None:
        if faults := wait_for(lambda: self._faults(tree), self.patience):
            raise Refusal("\n".join(text for _node, text in faults))


@dataclass(frozen=True)
class ClearNoSpace(Request[None]):
    """Disarm the NOSPACE alarm, unless the next write would raise it again."""

    quota: int

    def serve(self, tree: Tree) -> None:
        etcd = Etcd(tree)
        size = etcd.largest_database()
        if size >= self.quota:
            raise Refusal(
                f"etcd holds {size:,} bytes, which the new quota of {self.quota:,} does not exceed.",
                "raise quota-backend-bytes further, and run site again",
            )
        etcd.clear_nospace()
