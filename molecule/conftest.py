"""Fixtures for the scenarios that have nodes."""

import functools
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
import testinfra
from ansible_collections.lockstep.kubeadm.tools import binaries
from lab import network
from lab.home import RUNNING, SSH_CONFIG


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


STREAMS = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


def scenario_of(request):
    return next(p for p in request.path.parents if (p / "molecule.yml").exists())


def environment():
    """A user's, without what molecule sets for Ansible."""
    return {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}


class Run:
    def __init__(self, done):
        self.ok, self.text = done.returncode == 0, done.stdout
        recap = self.text.rpartition("PLAY RECAP")[2]
        self.changed = sum(map(int, re.findall(r"changed=(\d+)", recap)))

    def __str__(self):
        lines = [line for line in self.text.splitlines() if not re.match(r"skipping: |$", line)]
        return "\n".join(line[:1500] for line in lines[-25:])


@pytest.fixture
def play(request, tmp_path):
    """Runs a playbook on the scenario's inventory, with `more` as a second inventory."""
    scenario = scenario_of(request)

    def call(name, *options, more=None, wait=True, inventory=scenario / "inventory", **variables):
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
            return subprocess.Popen(command, env=environment(), start_new_session=True, **STREAMS)
        done = subprocess.run(
            command, env=environment(), text=True, check=False, cwd=tmp_path, **STREAMS
        )
        with (tmp_path / "ansible.log").open("a") as log:
            log.write(done.stdout)
        return Run(done)

    return call


@pytest.fixture
def kill():
    """Ends a run as a power cut would: the playbook, and on the node kubeadm with its module."""

    def call(running, host):
        os.killpg(running.pid, signal.SIGKILL)
        host.check_output("kill -9 $(ps -C kubeadm -o ppid=,pid=)")
        running.communicate()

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
