"""Renewal, names, and the day after the first year."""

import base64
import re
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from lab.home import RUNNING, wait_for

CONTROL_PLANE = ("cp1", "cp2", "cp3")
NODES = (*CONTROL_PLANE, "w1")
PORTS = [(name, port) for name in CONTROL_PLANE for port in (6443, 2379, 2380)]
PORTS += [(name, 10250) for name in NODES]
KUBELET_CLIENT = "/var/lib/kubelet/pki/kubelet-client-current.pem"


def names(certificate):
    found = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return {str(name.value) for name in found.value}


def test_names_come_and_go_with_no_outage(play, served, kubectl, probe, converged):
    ports = {
        6443: {"api.example.com", "198.51.100.7"},
        2379: {"etcd.example.com"},
        2380: {"peer.example.com"},
    }
    before = {(name, port): names(served(name, port)) for name in CONTROL_PLANE for port in ports}
    assert all("former.example.com" in old for old in before.values())

    run = play("site")
    assert run.ok, str(run)
    assert {key: names(served(*key)) for key in before} == {
        key: old - {"former.example.com"} | ports[key[1]] for key, old in before.items()
    }
    assert kubectl("--tls-server-name=api.example.com", "get", "--raw", "/readyz") == "ok"
    converged()


def test_a_renewal_costs_no_outage(play, served, started, probe, converged):
    before, began = {port: served(*port) for port in PORTS}, started(*NODES)
    kubeconfig = (RUNNING / "admin.conf").read_text()

    run = play("certificates", "--check")
    assert (run.ok, run.changed) == (True, 1), str(run)
    run = play("certificates", lockstep_renew_days=60)
    assert (run.ok, run.changed) == (True, 0), str(run)
    assert {port: served(*port) for port in PORTS} == before

    run = play("certificates")
    assert run.ok, str(run)
    assert "Certificates served by cp1, cp2 and cp3: on port 2379, 2380, 6443 and 10250" in run.text
    for port, old in before.items():
        new = served(*port)
        assert new.not_valid_after_utc > old.not_valid_after_utc
        assert names(new) == names(old)
    kept = {
        program
        for key, tick in started(*NODES).items()
        if began[key] == tick
        for program in key[1:]
    }
    assert kept == {"containerd", "kube-proxy"}
    assert (RUNNING / "admin.conf").read_text() != kubeconfig
    converged()


def test_an_external_ca_is_told_what_to_sign(play, node):
    node("cp2").check_output("mv /etc/kubernetes/pki/ca.key /root/")
    try:
        renewal, naming = play("certificates"), play("site", api_names=["other.example.com"])
    finally:
        node("cp2").check_output("mv /root/ca.key /etc/kubernetes/pki/")
    for run in (renewal, naming):
        assert (run.ok, run.changed) == (False, 0), str(run)
        assert "error[certificate-external] on cp2" in run.text
        assert "/etc/kubernetes/pki/apiserver.crt: CN=kube-apiserver, for " in run.text
    assert "other.example.com" in naming.text


def short_lived(pem, ca, key, seconds):
    old, now = x509.load_pem_x509_certificate(pem), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        ca.subject, old.subject, old.public_key(), x509.random_serial_number(),
        now - timedelta(seconds=5), now + timedelta(seconds=seconds), list(old.extensions),
    )  # fmt: skip
    new = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return re.sub(rb"(?s)-----BEGIN CERTIFICATE-.*-END CERTIFICATE-----\n", new, pem)


def test_a_cluster_that_has_expired_is_revived_and_its_pods_run_on(
    play, node, kubectl, served, witness, audit, converged
):
    before, began = witness(), datetime.now(UTC)
    config = '{"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", '
    config += '"kubernetesVersion": "1.32.3", "certificateValidityPeriod": "60s"}'
    for name in CONTROL_PLANE:
        node(name).check_output(
            "echo %s > /run/short.yaml; kubeadm certs renew all --config /run/short.yaml", config
        )
    for name in CONTROL_PLANE:
        node(name).check_output("pkill -x kube-scheduler; pkill -x kube-controller")

    def has_expired():
        return all(
            served(name, 6443).not_valid_after_utc < datetime.now(UTC) for name in CONTROL_PLANE
        )

    wait_for(has_expired, "the certificates to expire", 150)
    ca = x509.load_pem_x509_certificate(node("cp1").file("/etc/kubernetes/pki/ca.crt").content)
    key = serialization.load_pem_private_key(
        node("cp1").file("/etc/kubernetes/pki/ca.key").content, None
    )
    for name in NODES:
        pem = base64.b64encode(
            short_lived(node(name).file(KUBELET_CLIENT).content, ca, key, 1)
        ).decode()
        node(name).check_output(f"echo {pem} | base64 -d > {KUBELET_CLIENT}")
    # As after a reboot, nothing has a connection from before. w1's kubelet is left to exit by itself.
    for name in CONTROL_PLANE:
        node(name).run(
            "pkill -9 -x kube-apiserver; pkill -x etcd; sleep 2; systemctl restart kubelet"
        )
    with pytest.raises(AssertionError):
        kubectl("get", "nodes", "--request-timeout=5s")

    run = play("site")
    assert (run.ok, run.changed) == (False, 0), str(run)
    assert "whose certificates expired on" in run.text
    assert "run the playbook lockstep.kubeadm.certificates" in run.text
    assert "401" not in run.text

    run = play("certificates")
    assert run.ok, str(run)
    assert all(served(*port).not_valid_after_utc > began + timedelta(days=360) for port in PORTS)
    kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=60s")
    assert witness() == before
    assert (
        kubectl("get", "pod/witness", "-ojson")["status"]["containerStatuses"][0]["restartCount"]
        == 0
    )
    converged()
    assert audit()[0] == set()
