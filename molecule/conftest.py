"""Fixtures for the scenarios that have nodes. They read the running system without Lockstep's code."""

import functools
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import testinfra
from ansible_collections.lockstep.kubeadm.tools import binaries
from cryptography import x509
from lab import containers, control, network
from lab.home import RUNNING, SSH_CONFIG

FETCH = """
import base64, re, ssl, sys, tempfile, urllib.request
context = ssl._create_unverified_context()
if sys.argv[1].startswith("https"):
    with tempfile.NamedTemporaryFile() as pair:
        for data in re.findall(r"client-.*-data: (.*)", open("/etc/kubernetes/admin.conf").read()):
            pair.write(base64.b64decode(data))
        pair.flush()
        context.load_cert_chain(pair.name)
print(urllib.request.urlopen(sys.argv[1], context=context).read().decode())
"""
CONTROL_PLANE = {"kube-apiserver": 6443, "kube-controller-manager": 10257, "kube-scheduler": 10259}
PROGRAMS = (*CONTROL_PLANE, "etcd", "kubelet", "kube-proxy", "containerd")


def pytest_runtest_logreport(report):
    """For the end of `make e2e`."""
    if report.failed:
        path = Path(__file__).parents[1] / "build/e2e-failures.txt"
        path.parent.mkdir(exist_ok=True)
        causes = [line[:600] for line in report.longreprtext.splitlines() if line.startswith("E ")]
        with path.open("a") as file:
            print(*causes[:30], f"ERROR: {report.nodeid} has failed", sep="\n", file=file)


@pytest.fixture(scope="session")
def node():
    """A testinfra host, as root, by its name."""
    return functools.cache(
        lambda name: testinfra.get_host(f"ssh://lab-{name}", ssh_config=str(SSH_CONFIG), sudo=True)
    )


@pytest.fixture(scope="session")
def kubectl():
    """kubectl on the controller, with the kubeconfig that site wrote there."""

    def call(*words, stdin=None, kubeconfig=RUNNING / "admin.conf"):
        command = [
            *network.INSIDE,
            binaries.kubernetes("1.32.3") / "kubectl",
            "--kubeconfig",
            kubeconfig,
        ]
        done = subprocess.run(
            [*command, *words], input=stdin, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "-ojson" in words else done.stdout

    return call


@pytest.fixture(scope="session")
def taints(kubectl):
    """Reads a node's, less those that Kubernetes lifts some seconds after the node is Ready."""

    def read(name):
        found = kubectl("get", f"node/{name}", "-ojson")["spec"].get("taints", ())
        return [taint for taint in found if taint["key"] != "node.kubernetes.io/not-ready"]

    return read


@pytest.fixture(scope="session")
def pod(kubectl):
    """Starts a script in a pod on a node, and waits until it is ready."""

    def start(name, on, script, **container):
        spec = {
            "name": name,
            "image": "lab.test/busybox:1",
            "command": ["busybox", "sh", "-c", script],
            **container,
        }
        body = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {"app": name}},
        }
        body["spec"] = {"nodeSelector": {"kubernetes.io/hostname": on}, "containers": [spec]}
        kubectl("apply", "-f-", stdin=json.dumps(body))
        kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")

    return start


STREAMS = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


def scenario_of(request):
    return next(p for p in request.path.parents if (p / "molecule.yml").exists())


def environment():
    """A user's, without what molecule sets for Ansible, or the options of this pytest."""
    ours = ("ANSIBLE_", "PYTEST_ADDOPTS")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    # A shared connection to a destroyed node hangs for a quarter of an hour. Its socket goes with
    # the lab, or the next scenario's node of that name would be unreachable.
    return kept | {"ANSIBLE_SSH_CONTROL_PATH_DIR": str(RUNNING / "connections")}


class Run:
    def __init__(self, done):
        self.ok, self.text = done.returncode == 0, done.stdout
        recap = self.text.rpartition("PLAY RECAP")[2]
        self.changed = sum(map(int, re.findall(r"changed=(\d+)", recap)))
        # The lab's Kubernetes is past its end of life.
        self.warnings = set(re.findall(r"warning\[([a-z-]+)\]", self.text)) - {"end-of-life"}

    def __str__(self):
        lines = [line for line in self.text.splitlines() if not re.match(r"skipping: |$", line)]
        return "\n".join(line[:1500] for line in lines[-25:])


@pytest.fixture
def play(request, tmp_path):
    """Runs a playbook on the scenario's inventory, with `more` as a second inventory."""
    scenario = scenario_of(request)

    def call(
        name,
        *options,
        more=None,
        wait=True,
        inventory=scenario / "inventory",
        env=None,
        **variables,
    ):
        command = [
            "ansible-playbook",
            "-i",
            inventory,
            name if isinstance(name, Path) else f"lockstep.kubeadm.{name}",
            *options,
        ]
        if more:
            (tmp_path / "more.json").write_text(json.dumps(more))
            command += ["-i", tmp_path / "more.json"]
        command += ["-e", json.dumps(variables)]
        if not wait:
            return subprocess.Popen(
                command, env=environment() | (env or {}), start_new_session=True, **STREAMS
            )
        done = subprocess.run(
            command,
            env=environment() | (env or {}),
            text=True,
            check=False,
            cwd=tmp_path,
            **STREAMS,
        )
        with (tmp_path / "ansible.log").open("a") as log:
            log.write(done.stdout)
        return Run(done)

    return call


@pytest.fixture
def kill():
    """Ends a run as a power cut would, once kubeadm has made a file. Gives kubeadm's arguments.

    A join can be over a second later, so the node itself watches, and holds kubeadm still.
    """

    def call(running, host, once):
        hold = f"until test -e {once}; do sleep 0.02; done; pkill -STOP -x kubeadm"
        host.check_output("timeout 240 sh -c %s", hold)
        arguments = host.check_output("ps -C kubeadm -o args=")
        os.killpg(running.pid, signal.SIGKILL)
        host.check_output("kill -9 $(ps -C kubeadm -o ppid=,pid=)")
        running.communicate()
        return arguments

    return call


@pytest.fixture
def cut_off():
    """Ends a playbook, and a node's own job with its kubeadm, as a power cut would."""

    def call(running, host):
        os.killpg(running.pid, signal.SIGKILL)
        host.run("pkill -9 -x python3; pkill -9 -x kubeadm")
        running.communicate()
        journal = json.loads(host.file("/var/lib/lockstep/change/journal.json").content)
        assert journal["state"] == "applying"
        return journal

    return call


@pytest.fixture
def checks(request):
    """Runs the checks that ship as a pytest plugin, as a user does."""

    def call(*options):
        command = [
            "pytest",
            "-v",
            "-pno:cacheprovider",
            "--lockstep-inventory",
            scenario_of(request) / "inventory",
            *options,
        ]
        return Run(
            subprocess.run(command, env=environment(), text=True, check=False, cwd="/", **STREAMS)
        )

    return call


@pytest.fixture(scope="session")
def state(node):
    """What must stay the same when a run changes nothing: files, and the network's sysctls."""

    def read(*names):
        files = (
            "find /etc /opt /usr /var/lib/dpkg /var/lib/apt /var/lib/lockstep -xdev ! -type d "
            "-printf '%p %s %T@\\n'"
        )
        return [
            node(name)
            .run(f"{files} | sort; sysctl -a -r 'forward$|somaxconn|keepalive|bridge-nf'")
            .stdout
            for name in names
        ]

    return read


@pytest.fixture(scope="session")
def fetch(node):
    """A URL as a node sees it, with its admin's certificate."""
    return lambda name, url: node(name).check_output("python3 -c %s %s", FETCH, url)


@pytest.fixture
def plan(request):
    """`lockstep plan` on the scenario's inventory: its JSON, with its `exit` code."""

    def call(*options, **variables):
        inventory = scenario_of(request) / "inventory"
        command = [
            "lockstep",
            "plan",
            "-i",
            inventory,
            "--format=json",
            *options,
            "-e",
            json.dumps(variables),
        ]
        done = subprocess.run(
            command, env=environment(), capture_output=True, text=True, check=False
        )
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"exit": done.returncode}

    return call


def metrics(fetch, kubectl, names):
    texts = {}
    for name in names:
        urls = {
            c: f"https://127.0.0.1:{port}"
            for c, port in CONTROL_PLANE.items()
            if name.startswith("cp")
        }
        for component, url in {**urls, "kube-proxy": "http://127.0.0.1:10249"}.items():
            texts[name, component] = fetch(name, f"{url}/metrics")
        texts[name, "kubelet"] = kubectl("get", "--raw", f"/api/v1/nodes/{name}/proxy/metrics")
    return texts


@pytest.fixture(scope="session")
def gate_values(fetch, kubectl):
    """A gate in the metrics of each component of these nodes."""

    def read(gate, *names):
        texts = metrics(fetch, kubectl, names)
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


class Probe:
    """Asks from outside the nodes, and not with Lockstep's own code."""

    def __init__(self, *targets):
        command = [
            *network.INSIDE,
            sys.executable,
            Path(__file__).with_name("shared") / "probe.py",
            *targets,
        ]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.rounds = None

    def stop(self):
        """By the time of each round, what each target complained of."""
        if self.rounds is None:
            self.rounds = json.loads(self.process.communicate()[0])
        return self.rounds


@pytest.fixture
def probe():
    """Fails the test if there was a moment with no ready API server."""
    running = Probe("192.0.2.11", "192.0.2.12", "192.0.2.13")
    yield running
    rounds = running.stop()
    seconds = [sum(map(bool, said)) / 5 for said in zip(*rounds.values(), strict=True)]
    print(f"{len(rounds)} rounds; seconds not ready: {seconds}")
    assert rounds
    assert {when: complaints for when, complaints in rounds.items() if all(complaints)} == {}


@pytest.fixture
def probe_of():
    """Starts a probe of these URLs."""
    running = []
    yield lambda *urls: running.append(Probe(*urls)) or running[-1]
    for each in running:
        each.stop()


@pytest.fixture(scope="session")
def versions(fetch, kubectl):
    """The version in the metrics of each component of these nodes."""

    def read(*names):
        pattern = re.compile(r'kubernetes_build_info\{.*git_version="v([^"]*)"')
        texts = metrics(fetch, kubectl, names)
        return {key: pattern.search(text)[1] for key, text in texts.items()}

    return read


@pytest.fixture(scope="session")
def later_versions():
    control.serve("1.33.4")
    control.serve("1.34.3")


@pytest.fixture(scope="session")
def web(kubectl):
    """A Service with two replicas and a budget, on every node's port 30080."""
    kubectl("apply", "-f", Path(__file__).with_name("shared") / "web.yml")
    kubectl("rollout", "status", "deployment/web", "--timeout=120s")


@pytest.fixture
def firmware():
    """Starts a container node again when it has rebooted, unless its name is added to this set."""
    dead, over = set(), threading.Event()

    def watch():
        while not over.wait(1):
            for name in containers.halted() - dead:
                containers.boot_again(name)

    (thread := threading.Thread(target=watch)).start()
    yield dead
    over.set()
    thread.join()


@pytest.fixture(scope="session")
def served(node):
    """The certificate that a node shows on a port, by OpenSSL's own client."""

    def read(name, port):
        command = f"openssl s_client -connect $(hostname -i):{port} </dev/null 2>&1; true"
        return x509.load_pem_x509_certificate(node(name).check_output(command).encode())

    return read
