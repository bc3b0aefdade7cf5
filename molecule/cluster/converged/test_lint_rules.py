"""A node's real kubelet and kube-proxy confirm the verdicts that lint is held to in tests/unit.

Each kubelet runs with no network, no kubeconfig and an empty folder of its own. It also gets a
sysctl that it must refuse as the last step of its construction, so it ends before it would touch a pod.
"""

import base64
import io
import json
import subprocess
import zipfile
import zlib
from pathlib import Path

import pytest
from lab import network
from node_cases import CASES, settings

LAST_FAULT = "lockstep.last"
STANDALONE = {
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "systemd",
    "failSwapOn": False,
    # Any pair will do, and saves making one.
    "tlsCertFile": "/run/lint-rules.pem",
    "tlsPrivateKeyFile": "/run/lint-rules.pem",
}
ON_THE_NODE = """
import base64, concurrent.futures, json, subprocess, sys, tempfile, zlib
proxy = subprocess.check_output(["pgrep", "-ox", "kube-proxy"], text=True).strip()
PRIVATE = 'mount -t tmpfs none /var/lib/kubelet && exec "$@"'

def ask(trial):
    component, document, flags = trial
    with tempfile.NamedTemporaryFile("w", dir="/run", suffix=".json") as file:
        json.dump(document, file)
        file.flush()
        command = ["kubelet"] if component == "kubelet" else [f"/proc/{proxy}/exe", "--write-config-to=/dev/null"]
        done = subprocess.run(
            ["unshare", "--net", "--mount", "sh", "-c", PRIVATE, "-", *command, f"--config={file.name}", *flags],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60,
        )
    return done.returncode, done.stdout[-700:]

with concurrent.futures.ThreadPoolExecutor(3) as pool:
    print(json.dumps(list(pool.map(ask, json.loads(zlib.decompress(base64.b64decode(sys.argv[1])))))))
"""


def trial(component, line):
    document, flags = settings(component, line)
    if component == "kubelet":
        sysctls = [*document.get("allowedUnsafeSysctls", ()), LAST_FAULT]
        document = STANDALONE | document | {"allowedUnsafeSysctls": sysctls}
    return component, document, [f"--{name}={value}" for name, value in flags.items()]


def test_the_kubelet_and_kube_proxy_refuse_and_accept_what_lint_does(node):
    worker = node("w1")
    trials = json.dumps([trial(component, line) for component, line, _ in CASES])
    packed = base64.b64encode(zlib.compress(trials.encode())).decode()
    running = worker.check_output("pgrep -x 'kubelet|kube-proxy'")
    pair = "/var/lib/kubelet/pki/kubelet-client-current.pem"
    worker.check_output("install -m 600 %s /run/lint-rules.pem", pair)
    try:
        answers = json.loads(worker.check_output("python3 -c %s %s", ON_THE_NODE, packed))
    finally:
        worker.check_output("rm /run/lint-rules.pem")
    wrong = [
        f"{line}\n{output}"
        for (_, line, refused), (code, output) in zip(CASES, answers, strict=True)
        if refused != (code != 0 and LAST_FAULT not in output)
    ]
    assert not wrong, "\n".join(wrong)
    assert worker.check_output("pgrep -x 'kubelet|kube-proxy'") == running


REHEARSE = """
import json, sys
sys.path.insert(0, "/run/lint-rules.zip")
from module_utils.machine import Machine
from module_utils.observe.rehearsal import rehearse
machine = Machine()
print(json.dumps([
    rehearse(machine, {name: {"config": None, "flags": machine.processes(name)[0].argv[1:] + more}})[name]
    for name, more, _ in json.loads(sys.argv[1])
]))
"""
# A component, flags beyond those that it runs with, and what it must say. Its parser takes them all.
REHEARSALS = [
    ("kube-apiserver", ["--audit-log-path=/run/lint-rules.log", "--audit-policy-file=/later"], ""),
    ("kube-apiserver", ["--tls-min-version=VersionTLS99"], "VersionTLS99"),
    ("kube-controller-manager", [], ""),
    ("kube-controller-manager", ["--controllers=nope"], "nope"),
    ("kube-scheduler", [], ""),
    ("kube-scheduler", ["--tls-cipher-suites=AES128-SHA"], "AES128-SHA"),
    ("etcd", [], ""),
    ("etcd", ["--heartbeat-interval=900"], "election-timeout"),
]


@pytest.mark.long
def test_the_rehearsal_starts_each_component_and_leaves_the_running_one_alone(node):
    server, plugins = node("cp1"), Path(__file__).parents[3] / "plugins"
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as bundle:
        for folder in (p for p in plugins.glob("module_utils/**/") if p.name != "__pycache__"):
            bundle.writestr(f"{folder.relative_to(plugins)}/", "")
        for path in plugins.glob("module_utils/**/*.py"):
            bundle.write(path, path.relative_to(plugins))
    subprocess.run(
        network.ssh("cp1", "sudo tee /run/lint-rules.zip >/dev/null"),
        input=archive.getvalue(),
        check=True,
    )
    state = "pgrep '^(kube-|etcd)'; find /etc/kubernetes /var/lib/etcd -maxdepth 2 | sort; ls /run/lint-*"
    before = server.check_output(state)
    try:
        said = json.loads(server.check_output("python3 -c %s %s", REHEARSE, json.dumps(REHEARSALS)))
        assert server.check_output(state) == before
    finally:
        server.check_output("rm /run/lint-rules.zip")
    for (name, flags, expected), complaint in zip(REHEARSALS, said, strict=True):
        assert expected in complaint if expected else complaint == "", (name, flags, complaint)
