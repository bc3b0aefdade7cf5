"""Which starts of containerd would lose the containers that run."""

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.containerd import CONFIG
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import runtime_state
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.located import Place

V2, V3 = "version = 2\n", "version = 3\n"
ENGINE = '[plugins."io.containerd.grpc.v1.cri".containerd'
SYSTEMD = f"{ENGINE}.runtimes.runc.options]\nSystemdCgroup = true\n"
OTHER = V2 + 'root = "/other"\n'
USUAL_ROOT = {"root": ["/var/lib/containerd"]}


@pytest.mark.parametrize(
    ("present", "text", "facts", "subjects"),
    [
        (V2, OTHER, {}, {"root"}),
        (OTHER, V2, {}, {"root"}),
        (V2, V2 + 'root = "/var/lib/containerd/"\nstate = "/var/run/containerd"', {}, set()),
        (V2, V2 + 'state = "/s"\n[grpc]\naddress = "/s/containerd.sock"', {}, {"state", "address"}),
        (V2, V2 + f'{ENGINE}]\nsnapshotter = "native"', {}, {"snapshotter"}),
        (V3, V3 + '[plugins."io.containerd.cri.v1.images"]\nsnapshotter = "native"', {}, {"snapshotter"}),
        (V2, V2 + '[plugins."io.containerd.snapshotter.v1.overlayfs"]\nroot_path = "/o"', {}, {"overlayfs.root_path"}),
        (V2, V2 + SYSTEMD, {}, {"SystemdCgroup"}),
        # A new runtime has no containers yet.
        (V2, V2 + f'{ENGINE}.runtimes.gpu]\nsnapshotter = "native"\noptions = {{SystemdCgroup = true}}', {}, set()),
        (V2 + SYSTEMD, V2 + f'{ENGINE}]\ndefault_runtime_name = "gpu"\n' + SYSTEMD + SYSTEMD.replace("runc", "gpu"), {}, set()),
        # An edit by hand may be undone, and not put into effect.
        (OTHER, OTHER, {"in_use": USUAL_ROOT}, {"root"}),
        (OTHER, V2, {"in_use": USUAL_ROOT}, set()),
        (V2, V2, {"in_use": USUAL_ROOT, "effective": OTHER}, {"root"}),
        (OTHER, OTHER, {"in_use": USUAL_ROOT, "command": {"resolved": {"/var/lib/containerd": "/other"}}}, set()),
        (V2, V2, {"command": {"running": [], "next": ["--root", "/other"]}}, {"root"}),
        (V2, OTHER, {"command": {"running": ["--root=/data"], "next": ["--root=/data"]}}, set()),
        # A host that has not joined is free, once no pod runs on it.
        (V2, OTHER, {"joined": False}, set()),
        (V2, OTHER, {"joined": False, "in_use": USUAL_ROOT}, {"root"}),
    ],
)  # fmt: skip
def test_a_start_with_another_place_for_the_containers_is_refused(present, text, facts, subjects):
    observed = {"joined": True, "files": {CONFIG: present}, **facts}
    assert {f.subject for f in runtime_state.refusals(Place(), observed, text)} == subjects


def test_containerds_own_reading_shows_what_an_import_brings():
    observed = {"joined": True, "files": {CONFIG: V2}, "effective": V2}
    (finding,) = runtime_state.refusals(Place(), observed, V2 + 'imports = ["/a.toml"]', OTHER)
    assert (finding.code, finding.subject) == ("change-refused", "root")
