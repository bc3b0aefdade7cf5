"""What a playbook has on disk while it runs, and so leaves there if it is killed."""

import base64
import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from control_plane import until
from support import playbook, read_tree, write_tree

KEY = base64.b64encode(b"k" * 32).decode()
PASSWORD = "the-registrys-password"


@pytest.fixture
def start(tmp_path):
    """Starts `site` on a host whose Python is this script, and gives the process."""

    def call(script, **environment):
        host = {
            "ansible_connection": "local",
            "ansible_python_interpreter": f"{tmp_path}/python",
            "lockstep_root": f"{tmp_path}/root",
            "lockstep_kubernetes_version": "1.32.3",
            "lockstep_encryption_keys": [{"name": "a", "secret": KEY}],
            "lockstep_extra_args": {"kubelet": {"provider-id": PASSWORD}},
        }
        hosts = {"kube_control_plane": {"hosts": {"cp1": host}}}
        write_tree(tmp_path, {"hosts.json": json.dumps(hosts), "python": f"#!/bin/sh\n{script}\n"})
        program = Path(sys.executable).with_name("ansible-playbook")
        return subprocess.Popen(
            [program, "-i", tmp_path / "hosts.json", "lockstep.kubeadm.site"],
            env=os.environ | {"ANSIBLE_LOCAL_TEMP": f"{tmp_path}/temporary"} | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    return call


def test_a_killed_run_leaves_no_secret_and_no_module(start, tmp_path):
    running = start(
        f"ps -o pgid= $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/group; sleep 60"
    )
    until((tmp_path / "group").exists, "the first module")
    for group in (running.pid, int((tmp_path / "group").read_text())):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    running.communicate()

    left = read_tree(tmp_path / "temporary")
    assert any("/lockstep-" in path for path in left)
    for secret in (KEY, PASSWORD):
        assert [path for path, data in left.items() if secret.encode() in data] == []
    assert [path for path in left if "/AnsiballZ_" in path] == []


def test_pipelining_can_be_switched_off(start, tmp_path):
    script = f'echo "$1" >> {tmp_path}/modules; exec {sys.executable} "$@"'
    running = start(script, ANSIBLE_PIPELINING="false")
    output = running.communicate()[0]
    assert running.returncode == 0, output
    assert all("/AnsiballZ_" in line for line in (tmp_path / "modules").read_text().splitlines())


def test_a_sudo_that_wants_a_terminal_gets_the_fix(start):
    running = start("echo 'sudo: sorry, you must have a tty to run sudo' >&2; exit 1")
    assert "set ansible_pipelining: false" in running.communicate()[0]


@pytest.mark.parametrize("given", [{}, {"ansible_pipelining": False}])
def test_what_ssh_is_asked_to_do(tmp_path, given):
    ssh = f'#!/bin/bash\necho "$*" >> {tmp_path}/calls; exec sh -c "${{@: -1}}"\n'
    host = {
        "ansible_ssh_executable": f"{tmp_path}/ssh",
        "ansible_ssh_extra_args": "-o ServerAliveInterval=99",
        "ansible_python_interpreter": sys.executable,
        "ansible_remote_tmp": f"{tmp_path}/remote",
        "lockstep_root": f"{tmp_path}/root",
    }
    hosts = {"all": {"hosts": {"cp1": host | given}}}
    tasks = [{"lockstep.kubeadm.kernel": {}}]
    play = [{"hosts": "cp1", "gather_facts": False, "tasks": tasks}]
    write_tree(
        tmp_path, {"hosts.json": json.dumps(hosts), "play.yml": json.dumps(play), "ssh": ssh}
    )
    done = playbook(tmp_path / "play.yml", tmp_path / "hosts.json")
    assert done.returncode == 0, done.stdout + done.stderr
    calls = (tmp_path / "calls").read_text()
    assert "ServerAliveInterval=99 -o ServerAliveInterval=15" in calls
    assert ("cat > " in calls, "AnsiballZ_" in calls) == (bool(given), bool(given))
