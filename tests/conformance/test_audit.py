"""The audit calls a flag a hand edit only if the real kubeadm would not have written it."""

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.commands import parse_flags
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import Instance
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import drift
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import process
from support import inventory, rendered, run

EXTERNAL = {
    "endpoints": ["https://192.0.2.5:2379"],
    "caFile": "/e/ca",
    "certFile": "/e/c",
    "keyFile": "/e/k",
}
UNUSUAL = {
    "pod_subnet": "10.244.0.0/16,fd00:1::/56",
    "service_subnet": "10.96.0.0/16,fd00:2::/112",
    "cluster_configuration": {"etcd": {"external": EXTERNAL}},
    "extra_args": {
        "kube-apiserver": {"authorization-mode": "RBAC,Node", "enable-admission-plugins": "AlwaysPullImages", "audit-log-format": ""},
        "kube-scheduler": {"bind-address": "0.0.0.0"},
    },
}  # fmt: skip


@pytest.mark.parametrize("variables", [{}, UNUSUAL], ids=["plain", "unusual"])
def test_kubeadms_own_manifests_have_no_hand_edit(version, programs, tmp_path, variables):
    model = inventory(
        {"cp1": {"node_address": "192.0.2.1"}}, kubernetes_version=version, **variables
    )
    (tmp_path / "k.yaml").write_text(rendered(model).config)
    scratch = f"KUBEADM_INIT_DRYRUN_DIR={tmp_path}"
    done = run("env", scratch, programs / "kubeadm", "init", "phase", "control-plane", "all", "--dry-run", "--config", tmp_path / "k.yaml")  # fmt: skip
    for component in process.KUBEADMS_OWN:
        (path,) = list(tmp_path.rglob(f"{component}.yaml")) or pytest.fail(done.stderr)
        flags = parse_flags(yaml.safe_load(path.read_text())["spec"]["containers"][0]["command"])
        config = drift.config_of(model.nodes[0])
        assert process.against(Instance("cp1", component, flags=flags), config) == []
        edited = Instance("cp1", component, flags=flags | {"v": ["2"]})
        assert process.against(edited, config) == [(("args", component, "v"), ["2"], None, False)]
