"""etcd dies in the very moment in which a lone control plane's kubelet restarts."""

import pytest

DROP_IN = "/run/systemd/system/kubelet.service.d/kill-etcd.conf"
KILL_ONCE = "[Service]\nExecStartPre=-/bin/sh -c 'mkdir /run/etcd-killed && pkill -9 -x etcd'\n"


@pytest.fixture
def etcd_dies_with_the_kubelet(node):
    host = node("cp1")
    host.check_output(f"mkdir -p $(dirname {DROP_IN}); printf %s > {DROP_IN}", KILL_ONCE)
    yield
    host.check_output(f"rm {DROP_IN}; systemctl daemon-reload; rmdir /run/etcd-killed")


@pytest.mark.long
@pytest.mark.usefixtures("etcd_dies_with_the_kubelet")
def test_the_step_ends_well_with_no_rollback(play, probe_of):
    probe = probe_of("192.0.2.11")
    run = play(
        "restart",
        "--limit=cp1",
        lockstep_restart="containerd,kubelet",
        lockstep_settle_seconds=3,
        lockstep_timeout=90,
    )
    away = [float(when) for when, said in probe.stop().items() if any(said)]
    print(f"The API was away for {max(away) - min(away):.0f} s.")
    assert run.ok, str(run)
