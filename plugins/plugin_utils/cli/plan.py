"""lockstep plan"""

import json
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from ...module_utils.findings import Finding, Refusal, errors
from ..features.table import FEATURES
from ..output import plan as views
from ..output.terminal import as_text, plain

_LISTS = ("inventory", "extra_vars", "vault_id", "vault_password_file")
_VALUES = ("limit", "user", "private_key")
_SWITCHES = ("ask_vault_password", "ask_become_pass")
# ansible-playbook's, if a host did not answer.
_UNREACHABLE = 4


def _command(options: Namespace, file: Path) -> list[str]:
    def flag(name: str) -> str:
        return f"--{name.replace('_', '-')}"

    words = [f"{flag(name)}={value}" for name in _LISTS for value in getattr(options, name)]
    words += [f"{flag(name)}={value}" for name in _VALUES if (value := getattr(options, name))]
    words += [flag(name) for name in _SWITCHES if getattr(options, name)]
    words.append("--tags=preflight")
    own = json.dumps({"lockstep_plan_file": str(file), "lockstep_expect_plan": None})
    playbook = f"lockstep.kubeadm.{options.playbook}"
    return [sys.executable, "-m", "ansible", "playbook", playbook, "--check", *words, "-e", own]


def _make(options: Namespace) -> views.PlanJson:
    # Ansible would only warn of an inventory that it cannot read, and plan for no host.
    strict = dict.fromkeys(
        ("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "ANSIBLE_INVENTORY_UNPARSED_FAILED"), "true"
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "plan.json")
        done = subprocess.run(
            _command(options, file),
            stdin=None if any(getattr(options, name) for name in _SWITCHES) else subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env={**os.environ, **strict},
            check=False,
        )
        plan: views.PlanJson | None = json.loads(file.read_bytes()) if file.exists() else None
    refused = plan and any(finding["severity"] == "error" for finding in plan["findings"])
    if plan and (refused or done.returncode in (0, _UNREACHABLE)):
        return plan
    faults = [line for line in done.stdout.splitlines() if line.startswith(("fatal:", "[ERROR]"))]
    cause = "\n".join([*faults[-5:], done.stderr.strip()]).strip()[-3000:]
    raise Refusal(f"No plan could be made.\n{cause}", "run the playbook with --check to see it all")


def run(options: Namespace) -> int:
    if options.playbook not in FEATURES:
        fix = f"choose one of {', '.join(FEATURES)}"
        raise Refusal(f"No playbook with the name {options.playbook} makes a plan.", fix)
    plan = _make(options)
    findings = [Finding(**finding) for finding in plan["findings"]]  # type: ignore[arg-type]
    if options.format == "json":
        print(json.dumps(plan, indent=2))
    else:
        if not errors(findings):
            print(plain("\n".join(views.as_text(plan))))
        if findings:
            print(as_text(findings, None, None, fold=True))
    return int(bool(errors(findings) or (options.exit_code and plan["pending"])))
