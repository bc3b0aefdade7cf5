"""The guard between two steps, against an API server that is ready and has lost part of etcd."""

import signal

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import guards
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube import lock, storage
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    ADMIN_CONF,
    manifest,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.client import connect
from support import write_tree


@pytest.fixture(scope="module")
def second_etcd(plane):
    """Pausing it is to one resource what the back-off after a restart of etcd is, without chance."""
    return plane.start_etcd("second")


@pytest.fixture(scope="module")
def server(plane, second_etcd):
    apart = f"--etcd-servers-overrides=policy/poddisruptionbudgets#{second_etcd[0]}"
    beta = "--runtime-config=admissionregistration.k8s.io/v1beta1=true"
    return plane.api_server("guard", apart, beta).wait()


@pytest.fixture
def guard(server, plane, tmp_path):
    files = {
        ADMIN_CONF: server.admin_conf(),
        manifest("kube-apiserver"): f"- --etcd-servers={plane.etcd}\n",
    }
    machine = Machine(str(write_tree(tmp_path, files)))
    leader = guards.Leader("cp1", {"cp1": server.url}, lock.Claim("run", None, 60), 60)
    return lambda patience: guards.RequireHealthyControlPlane(leader, (), patience).serve(machine)


def test_a_server_is_not_ready_while_one_resource_hangs(guard, server, second_etcd):
    second_etcd[1].send_signal(signal.SIGSTOP)
    try:
        assert server.kubectl("get", "--raw", "/readyz").stdout == "ok"
        with pytest.raises(Refusal, match=r"cp1 is not ready: .*poddisruptionbudgets") as refused:
            guard(patience=0)
    finally:
        second_etcd[1].send_signal(signal.SIGCONT)
    assert [finding.subject for finding in refused.value.findings] == ["cp1"]
    guard(patience=60)


def test_the_guard_asks_no_extension_and_no_beta_version(guard, server):
    """An extension may be down, and the check before an upgrade reports who uses old versions."""
    spec = {
        "group": "metrics.k8s.io",
        "version": "v1",
        "service": {"namespace": "kube-system", "name": "absent"},
        "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    server.create({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.metrics.k8s.io"}, "spec": spec})  # fmt: skip
    guard(patience=60)
    asked = " ".join(event["requestURI"] for event in server.requests_of_lockstep())
    assert "/api/v1/nodes/" in asked
    assert "/apis/admissionregistration.k8s.io/v1/" in asked
    for word in ("metrics.k8s.io", "beta", "componentstatuses"):
        assert word not in asked


def test_a_server_is_not_ready_if_it_answers_with_an_error(server):
    """It lets anyone ask for /readyz, and this user for nothing else."""
    with connect(server.kubeconfig("nobody")) as api:
        assert api.raw("/readyz") == b"ok"
        assert "gave 403" in storage.fault_of(Machine(), server.url, api.access)
