"""The node side on the oldest Python that it supports. test_install.py runs playbooks with it."""

import json

from ansible_collections.lockstep.kubeadm.tools import binaries
from support import PROJECT, SYSCTL_CASES, run, write_tree

PACKAGE = "ansible_collections.lockstep.kubeadm.plugins.module_utils"


def on_3_9(script, *arguments):
    """With the standard library alone."""
    prelude = (
        f"import sys; assert sys.version_info[:2] == (3, 9); sys.path.append('{PROJECT}/.dev')\n"
    )
    done = run(binaries.python("3.9"), "-ISB", "-c", prelude + script, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_all_node_code_loads():
    folder = PROJECT / "plugins/module_utils"
    names = [
        ".".join((PACKAGE, *p.relative_to(folder).with_suffix("").parts))
        for p in folder.rglob("*.py")
    ]
    assert on_3_9("print(len(list(map(__import__, sys.argv[1:]))))", *names) == f"{len(names)}\n"
    on_3_9(
        "for path in sys.argv[1:]: compile(open(path).read(), path, 'exec')",
        *PROJECT.glob("library/*.py"),
    )


def test_node_code_calls_nothing_that_came_later():
    """For the code that only a cluster runs."""
    done = run(
        "vermin",
        "--no-tips",
        "--violations",
        "--target=3.9-",
        "--processes=1",
        PROJECT / "library",
        PROJECT / "plugins/module_utils",
    )
    assert done.returncode == 0, done.stdout


def test_the_boot_model_gives_the_measured_values(tmp_path):
    script = f"""
import json
from {PACKAGE}.kernel.info import report
from {PACKAGE}.machine import Machine
from {PACKAGE}.outcome import Outcome
for root, key in json.loads(sys.argv[1]):
    report(Machine(), dict(root=root, keys=[key], sysctls=dict(), modules=[]), outcome := Outcome())
    print(outcome.data["sysctls"][0]["next_boot"])
"""
    cases = [case for case in SYSCTL_CASES if case["decided_by"] and case["after_reboot"]]
    asked = [
        (
            str(write_tree(tmp_path / str(n), {**case["files"], "/proc/cmdline": case["cmdline"]})),
            case["key"],
        )
        for n, case in enumerate(cases)
    ]
    assert len(cases) > 20
    assert on_3_9(script, json.dumps(asked)).splitlines() == [
        case["after_reboot"] for case in cases
    ]
