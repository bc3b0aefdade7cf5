"""ansible-doc tells the truth: a module takes each option that it lists."""

import importlib
import json
import sys

import pytest
from support import PROJECT, run, write_tree

COLLECTION = "ansible_collections.lockstep.kubeadm"
NAMES = sorted(f"lockstep.kubeadm.{path.stem}" for path in PROJECT.glob("library/*.py"))
# For an option whose documentation gives neither choices nor a default worth passing.
SAMPLES = {
    "allow": ["unverified"],
    "dest": "/own.yaml",
    "join": True,
    "keep_seconds": 60,
    "keys": ["vm.swappiness"],
    "may_edit": ["/etc/crontab"],
    "min": 262144,
    "modules": ["overlay"],
    "name": "vm.max_map_count",
    "node_address": "192.0.2.11",
    "node_name": "own",
    "owner": "search",
    "settings": {"kubernetes_version": "1.32.3", "control_plane_endpoint": "k8s.example.com"},
    "sysctls": {"vm.swappiness": 1},
    "value": 262144,
}
# What an option is of no use without.
NEEDS = {
    "role": ("settings", "join"),
    **dict.fromkeys(("name", "state", "may_edit", "allow", "keep_seconds", "root"), ("value",)),
}


@pytest.fixture(scope="module")
def documented():
    shown = json.loads(run("ansible-doc", "--json", *NAMES).stdout)
    return {name: shown[name]["doc"] for name in NAMES}


def is_internal(doc):
    return any("This module is internal" in note for note in doc.get("notes", ()))


def calls(options, root):
    """Each option by itself, with each of its choices, and always into a scratch root."""
    always = {name: SAMPLES[name] for name, about in options.items() if about.get("required")}
    always |= {"root": root} if "root" in options else {}
    for name, about in options.items():
        needed = {other: SAMPLES[other] for other in NEEDS.get(name, ()) if other in options}
        for value in about.get("choices") or [root if name == "root" else SAMPLES[name]]:
            yield always | needed | {name: value}


def test_every_documented_option_of_every_public_module_works(documented, tmp_path):
    public = {name: doc for name, doc in documented.items() if not is_internal(doc)}
    assert {f"lockstep.kubeadm.{name}" for name in ("kernel", "kubeadm_config", "sysctl")} <= set(
        public
    )
    tasks = [
        {name: arguments}
        for name, doc in public.items()
        for arguments in calls(doc.get("options") or {}, str(tmp_path / name))
    ]
    hosts = (
        f"[kube_control_plane]\ncp1 ansible_connection=local ansible_python_interpreter={sys.executable} "
        f"ansible_pipelining=true lockstep_kubernetes_version=1.32.3 lockstep_root={tmp_path}/cp1"
    )
    book = [{"hosts": "cp1", "gather_facts": False, "tasks": tasks}]
    write_tree(tmp_path, {"hosts": hosts, "play.yml": json.dumps(book)})
    done = run("ansible-playbook", "-i", tmp_path / "hosts", tmp_path / "play.yml")
    assert done.returncode == 0, done.stdout[-2000:]
    assert f"ok={len(tasks)} " in done.stdout


def test_no_action_refuses_a_documented_option_and_no_public_one_hides_any(documented):
    for name, doc in documented.items():
        short, options = name.rpartition(".")[2], set(doc.get("options") or ())
        if (PROJECT / f"plugins/action/{short}.py").exists():
            taken = importlib.import_module(
                f"{COLLECTION}.plugins.action.{short}"
            ).ActionModule._VALID_ARGS
            assert options <= taken if is_internal(doc) else options == taken, name
