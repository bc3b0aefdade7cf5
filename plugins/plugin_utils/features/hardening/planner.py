"""The owners and modes that the CIS benchmark wants. Packages and kubeadm put their own back."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ....module_utils.features.hardening import Restrict
from ....module_utils.findings import is_allowed
from ....module_utils.observe.modes import ETCD_DATA, KUBELET_FILE, UNITS
from ...cluster.site import Site
from ...engine.plan import Change, Guard, Step, Summary
from ...engine.run import Run
from ...inventory import hardening, probes
from ...kubernetes import cis
from ...model.config import JOIN, KUBEADM
from ...model.located import listing

# The check that each answers.
_CHECKS = {UNITS: "4.1.1", KUBELET_FILE: "4.1.9", ETCD_DATA: "1.1.12"}


@dataclass
class RestrictFiles(Step):
    guard = Guard.OFFLINE
    requests: Mapping[str, Restrict]

    def describe(self) -> Summary:
        kinds = dict.fromkeys(kind for own in self.requests.values() for kind in own.kinds)
        changes = [Change("hardening", cis.OF_FILES[_CHECKS[kind]].title) for kind in kinds]
        title = f"Restrict files on {listing(self.requests)}"
        return Summary("harden", title, list(self.requests), reversible=False, changes=changes)

    def perform(self, run: Run) -> None:
        run.on_each(lambda host: run.ask(host, self.requests[host]), list(self.requests))


def _kinds(site: Site, name: str, renewed: bool) -> Iterator[str]:
    host = site.hosts[name]
    # With that gate, kubeadm gives etcd's folder to a user of its own.
    has_data = probes.etcd_folder(host) and not host.configs[JOIN].gates(KUBEADM).get(
        "RootlessControlPlane"
    )
    for kind, number in _CHECKS.items():
        accepted = is_allowed(hardening.CIS, number, host.settings.allow)
        wrong = any(cis.OF_FILES[number].faults(site.facts[name].modes.get(kind, ())))
        if (renewed or wrong) and not accepted and (has_data or kind != ETCD_DATA):
            yield kind


def steps(site: Site, renewed: Collection[str]) -> Iterator[Step]:
    """The hosts in `renewed` get new files from this very run."""
    requests = {}
    for name in (
        site.layout.selected if site.leader.host.settings.hardening == hardening.CIS else ()
    ):
        if kinds := list(_kinds(site, name, name in renewed)):
            requests[name] = Restrict(kinds, probes.etcd_folder(site.hosts[name]))
    if requests:
        yield RestrictFiles(requests)
