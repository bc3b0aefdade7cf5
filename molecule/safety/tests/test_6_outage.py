"""A lone control plane's kubelet restarts while etcd is down and its API server is not.

These run late. Debian's containerd loses pause containers when it restarts, and each of those then
delays every start of the kubelet by six seconds.
"""

import pytest
from lab.home import wait_for

DROP_IN = "/run/systemd/system/kubelet.service.d/kill-etcd.conf"
KILL_ONCE = "[Service]\nExecStartPre=-/bin/sh -c 'mkdir /run/etcd-killed && pkill -9 -x etcd'\n"
KILL_AND_AWAIT = "pkill -9 -x etcd; sleep 1; until pgrep -x etcd; do sleep 0.2; done; sleep 3"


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


@pytest.fixture
def etcd_in_a_back_off(node, plan):
    """After its third exit in a row, the kubelet waits 40 s before the next start."""
    for _ in range(3):
        node("cp1").check_output("timeout 300 sh -c %s", KILL_AND_AWAIT)
    # For a minute or so, the API server can fail any request.
    wait_for(lambda: plan("--exit-code")["exit"] == 0, "a healthy cluster", 300)


@pytest.mark.long
@pytest.mark.usefixtures("etcd_in_a_back_off")
def test_an_etcd_that_restarts_alone_is_not_held_up_either(play):
    run = play(
        "restart",
        "--limit=cp1",
        lockstep_restart="etcd",
        lockstep_settle_seconds=3,
        lockstep_timeout=90,
    )
    assert run.ok, str(run)
