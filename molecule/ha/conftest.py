"""The running cluster, read without Lockstep's own code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from lab import network

METRICS = """
import base64, re, ssl, sys, tempfile, urllib.request
context = ssl._create_unverified_context()
if sys.argv[1].startswith("https"):
    with tempfile.NamedTemporaryFile() as pair:
        for data in re.findall(r"client-.*-data: (.*)", open("/etc/kubernetes/admin.conf").read()):
            pair.write(base64.b64decode(data))
        pair.flush()
        context.load_cert_chain(pair.name)
print(urllib.request.urlopen(sys.argv[1] + "/metrics", context=context).read().decode())
"""
CONTROL_PLANE = {"kube-apiserver": 6443, "kube-controller-manager": 10257, "kube-scheduler": 10259}
PROGRAMS = (*CONTROL_PLANE, "etcd", "kubelet", "kube-proxy", "containerd")


class Probe:
    def __init__(self, *addresses):
        command = [
            *network.INSIDE,
            sys.executable,
            Path(__file__).with_name("probe.py"),
            *addresses,
        ]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.rounds = None

    def stop(self):
        """Each round, with whether each API server was ready."""
        if self.rounds is None:
            self.rounds = json.loads(self.process.communicate()[0])
        return self.rounds


@pytest.fixture
def probe():
    """Fails the test if there was a moment with no ready API server."""
    running = Probe("192.0.2.11", "192.0.2.12", "192.0.2.13")
    yield running
    rounds = running.stop()
    print(
        f"{len(rounds)} rounds; seconds not ready: {[c.count(False) / 5 for c in zip(*rounds, strict=True)]}"
    )
    assert rounds
    assert sum(not any(answers) for answers in rounds) / 5 == 0


@pytest.fixture(scope="session")
def gate_values(node, kubectl):
    """A gate in the metrics of each component of these nodes."""

    def read(gate, *names):
        texts = {}
        for name in names:
            urls = {
                c: f"https://127.0.0.1:{port}"
                for c, port in CONTROL_PLANE.items()
                if name.startswith("cp")
            }
            for component, url in {**urls, "kube-proxy": "http://127.0.0.1:10249"}.items():
                texts[name, component] = node(name).check_output("python3 -c %s %s", METRICS, url)
            texts[name, "kubelet"] = kubectl("get", "--raw", f"/api/v1/nodes/{name}/proxy/metrics")
        pattern = re.compile(rf'kubernetes_feature_enabled\{{name="{gate}".*\}} (\d)')
        return {key: pattern.search(text)[1] == "1" for key, text in texts.items()}

    return read


@pytest.fixture(scope="session")
def started(node):
    """When each component's process began, in ticks of the clock that all nodes share."""

    def read(*names):
        found = {}
        for name in names:
            for line in node(name).run("cat /proc/[0-9]*/stat").stdout.splitlines():
                program, _, fields = line.partition("(")[2].rpartition(")")
                for known in (known for known in PROGRAMS if known[:15] == program):
                    tick = int(fields.split()[19])
                    found[name, known] = min(found.get((name, known), tick), tick)
        return found

    return read


@pytest.fixture(scope="session")
def configmaps(kubectl):
    def read():
        names = ("kubeadm-config", "kubelet-config", "kube-proxy")
        found = kubectl("-nkube-system", "get", "configmaps", *names, "-ojson")["items"]
        return {item["metadata"]["name"]: "".join(item["data"].values()) for item in found}

    return read
