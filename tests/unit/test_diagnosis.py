import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import diagnosis
from support import write_tree


@pytest.mark.parametrize(
    ("last_second", "verdict"), [("01", "kube-controller-manager"), ("11", None)]
)
def test_a_component_that_only_waits_for_a_slow_api_server_is_no_crash_loop(
    tmp_path, monkeypatch, last_second, verdict
):
    log = f"2030-01-01T00:00:00.1Z stderr F starting\n2030-01-01T00:00:{last_second}.1Z stderr F Error: ending\n"
    folder = "kube-system_kube-controller-manager-a_1/kube-controller-manager"
    monkeypatch.setattr(
        diagnosis,
        "PODS",
        str(write_tree(tmp_path, {f"{folder}/3.log": log})),
    )
    monkeypatch.setattr(diagnosis, "_kubelet_log", lambda since: [])
    assert diagnosis.crash_looping(0) == verdict
