"""The running system, read without Lockstep's own code."""

import contextlib

import pytest
from lab.home import wait_for

METRICS = {
    "kube-apiserver": "https://127.0.0.1:6443/metrics",
    "kube-controller-manager": "https://127.0.0.1:10257/metrics",
    "kube-scheduler": "https://127.0.0.1:10259/metrics",
    "kubelet": "https://127.0.0.1:10250/metrics",
    "kube-proxy": "http://127.0.0.1:10249/metrics",
}


@pytest.mark.parametrize("component", METRICS)
def test_the_component_runs_with_the_gate(fetch, component):
    def answers():
        with contextlib.suppress(AssertionError):
            return fetch("solo", METRICS[component])

    wait_for(answers, f"{component} to answer", 120)
    line = 'kubernetes_feature_enabled{name="InPlacePodVerticalScaling",stage="ALPHA"} 1'
    assert line in fetch("solo", METRICS[component]).splitlines()


def test_the_filter_and_the_module_wrote_the_same(node):
    assert node("solo").run("cmp /root/kubeadm.yaml /root/from-filter.yaml").succeeded


def test_both_sysctls_are_set_and_systemd_reads_the_exact_one(node):
    solo = node("solo")
    assert solo.check_output("sysctl -n net.ipv4.ip_forward net.core.somaxconn").split() == [
        "1",
        "8192",
    ]
    stored = solo.check_output("/usr/lib/systemd/systemd-sysctl --cat-config").splitlines()
    assert "net.ipv4.ip_forward = 1" in stored
