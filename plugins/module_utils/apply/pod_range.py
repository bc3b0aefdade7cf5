"""What a host remembers of the pod range that it had as an earlier node.

kubeadm reset leaves it, and a node that joins again gets another range. The bridge plugin then
refuses every pod, while the node reads Ready.
"""

from __future__ import annotations

from ..machine import Machine

_BRIDGE = "cni0"
_PORTS = f"/sys/class/net/{_BRIDGE}/brif"
# Until Flannel has written it anew, the first pod would make the bridge again with the old range.
_FLANNEL_LEASE = "/run/flannel/subnet.env"


def forget(machine: Machine) -> None:
    """For a host that is in no cluster. The plugin makes its bridge again; one that is in use stays."""
    if machine.tree.is_folder(_PORTS) and not machine.tree.names(_PORTS):
        machine.run("ip", "link", "delete", _BRIDGE, fix="install iproute2, or reboot the host")
        machine.tree.remove(_FLANNEL_LEASE)
