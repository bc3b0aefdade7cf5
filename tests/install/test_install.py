"""Each way to install, outside the checkout, with ansible-core at one end of its range."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.lockstep.kubeadm.tools import binaries
from support import PROJECT, lockstep, read_tree, write_tree

UV = PROJECT / ".uv/bin/uv"
OLDEST, NEWEST = "2.18.0", "2.22.0"
HOSTS = """\
[kube_control_plane]
cp1 lockstep_node_address=192.0.2.11

[kube_node]
w1 lockstep_node_address=192.0.2.12 lockstep_sysctls="{{'vm.swappiness': 7}}"

[all:vars]
lockstep_kubernetes_version=1.32.3
lockstep_feature_gates=InPlacePodVerticalScaling=true,ImageVolume=false
lockstep_kube_proxy=false
lockstep_root={folder}/roots/{{{{ inventory_hostname }}}}
ansible_connection=local
ansible_pipelining=true
ansible_python_interpreter={python}
"""
VAULT = ("--vault-password-file", "password")
PASSWORD = "for-this-test-only"


class Machine:
    """A user's folder and Python environment, which know nothing of the checkout."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("ANSIBLE_", "PYTHON", "VIRTUAL_ENV"))
        } | {
            "PATH": f"{folder}/env/bin:/usr/bin:/bin",
            "ANSIBLE_HOME": f"{folder}/ansible",
            "UV_TOOL_DIR": f"{folder}/tools",
            "UV_TOOL_BIN_DIR": f"{folder}/env/bin",
        }

    def __call__(self, *command, code=0, cwd=None):
        done = subprocess.run(
            list(map(str, command)),
            input="",
            capture_output=True,
            text=True,
            check=False,
            cwd=cwd or self.folder,
            env=self.environment,
        )
        assert done.returncode == code, done.stdout + done.stderr
        self.stderr = done.stderr
        return done.stdout

    def with_core(self, core, *more):
        self(UV, "venv", "--python", binaries.python("3.13" if core == NEWEST else "3.11"), "env")
        self(UV, "pip", "install", "--python", "env", f"ansible-core=={core}", *more)


@pytest.fixture
def machine(tmp_path):
    """With a repository of the working tree as it is now, and an INI inventory with a vault."""
    machine, source = Machine(tmp_path), tmp_path / "source"
    for name in machine("git", "ls-files", "-zco", "--exclude-standard", cwd=PROJECT).split("\0"):
        if (PROJECT / name).is_file() or (PROJECT / name).is_symlink():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, source / name, follow_symlinks=False)
    for step in ("init", "add .", "-c user.name=t -c user.email=t@example.com commit -m all"):
        machine("git", *step.split(), cwd=source)
    secret = (
        VaultLib()
        .encrypt("vaulted-name", VaultSecret(PASSWORD.encode()))
        .decode()
        .replace("\n", "\n  ")
    )
    files = {
        "password": PASSWORD,
        "i/hosts": HOSTS.format(folder=tmp_path, python=binaries.python("3.9")),
        "i/group_vars/all.yml": f"lockstep_cluster_name: !vault |\n  {secret}\n"
        "lockstep_kubelet_configuration: {providerID: !unsafe '{{ 7 * 6 }}'}\n",
        "wrong.yml": "lockstep_sysctls:\n  vm.swappiness: 1\n  vm.dirty_ratio: {min: x}\n",
    }
    write_tree(tmp_path, files)
    return machine


def check_playbooks(machine, *more):
    names = [f"lockstep.kubeadm.{name}" for name in ("kernel", "render", *more)]
    log = machine("ansible-playbook", "-i", "i", *VAULT, *names)
    assert "Validating arguments" not in log
    written = read_tree(machine.folder / "roots")
    assert b"vm.swappiness = 7\n" in written["/w1/etc/sysctl.d/zz-lockstep.conf"]
    _, cluster, kubelet = yaml.safe_load_all(written["/cp1/etc/kubernetes/kubeadm.yaml"])
    assert cluster["clusterName"] == "vaulted-name"
    assert kubelet["featureGates"] == {"ImageVolume": False, "InPlacePodVerticalScaling": True}
    assert kubelet["providerID"] == "{{ 7 * 6 }}"


OWN_PLAYBOOK = """
- hosts: w1
  gather_facts: false
  vars:
    settings: {kubernetes_version: "1.32.3", kubelet_configuration: {providerID: !unsafe "{{ 7 * 6 }}"}}
    wrong: {kubernetes_version: "x-{{ lockstep_cluster_name }}"}
  tasks:
    - lockstep.kubeadm.kubeadm_config: {settings: "{{ settings }}", dest: /own.yaml}
      register: written
    - lockstep.kubeadm.sysctl: {name: vm.dirty_ratio, value: 9}
    - debug: {msg: "{{ wrong | lockstep.kubeadm.kubeadm_config }}"}
      ignore_errors: true
    - assert:
        that:
          - written.content == settings | lockstep.kubeadm.kubeadm_config
          - "'7 * 6' in written.content"
          - "['ImageVolume=true'] | lockstep.kubeadm.feature_gates('1.32') == 'ImageVolume=true'"
"""


def check_library(machine):
    write_tree(machine.folder, {"own.yml": OWN_PLAYBOOK})
    log = machine("ansible-playbook", "-i", "i", *VAULT, "own.yml")
    assert "vaulted-name" not in log
    assert "but is the text '(hidden)'" in log


def check_scenario(machine):
    machine("lockstep", "new", "my cluster", "--molecule")
    folder = machine.folder / "my cluster"
    machine("molecule", "test", "--destroy=never", cwd=folder)
    for path, good, bad in (
        (
            "scratch/worker1/etc/sysctl.d/zz-lockstep.conf",
            "nf-call-iptables = 1",
            "nf-call-iptables = 0",
        ),
        ("scratch/cp1/etc/kubernetes/kubeadm.yaml", "v1.35.9", "v1.35.8"),
    ):
        (folder / path).write_text((folder / path).read_text().replace(good, bad))
    # Which stream has pytest's lines depends on the terminal.
    printed = machine("molecule", "verify", code=1, cwd=folder)
    assert "2 failed" in printed + machine.stderr


def check_types(machine):
    use = "import lockstep_kubeadm as l\nreveal_type(l.lint(l.render({}))[0].line)\n"
    write_tree(machine.folder, {"use.py": use})
    said = machine(
        sys.executable, "-m", "mypy", "--strict", "--python-executable=env/bin/python", "use.py"
    )
    assert "int | None" in said


def check_command(machine):
    expected = lockstep("render", "-i", "i", *VAULT, cwd=machine.folder).stdout
    assert machine("lockstep", "render", "-i", "i", *VAULT) == expected != ""
    shutil.copy(
        machine.folder / "wrong.yml", machine.folder / "i/group_vars/kube_control_plane.yml"
    )
    found = machine("lockstep", "lint", "-i", "i", *VAULT, "--format=json", code=1)
    places = [
        (os.path.basename(f["file"]), f["line"])
        for f in json.loads(found)["findings"]
        if f["severity"] == "error"
    ]
    assert places == [("kube_control_plane.yml", 3)]
    machine("lockstep", "new", "starter")


def check_syntax(machine):
    """Of the playbooks that need a cluster too."""
    names = [f"lockstep.kubeadm.{path.stem}" for path in PROJECT.glob("playbooks/*.yml")]
    assert machine("ansible-playbook", "-i", "i", *VAULT, "--syntax-check", *names).count(
        "playbook: "
    ) == len(names)


def check_listed(machine):
    listed = json.loads(machine("ansible-doc", "--json", "--list", "lockstep.kubeadm"))
    assert set(listed) == {f"lockstep.kubeadm.{p.stem}" for p in PROJECT.glob("library/*.py")}
    filters = json.loads(
        machine("ansible-doc", "--json", "--list", "-t", "filter", "lockstep.kubeadm")
    )
    assert set(filters) == {"lockstep.kubeadm.feature_gates", "lockstep.kubeadm.kubeadm_config"}


def check_documentation(machine):
    for kind, pattern in (
        ("module", "library/*.py"),
        ("filter", "plugins/filter/*.yml"),
        ("role", "roles/*/tasks"),
    ):
        paths = PROJECT.glob(pattern)
        if names := [
            f"lockstep.kubeadm.{p.parent.name if kind == 'role' else p.stem}" for p in paths
        ]:
            shown = json.loads(machine("ansible-doc", "--json", "-t", kind, *names))
            for name in names:
                about = (
                    shown[name]["entry_points"]["main"] if kind == "role" else shown[name]["doc"]
                )
                assert about["short_description"], name


def test_the_stated_range_and_version_are_the_same_everywhere():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    beyond = f"2.{int(NEWEST.split('.')[1]) + 1}"
    assert f"ansible-core>={OLDEST.removesuffix('.0')},<{beyond}" in project["dependencies"]
    runtime = yaml.safe_load((PROJECT / "meta/runtime.yml").read_text())
    assert runtime["requires_ansible"] == f">={OLDEST},<{beyond}"
    # Only the command needs rich.
    libraries = {
        entry for entry in project["dependencies"] if not entry.startswith(("ansible-core", "rich"))
    }
    assert set((PROJECT / "meta/ee-requirements.txt").read_text().split()) == libraries
    assert yaml.safe_load((PROJECT / "galaxy.yml").read_text())["version"] == project["version"]
    assert re.search(rf"{OLDEST}.*{NEWEST}", (PROJECT / "docs/install.md").read_text())


def test_a_wheel_built_from_the_sdist(machine):
    machine(UV, "build", "--sdist", "--python", sys.executable, "--out-dir", "dist", "source")
    shutil.rmtree(machine.folder / "source")
    machine(
        UV,
        "build",
        "--wheel",
        "--python",
        sys.executable,
        "--out-dir",
        "dist",
        *machine.folder.glob("dist/*.tar.gz"),
    )
    machine.with_core(NEWEST, *machine.folder.glob("dist/*.whl"), "molecule", "pytest-testinfra")
    check_playbooks(machine, "site", "audit")
    check_documentation(machine)
    check_listed(machine)
    check_library(machine)
    check_types(machine)
    check_scenario(machine)
    check_command(machine)


def test_pip_from_git(machine):
    # pip would take a minute for the libraries, and the wheel's test shows that they are declared.
    machine.with_core(OLDEST, "pip", "-r", "source/pyproject.toml")
    machine("pip", "install", f"git+file://{machine.folder}/source")
    shutil.rmtree(machine.folder / "source")
    check_playbooks(machine, "site")
    check_command(machine)


def test_galaxy_from_the_archive(machine):
    machine.with_core(OLDEST)
    machine("ansible-galaxy", "collection", "build", "source")
    shutil.rmtree(machine.folder / "source")
    machine("ansible-galaxy", "collection", "install", *machine.folder.glob("*.tar.gz"))
    check_playbooks(machine)
    check_syntax(machine)
    check_documentation(machine)
    check_listed(machine)
    check_library(machine)


def test_galaxy_from_git_with_the_declared_libraries_and_ansible_runner(machine):
    machine.with_core(NEWEST, "ansible-runner")
    machine("ansible-galaxy", "collection", "install", f"git+file://{machine.folder}/source")
    shutil.rmtree(machine.folder / "source")
    check_playbooks(machine)
    check_syntax(machine)
    check_listed(machine)
    collection = machine.folder / "ansible/collections/ansible_collections/lockstep/kubeadm"
    declared = yaml.safe_load((collection / "meta/execution-environment.yml").read_text())
    machine(
        UV,
        "pip",
        "install",
        "--python",
        "env",
        "-r",
        collection / declared["dependencies"]["python"],
    )
    files = {
        "project/main.yml": "- import_playbook: lockstep.kubeadm.site\n",
        "env/cmdline": f"--vault-password-file {machine.folder}/password",
    }
    write_tree(machine.folder / "job", files)
    shutil.copytree(machine.folder / "i", machine.folder / "job/inventory")
    machine("ansible-runner", "run", "job", "--playbook=main.yml", "--ident=1")
    assert (machine.folder / "job/artifacts/1/status").read_text() == "successful"
    assert (machine.folder / "roots/w1/etc/containerd/config.toml").exists()


def test_uv_tool(machine):
    machine(
        UV,
        "tool",
        "install",
        "--python",
        sys.executable,
        "--with-executables-from",
        "ansible-core",
        "./source",
    )
    shutil.rmtree(machine.folder / "source")
    assert machine("lockstep", "--version").startswith("lockstep 0.")
    check_playbooks(machine)
