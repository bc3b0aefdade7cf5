"""What the tests of this scenario share. They run in order, on one cluster."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.lockstep.kubeadm.tools import binaries
from lab import network, registry
from lab.home import RUNNING, WEB, run, write

SERVERS = {"cp1": "192.0.2.11", "cp2": "192.0.2.12", "cp3": "192.0.2.13"}
# What earlier tests have added to the inventory.
ADDED = RUNNING / "added.json"


def serve_chart():
    """The lab's network plugin. Like Cilium's, it renders differently each time."""
    chart, objects = (
        RUNNING / "lab-network",
        (Path(__file__).parents[1] / "shared/network.yml").read_text(),
    )
    objects = objects[objects.index("apiVersion: v1\nkind: ServiceAccount") :]
    objects = objects.replace("namespace: lab-network", 'namespace: "{{ .Release.Namespace }}"')
    write(
        chart / "templates/network.yaml",
        objects.replace("lab.test/network:1", "{{ .Values.image }}"),
    )
    note = 'data: {note: "{{ .Values.note }}", random: "{{ randAlpha 9 }}"}'
    write(
        chart / "templates/note.yaml",
        f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: note}}\n{note}",
    )
    write(chart / "Chart.yaml", "apiVersion: v2\nname: lab-network\nversion: 1.0.0\n")
    run(binaries.helm(), "package", chart, "--destination", WEB / "charts")
    run(binaries.helm(), "repo", "index", WEB / "charts")


@pytest.fixture(scope="session", autouse=True)
def surroundings():
    """The registry, the chart's repository, and a helm that is on the lab's network."""
    if not ADDED.exists():
        registry.start("1.32.3")
        serve_chart()
        script = (
            f'#!/bin/sh\nexec {" ".join(network.INSIDE)} env no_proxy="*" {binaries.helm()} "$@"\n'
        )
        write(RUNNING / "bin/helm", script, 0o755)
        ADDED.write_text(json.dumps({"variables": {}, "hosts": {}}))
    os.environ["PATH"] = f"{RUNNING}/bin:{os.environ['PATH']}"


@pytest.fixture
def play(play):
    """With `keep`, the variables and the `workers` stay in the inventory for the later tests.

    The `consent` to remove protections is for this run alone.
    """

    def call(name, *options, keep=False, workers=None, wait=True, consent=(), **variables):
        added = json.loads(ADDED.read_text())
        added = {
            "variables": added["variables"] | variables,
            "hosts": added["hosts"] | (workers or {}),
        }
        if keep:
            ADDED.write_text(json.dumps(added))
        more = {"kube_node": {"hosts": added["hosts"]}} if added["hosts"] else None
        if consent:
            added["variables"]["lockstep_allow"] = [f"protection-removed:{s}" for s in consent]
        return play(name, *options, more=more, wait=wait, **added["variables"])

    return call


@pytest.fixture
def site(play):
    def call(*options, **variables):
        run = play("site", *options, keep=True, **variables)
        assert run.ok, str(run)
        return run

    return call


@pytest.fixture
def refused(play, started):
    """The text of a run that fails and restarts nothing."""

    def call(name="site", **variables):
        before = {
            key: tick for key, tick in started(*SERVERS).items() if key[1] == "kube-apiserver"
        }
        run = play(name, **variables)
        assert (run.ok, run.changed) == (False, 0), str(run)
        assert before.items() <= started(*SERVERS).items()
        return run.text

    return call


@pytest.fixture
def converged(site):
    def check():
        run = site("--diff")
        assert (run.changed, run.warnings) == (0, set()), str(run)

    return check


@pytest.fixture
def audit(play, tmp_path):
    def read():
        run = play("audit", lockstep_audit_reports=[f"{tmp_path}/a.json"])
        assert (tmp_path / "a.json").exists(), str(run)
        report = json.loads((tmp_path / "a.json").read_text())
        # This scenario takes no backup.
        found = (
            f
            for f in report["findings"]
            if f["severity"] != "note" and f["code"] != "backup-missing"
        )
        return report | {"found": {(f["code"], f["subject"], f["host"]) for f in found}}

    return read


@pytest.fixture(scope="session")
def through(kubectl):
    """kubectl's answers from each API server: its output, or its complaint."""

    def call(*words):
        answers = []
        for address in SERVERS.values():
            try:
                answers.append(kubectl(f"--server=https://{address}:6443", *words))
            except AssertionError as complaint:
                answers.append(str(complaint))
        return answers

    return call


@pytest.fixture(scope="session")
def try_privileged(through):
    """What each API server says to a privileged pod."""
    pod = ("trial", "--image=lab.test/busybox:1", "--privileged")
    return lambda: through("run", *pod, "--dry-run=server")


@pytest.fixture(scope="session")
def stored(node):
    """How each Secret begins in etcd, by etcd's own client."""

    def read():
        for name in ("ca.crt", "server.crt", "server.key"):
            write(
                RUNNING / "etcd" / name,
                node("cp1").file(f"/etc/kubernetes/pki/etcd/{name}").content,
            )
        tls = {"cacert": "ca.crt", "cert": "server.crt", "key": "server.key"}
        options = [f"--{flag}={RUNNING}/etcd/{name}" for flag, name in tls.items()]
        command = [
            binaries.etcd().with_name("etcdctl"),
            "--endpoints=https://192.0.2.11:2379",
            *options,
        ]
        text = run(
            *network.INSIDE,
            "env",
            "no_proxy=*",
            *command,
            "get",
            "/registry/secrets/",
            "--prefix",
            "-wjson",
        )
        values = [base64.b64decode(entry["value"]) for entry in json.loads(text)["kvs"]]
        return {
            v.split(b":")[4].decode() if v.startswith(b"k8s:enc:secretbox:") else "clear"
            for v in values
        }

    return read


@pytest.fixture
def secrets_probe():
    """Fails the test if a ready API server could not read a Secret that another had written."""
    script = Path(__file__).with_name("secrets_probe.py")
    command = [*network.INSIDE, sys.executable, script, RUNNING / "admin.conf", *SERVERS.values()]
    running = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    yield
    seen = json.loads(running.communicate()[0])
    print(f"Secrets: {seen['writes']} writes, {seen['reads']} reads, {len(seen['failed'])} failed")
    assert seen["failed"] == []
    assert min(seen["reads_by_server"].values()) > 20
