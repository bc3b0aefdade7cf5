"""Pasted variables, through Ansible's own loading: for the command and for the playbooks."""

import json
import sys

import pytest
from support import PROJECT, lockstep, playbook, run, write_tree

CASES = PROJECT / "tests/cases/pasted"
HOSTS = (CASES / "code-fence/hosts.yml").read_text()
VERSION = 'lockstep_kubernetes_version: "1.33.4"\n'
LOCAL = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
DAMAGED = "lockstep_feature_gates:\n\xa0\xa0ImageVolume: true\n"


@pytest.mark.parametrize(
    ("case", "line", "cause", "fix", "exit_code"),
    [
        ("no-break-indent", 3, "begins with U+00A0 (no-break space)", "plain space", 1),
        ("no-break-indent-nested", 4, "begins with U+00A0 (no-break space)", "plain space", 2),
        ("no-break-after-colon", 3, "has U+00A0 (no-break space)", "plain space", 1),
        ("code-fence", 1, "Markdown code fence", "delete it", 2),
        ("code-fence-end-only", 4, "Markdown code fence", "delete it", 2),
    ],
)
def test_each_case_is_refused_with_its_line_cause_and_fix(
    tmp_path, case, line, cause, fix, exit_code
):
    source = CASES / case / "hosts.yml"
    linted = lockstep("lint", "-i", source)
    played = playbook("site", source, lockstep_root=str(tmp_path / "root"), **LOCAL)
    assert (linted.returncode, played.returncode != 0) == (exit_code, True)
    for said in (linted.stdout + linted.stderr, played.stdout + played.stderr):
        assert f"{case}/group_vars/all.yml:{line}:" in said
        assert cause in said
        assert fix in said.partition("fix: ")[2].partition("\n")[0]
        assert "gate-value" not in said
    assert not (tmp_path / "root").exists()


def findings(folder, files, *options):
    write_tree(
        folder, {"inventory/hosts.yml": HOSTS, "inventory/group_vars/all.yml": VERSION, **files}
    )
    done = lockstep("lint", "-i", "inventory", "--format=json", *options, cwd=folder)
    return {
        (f["code"], f["file"] and f["file"].removeprefix(f"{folder}/"), f["line"])
        for f in json.loads(done.stdout)["findings"]
    }


def test_every_source_of_variables_is_read(tmp_path):
    in_inventory = "all:\n  vars:\n    lockstep_sysctls:\n" + "\xa0" * 6 + "vm.swappiness: 1\n"
    files = {
        "inventory/hosts.yml": HOSTS + in_inventory,
        "inventory/host_vars/w1.yml": "lockstep_node_labels:\n\u2003rack: a\n",
        "inventory/group_vars/kube_node/a.yml": "own: 1\nImageVolume: true\nlockstpe_swap: keep\n",
        "inventory/group_vars/kube_control_plane.yml": DAMAGED,
        "extra.yml": DAMAGED.replace("gates", "gates__extra").replace("ImageVolume", "MemoryQoS"),
        "password": "secret",
    }
    write_tree(tmp_path, files)
    vaulted = "inventory/group_vars/kube_control_plane.yml"
    password = "--vault-password-file=password"
    assert run("ansible-vault", "encrypt", password, vaulted, cwd=tmp_path).returncode == 0
    del files[vaulted]
    assert findings(tmp_path, files, password, "-e@extra.yml", "-eLockstep_drain=true") == {
        ("variable-form", "inventory/hosts.yml", 10),
        ("variable-form", "inventory/host_vars/w1.yml", 2),
        ("variable-form", "inventory/group_vars/kube_node/a.yml", 2),
        ("variable-unknown", "inventory/group_vars/kube_node/a.yml", 3),
        ("variable-form", vaulted, 2),
        ("variable-form", "extra.yml", 2),
        ("variable-unknown", None, None),
    }


@pytest.mark.parametrize("name", ["inventory/hosts.yml", "extra.yml"])
def test_a_fence_around_an_inventory_or_extra_variables_is_named(tmp_path, name):
    files = {"inventory/hosts.yml": HOSTS, "extra.yml": VERSION}
    write_tree(tmp_path, files | {name: f"```yaml\n{files[name]}```\n"})
    done = lockstep("lint", "-i", "inventory", "-e@extra.yml", cwd=tmp_path)
    assert done.returncode == 2
    assert f"{name}:1: This line is a Markdown code fence" in done.stderr


def test_the_users_own_variables_raise_no_alarm(tmp_path):
    own = (
        "motd: Bonjour\xa0!\nusers:\n\xa0\xa0anna: 1\nlock_timeout: 3\nSysctls: [a]\n"
        "ImageVolume: true\nlockstep_feature_gates: {ImageVolume: '{{ ImageVolume }}'}\n"
    )
    assert findings(tmp_path, {"inventory/group_vars/all.yml": VERSION + own}) == set()


def test_a_playbook_refuses_a_misspelt_prefix_unless_that_is_accepted(tmp_path):
    write_tree(
        tmp_path,
        {"hosts.yml": HOSTS, "group_vars/all.yml": VERSION + "lockstpe_feature_gates: {}\n"},
    )

    def render(**more):
        root = f"{tmp_path}/roots/{{{{ inventory_hostname }}}}"
        return playbook("render", tmp_path / "hosts.yml", lockstep_root=root, **LOCAL, **more)

    done = render()
    assert (done.returncode, "did you mean lockstep_feature_gates?" in done.stdout) == (2, True)
    assert render(lockstep_allow=["variable-unknown:lockstpe_feature_gates"]).returncode == 0
