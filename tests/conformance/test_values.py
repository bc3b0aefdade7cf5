"""Lint against the real kubeadm and control plane, on valid files with one value changed.

kubeadm validates each file and writes the manifest. The component then starts with that manifest's
flags, in an empty network namespace. LOCKSTEP_MUTATIONS and LOCKSTEP_SEED choose another sample.
"""

import os
import re

import mutations
import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import rehearsal, sandbox
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes import schemas
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes.version import (
    parse_version,
)
from ansible_collections.lockstep.kubeadm.tools import binaries
from support import found, lint, run
from wire import kubeconfig

COUNT = int(os.environ.get("LOCKSTEP_MUTATIONS", "40"))
SEED = os.environ.get("LOCKSTEP_SEED", "1")


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    documents = mutations.valid("1.32.3", "ClusterConfiguration", folder).values()
    (folder / "k.yaml").write_text(yaml.safe_dump_all(documents))
    kubeadm = binaries.kubernetes("1.32.3") / "kubeadm"
    done = run(kubeadm, "init", "phase", "certs", "all", "--config", folder / "k.yaml")
    assert done.returncode == 0, done.stderr
    (folder / "policy.yaml").write_text(
        "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]"
    )
    (folder / "client.conf").write_text(
        yaml.dump(kubeconfig("https://192.0.2.11:6443", {"token": "a"}))
    )
    return folder


def manifest_flags(programs, component, file, pki):
    """None if kubeadm refuses."""
    scratch, phase = file.parent, component.removeprefix("kube-")
    words = ("init", "phase", "control-plane", phase, "--dry-run", "--config", file)
    if run("env", f"KUBEADM_INIT_DRYRUN_DIR={scratch}", programs / "kubeadm", *words).returncode:
        return None
    pod = yaml.safe_load(next(scratch.glob(f"**/{component}.yaml")).read_text())
    flags = pod["spec"]["containers"][0]["command"][1:]
    flags = [re.sub(r"/etc/kubernetes/\S+\.conf", f"{pki}/client.conf", flag) for flag in flags]
    # With a pair at hand, the other two need not make one.
    pair = [f"--tls-cert-file={pki}/apiserver.crt", f"--tls-private-key-file={pki}/apiserver.key"]
    return flags + pair


def complaint(programs, component, file, pki):
    if component is None:
        done = run(programs / "kubeadm", "config", "validate", "--config", file)
        return done.stderr if done.returncode else ""
    if (flags := manifest_flags(programs, component, file, pki)) is None:
        return "kubeadm writes no manifest"
    done = sandbox.start(Machine(), component, str(programs / component), flags)
    assert done, "this test needs network namespaces"
    return rehearsal._complaint(done) if done.code else ""


@pytest.mark.parametrize("version", ["1.32.3", "1.34.3"])
def test_no_error_where_the_binaries_accept_and_one_where_they_refuse(
    version, programs, pki, tmp_path
):
    false, missed, refused = [], [], 0
    sample = mutations.sample(version, parse_version(version).minor, pki, SEED, COUNT)
    for number, (title, component, documents) in enumerate(sample):
        folder = tmp_path / str(number)
        errors = found(lint(folder, yaml.safe_dump_all(documents), f"--kubernetes={version}"))
        said = complaint(programs, component, folder / "k.yaml", pki)
        refused += bool(said)
        if errors and not said:
            false.append(f"false error: {title}: {errors}")
        elif said and not errors:
            missed.append(f"missed: {title}: {said[-250:].strip()}")
    caught = refused - len(missed)
    print(
        *false,
        *missed,
        f"{version}: {len(sample)} files, {caught} of {refused} refusals found",
        sep="\n",
    )
    assert len(sample) / 4 < refused < len(sample) * 3 / 4
    assert false == []
    assert caught >= 0.95 * refused


@pytest.mark.parametrize(
    ("component", "more", "says"),
    [
        ("kube-apiserver", ["--etcd-servers=https://127.0.0.1:1"], ""),
        ("kube-apiserver", ["--audit-policy-file=/comes/with/the/change"], ""),
        ("kube-apiserver", ["--max-requests-inflight=many"], "many"),
        ("kube-apiserver", ["--authorization-mode=rbac"], "rbac"),
        ("kube-apiserver", ["--enable-admission-plugins=PodSecurityPolicy"], "PodSecurityPolicy"),
        ("kube-apiserver", ["--oidc-issuer-url=https://a.example"], "oidc-client-id"),
        ("kube-apiserver", ["--tls-min-version=VersionTLS99", "--logging-format=json"], "VersionTLS99"),
        ("kube-controller-manager", ["--leader-elect-lease-duration=5s"], "leaseDuration"),
        ("kube-scheduler", ["--tls-cipher-suites=AES128-SHA"], "AES128-SHA"),
    ],
)  # fmt: skip
def test_the_rehearsal_finds_more_than_the_parser_and_writes_nothing(
    pki, tmp_path, component, more, says
):
    programs, file = binaries.kubernetes("1.32.3"), tmp_path / "k.yaml"
    file.write_text((pki / "k.yaml").read_text())
    flags = manifest_flags(programs, component, file, pki)
    if component == "kube-apiserver":
        flags += [
            f"--audit-log-path={tmp_path}/audit.log",
            f"--audit-policy-file={pki}/policy.yaml",
        ]
    said = rehearsal.static_pod(Machine(), component, str(programs / component), flags + more)
    assert says in said if says else said == ""
    assert not (tmp_path / "audit.log").exists()


@pytest.mark.parametrize(
    ("more", "says"), [([], ""), (["--heartbeat-interval=1000"], "election-timeout")]
)
def test_a_member_that_joined_etcd_is_rehearsed_without_its_peers(more, says, monkeypatch):
    # Or the test might end before etcd has looked for them.
    monkeypatch.setattr(sandbox, "_LAST_WORD", 2)
    flags = [
        "--name=b",
        "--initial-advertise-peer-urls=http://192.0.2.12:2380",
        "--initial-cluster=a=http://192.0.2.11:2380,b=http://192.0.2.12:2380",
        "--initial-cluster-state=existing",
        "--listen-peer-urls=http://0.0.0.0:2380",
        "--listen-client-urls=http://0.0.0.0:2379",
        "--advertise-client-urls=http://192.0.2.12:2379",
        "--logger=zap",
    ]
    said = rehearsal.static_pod(Machine(), "etcd", str(binaries.etcd()), flags + more)
    assert says in said if says else said == ""


def test_a_real_etcd_agrees_on_the_types_of_the_flags_that_it_has():
    asked = 0
    for flag, kind in schemas.etcd_flags()["3.5"].items():
        said = run(binaries.etcd(), f"--{flag}=x", "--version").stderr
        if "flag provided but not defined" not in said and kind != "string":
            asked += 1
            assert re.search("invalid (boolean )?value", said), flag
            good = {"bool": "true", "duration": "1s"}.get(kind, "1")
            assert run(binaries.etcd(), f"--{flag}={good}", "--version").returncode == 0, flag
    assert asked > 30
