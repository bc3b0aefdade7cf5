"""Rebuild one minor of the gate catalogue from its binaries.

    python -m ansible_collections.lockstep.kubeadm.tools.gates 1.32.3 [--binaries DIR]

Starts etcd and kube-apiserver on loopback. What one gate `requires` of another is not measured
here: it is kept from the file that is replaced.
"""

import argparse
import contextlib
import json
import re
import secrets
import socket
import ssl
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..plugins.plugin_utils.kubernetes import catalogue
from . import binaries


def output(*command: object, errors: bool = True) -> str:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, timeout=120
    )
    return done.stdout + done.stderr * errors


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def _running(log: Path, *command: object) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("w") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def api_server_metrics(programs: Path, *flags: str) -> str:
    """The metrics of a real API server. Raises RuntimeError, with its log, if it exits."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        token = secrets.token_hex()
        port = _free_port()
        clients, peers = (f"http://127.0.0.1:{_free_port()}" for _ in range(2))
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        output(programs / "kubeadm", "init", "phase", "certs", "sa", "--cert-dir", folder)
        etcd = (
            binaries.etcd(), f"--data-dir={folder}/etcd", f"--listen-peer-urls={peers}",
            f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
        )  # fmt: skip
        server = (
            programs / "kube-apiserver", f"--etcd-servers={clients}", f"--cert-dir={folder}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}",
            "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
            f"--token-auth-file={folder}/tokens", "--authorization-mode=Node,RBAC",
            "--service-account-issuer=test", f"--service-account-key-file={folder}/sa.pub",
            f"--service-account-signing-key-file={folder}/sa.key", *flags,
        )  # fmt: skip
        request = urllib.request.Request(
            f"https://127.0.0.1:{port}/metrics", headers={"Authorization": f"Bearer {token}"}
        )
        handlers = (
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl._create_unverified_context()),
        )
        with _running(folder / "etcd.log", *etcd), _running(folder / "log", *server) as process:
            deadline = time.monotonic() + 120
            while process.poll() is None and time.monotonic() < deadline:
                with (
                    contextlib.suppress(OSError),
                    urllib.request.build_opener(*handlers).open(request, timeout=10) as answer,
                ):
                    return str(answer.read().decode())
                time.sleep(0.3)
        raise RuntimeError((folder / "log").read_text())


def in_help(*command: object) -> dict[str, tuple[str, bool]]:
    """Stage and default of the gates that a program's help lists: all of kubeadm's, else alpha and beta."""
    found = re.findall(
        r"(\w+)=true\|false \((?:(\w+) - )?default=(\w+)\)", output(*command, "--help")
    )
    return {
        n: (stage.lower() or "ga", default == "true")
        for n, stage, default in found
        if n not in catalogue.STAGE_SWITCHES
    }


def _locked(program: Path, defaults: Mapping[str, bool]) -> set[str]:
    """Flip every gate, and take out those that the flag parser objects to until it is content."""
    locked: set[str] = set()
    while True:
        flipped = ",".join(
            f"{name}={not on}" for name, on in defaults.items() if name not in locked
        )
        named = set(
            re.findall(
                r"feature gate (\w+) to \w+, feature is locked",
                output(program, f"--feature-gates={flipped}", "--version"),
            )
        )
        if not named:
            return locked
        locked |= named


def measure(programs: Path, previous: Mapping[str, Any]) -> dict[str, Any]:
    version = output(programs / "kubeadm", "version", "-o", "short").strip()
    pattern = r'kubernetes_feature_enabled\{name="(\w+)",stage="(\w*)"\} (\d)'
    rows = [
        row
        for row in re.findall(pattern, api_server_metrics(programs))
        if row[0] not in catalogue.STAGE_SWITCHES
    ]
    locked = _locked(programs / "kube-apiserver", {name: on == "1" for name, _, on in rows})
    gates: dict[str, dict[str, Any]] = {
        name: {"stage": stage.lower() or "ga", "default": on == "1", "locked": name in locked}
        for name, stage, on in rows
    }
    for name, gate in previous.items():
        if name in gates and "requires" in gate:
            gates[name]["requires"] = gate["requires"]
    for component in ("kube-controller-manager", "kube-scheduler"):
        for name, (_, default) in in_help(programs / component).items():
            if default != gates[name]["default"]:
                gates[name].setdefault("component_defaults", {})[component] = default
    own = in_help(programs / "kubeadm", "init")
    return {
        "kubernetes": ".".join(version[1:].split(".")[:2]),
        "checked_against": f"{version} binaries",
        "method": "binaries",
        "gates": gates,
        "kubeadm_gates": {
            n: {"stage": stage, "default": on, "locked": stage == "ga"}
            for n, (stage, on) in own.items()
        },
    }


def as_text(data: Mapping[str, Any]) -> str:
    """JSON with one entry a line, so that a new release reads as a short diff."""

    def shown(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value)
        return (
            "{\n"
            + ",\n".join(
                f"    {json.dumps(key)}: {json.dumps(value[key])}" for key in sorted(value)
            )
            + "\n  }"
        )

    return (
        "{\n"
        + ",\n".join(f"  {json.dumps(key)}: {shown(value)}" for key, value in data.items())
        + "\n}\n"
    )


def command_line(description: str) -> tuple[str, Path]:
    """The minor to rebuild, and the folder of its binaries."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("version")
    parser.add_argument(
        "--binaries", type=Path, help="a folder of the release's binaries; default: conda-forge's"
    )
    options = parser.parse_args()
    version = options.version.removeprefix("v")
    return ".".join(version.split(".")[:2]), options.binaries or binaries.kubernetes(version)


if __name__ == "__main__":
    minor, folder = command_line(__doc__)
    target = catalogue.DATA / f"{minor}.json"
    old = json.loads(target.read_text())["gates"] if target.exists() else {}
    target.write_text(as_text(measure(folder, old)))
