"""Each kubelet's resolvConf, which only its host can decide.

kubeadm puts the first host's into the ConfigMap. A node that lacks that file starts no pod.
"""

import re
from collections.abc import Sequence

import yaml

from ...module_utils.kube import configmaps
from ...module_utils.observe.facts import RESOLVED, NodeFacts
from ..inventory.model import Host
from ..model.config import JOIN, KUBELET, dig
from ..render.kubeadm import RESOLVER

PATH = (KUBELET, RESOLVER)
_PLAIN = "/etc/resolv.conf"


def named_in(text: str | None) -> str | None:
    """Only that line is parsed: this is asked for every node, and the rest may be damaged."""
    line = re.search(rf"""(?m)^["']?{RESOLVER}["']?:.*""", text or "")
    try:
        value = dig(yaml.safe_load(line[0]), RESOLVER) if line else None
    except yaml.YAMLError:
        return None
    return value if isinstance(value, str) else None


def _live(facts: NodeFacts) -> str | None:
    return named_in(facts.files.texts.get(KUBELET))


def _usual(facts: NodeFacts) -> str:
    return RESOLVED if facts.system.resolved else _PLAIN


def _is_stated(host: Host) -> bool:
    return host.configs[JOIN].get(*PATH) is not None


def is_outdated(host: Host, facts: NodeFacts) -> bool:
    """The kubelet's names a file that the host lacks, or one that the inventory has dropped."""
    live = _live(facts)
    last_stated = dig(facts.membership.record.settings, *PATH)
    if _is_stated(host) or live in (None, _usual(facts)):
        return False
    return live in (RESOLVED, last_stated)


class Resolvers:
    def __init__(self, leader: NodeFacts, control_plane: Sequence[NodeFacts]) -> None:
        shared = named_in(leader.cluster.configmaps.texts.get(configmaps.KUBELET))
        # What the ConfigMap has, and what kubeadm on a control-plane host may put there.
        self._shared = {shared, *(RESOLVED for facts in control_plane if facts.system.resolved)}
        by_hand = shared != RESOLVED and shared == _live(leader)
        dropped = dig(leader.membership.record.settings, *PATH) is not None
        self._of_new_nodes = shared if by_hand and not dropped else None

    def pinned(self, host: Host, facts: NodeFacts) -> str | None:
        """None if the inventory says it, or if kubeadm will get it right."""
        if _is_stated(host):
            return None
        wanted = _live(facts) if facts.membership.has_joined else self._of_new_nodes
        if wanted is None or is_outdated(host, facts):
            wanted = _usual(facts)
        return wanted if {_usual(facts), *self._shared} - {wanted, None} else None
