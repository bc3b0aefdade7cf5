"""What the tests of this scenario share. They run in order, on one cluster."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from lab import network
from lab.home import RUNNING


@pytest.fixture
def only(tmp_path):
    """The scenario's inventory, with only these control-plane hosts."""

    def write(*names):
        source, folder = Path(__file__).with_name("inventory"), tmp_path / "inventory"
        (folder / "group_vars").mkdir(parents=True)
        (folder / "group_vars/all.yml").symlink_to(source / "group_vars/all.yml")
        lab = (source / "lab.yml").read_text()
        (folder / "lab.yml").write_text(lab.replace("../../shared", str(source / "../../shared")))
        hosts = yaml.safe_load((source / "hosts.yml").read_text())
        planes = hosts["kube_control_plane"]
        planes["hosts"] = {name: {"ansible_host": f"lab-{name}"} for name in names}
        (folder / "hosts.yml").write_text(yaml.safe_dump(hosts))
        return folder

    return write


@pytest.fixture(scope="session")
def witness(node):
    """The process of the pod on w1, and when it began."""
    return lambda: node("w1").check_output(
        "ps -o pid=,lstart= -p $(pgrep -f '^busybox sleep 86400')"
    )


@pytest.fixture
def converged(play):
    def check(**options):
        run = play("site", "--diff", **options)
        assert (run.ok, run.changed, run.warnings) == (True, 0, set()), str(run)

    return check


@pytest.fixture
def audit(play, tmp_path):
    """The playbook's findings, and its vitals by name."""

    def read(**variables):
        run = play("audit", lockstep_audit_reports=[f"{tmp_path}/a.json"], **variables)
        assert (tmp_path / "a.json").exists(), str(run)
        report = json.loads((tmp_path / "a.json").read_text())
        found = {(f["code"], f["subject"], f["host"]) for f in report["findings"]}
        # Whether a backup is known shows in the vitals.
        found.discard(("backup-missing", "backup", None))
        return found, {vital["name"]: vital["text"] for vital in report["vitals"]}

    return read


@pytest.fixture(scope="session")
def prometheus():
    """The samples of the command, by a parser that is not Lockstep's."""
    from prometheus_client.parser import text_string_to_metric_families

    def read():
        command = [
            "lockstep",
            "audit",
            "--kubeconfig",
            RUNNING / "admin.conf",
            "--format=prometheus",
        ]
        done = subprocess.run(
            [*network.INSIDE, *command], capture_output=True, text=True, check=False
        )
        assert done.stdout, done.stderr
        return {
            (
                s.name.removeprefix("lockstep_"),
                *(v for k, v in s.labels.items() if k != "server"),
            ): s.value
            for family in text_string_to_metric_families(done.stdout)
            for s in family.samples
        }

    return read
