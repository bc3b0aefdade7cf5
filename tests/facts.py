"""Hosts' facts, as node_facts gives them."""

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.compare import record
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Identity
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render import containerd as runtime


def fresh(name, **changes):
    address = f"192.0.2.{name[-1]}{len(name)}"
    return {
        "hostname": name, "addresses": [address], "default_addresses": {"4": address, "6": None},
        "state": "fresh", "remains": [], "record": None, "ca": None, "offset": (0, 1),
        "fingerprint": None, "server": None,
        "distribution": "Debian", "apt": True, "systemd": True, "cgroup": 2, "swap": [], "cni_configs": [],
        "versions": dict.fromkeys(("kubeadm", "kubelet", "kubectl", "containerd")),
        "containerd": {"version": None, "pause": None, "files": {runtime.CONFIG: None}},
        **changes,
    }  # fmt: skip


def member(model, name, **changes):
    facts, host, mode = fresh(name), model.hosts[name], "init" if name == "cp1" else "join"
    settings = record.settings(host, Identity(name, tuple(facts["addresses"])), mode)
    facts["containerd"]["files"] = runtime.files(
        runtime.wanted(model.cluster, host, facts["containerd"]), facts["containerd"]
    )
    return facts | {
        "state": "member", "ca": "ours", "cluster": {"nodes": {}},
        "versions": dict.fromkeys(facts["versions"], str(model.cluster.version)),
        "record": {"mode": mode, "settings": settings, "ca": "ours"}, **changes,
    }  # fmt: skip
