import json

import pytest
from support import PROJECT, lockstep, playbook, read_tree, run, write_tree

DEMO = PROJECT / "inventories/demo"
AWKWARD = "{{ 7 * 6 }} {% x %} é\n---\n: #"


def test_the_command_the_playbook_and_the_module_write_the_same_bytes(tmp_path):
    extra = f"lockstep_extra_args: {{kubelet: {{provider-id: !unsafe {json.dumps(AWKWARD)}}}}}\n"
    own = [
        {"hosts": "all", "gather_facts": False, "tasks": [{"lockstep.kubeadm.kubeadm_config": {}}]}
    ]
    write_tree(tmp_path, {"extra.yml": extra, "own.yml": json.dumps(own)})
    option = ("-e", f"@{tmp_path}/extra.yml")
    assert lockstep("render", "-i", DEMO, *option, "--out", tmp_path / "command").returncode == 0
    expected = read_tree(tmp_path / "command")
    assert len(expected) == 4
    assert b"{{ 7 * 6 }}" in expected["/cp1/kubeadm.yaml"]
    for name, folder in (("render", "playbook"), (tmp_path / "own.yml", "module")):
        done = playbook(name, DEMO, *option, demo_folder=str(tmp_path / folder))
        assert done.returncode == 0, done.stdout
        assert {
            path.replace("/etc/kubernetes", ""): data
            for path, data in read_tree(tmp_path / folder).items()
        } == expected


def test_a_role_sees_its_own_parameters(tmp_path):
    roles = [
        {
            "role": "lockstep.kubeadm.kernel",
            "lockstep_root": f"{tmp_path}/{n}",
            "lockstep_sysctls": {"vm.swappiness": n},
        }
        for n in (1, 2)
    ]
    write_tree(
        tmp_path, {"own.yml": json.dumps([{"hosts": "cp1", "gather_facts": False, "roles": roles}])}
    )
    assert playbook(tmp_path / "own.yml", DEMO).returncode == 0
    for n in (1, 2):
        assert any(
            f"vm.swappiness = {n}\n" in path.read_text()
            for path in tmp_path.glob(f"{n}/etc/sysctl.d/*")
        )


@pytest.mark.parametrize("name", ["site", "kernel", "render"])
def test_check_mode_shows_a_diff_and_writes_nothing(tmp_path, name):
    done = playbook(name, DEMO, "--check", "--diff", demo_folder=str(tmp_path))
    assert (done.returncode, "+++ after: /etc/" in done.stdout, list(tmp_path.iterdir())) == (
        0,
        True,
        [],
    )


def test_a_fault_outside_the_limit_stops_the_play(tmp_path):
    write_tree(tmp_path, {"more.yml": "all: {hosts: {search1: {lockstep_sysctl: {}}}}"})
    done = playbook(
        "site",
        DEMO,
        "-i",
        tmp_path / "more.yml",
        "--limit=cp1",
        demo_folder=str(tmp_path / "roots"),
    )
    assert (done.returncode, "variable-unknown" in done.stdout, (tmp_path / "roots").exists()) == (
        2,
        True,
        False,
    )


def test_site_without_the_groups_is_an_error(tmp_path):
    done = playbook(
        "site", write_tree(tmp_path, {"hosts": "[masters]\na ansible_connection=local\n"})
    )
    assert (done.returncode, "no host in the group kube_control_plane" in done.stdout) == (2, True)


def test_the_wheel_and_the_archive_hold_a_working_collection(tmp_path):
    built = run(PROJECT / ".uv/bin/uv", "build", "--out-dir", tmp_path, cwd=PROJECT)
    assert built.returncode == 0, built.stderr
    run("python", "-m", "zipfile", "-e", next(tmp_path.glob("*.whl")), tmp_path / "wheel")
    assert (
        run(
            "ansible-galaxy", "collection", "build", "--output-path", tmp_path, cwd=PROJECT
        ).returncode
        == 0
    )
    run(
        "ansible-galaxy",
        "collection",
        "install",
        "--force",
        "-p",
        tmp_path / "galaxy",
        next(tmp_path.glob("lockstep-kubeadm-*.tar.gz")),
    )
    for kind in ("wheel", "galaxy"):
        only = (
            f"ANSIBLE_COLLECTIONS_PATH={tmp_path / kind}",
            "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH=false",
        )
        done = run(
            "env",
            *only,
            "ansible-playbook",
            "-i",
            DEMO,
            "lockstep.kubeadm.site",
            "--limit=cp1",
            "-e",
            f"demo_folder={tmp_path}/{kind}-roots",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert (tmp_path / f"{kind}-roots/cp1/etc/kubernetes/kubeadm.yaml").exists()


@pytest.mark.parametrize("count", [3, 300])
def test_a_converged_kernel_run_is_one_module_execution_for_any_number_of_keys(tmp_path, count):
    source = write_tree(
        tmp_path / "i",
        {
            "hosts": "db ansible_connection=local ansible_python_interpreter='{{ ansible_playbook_python }}'"
        },
    )
    variables = {
        "lockstep_root": str(tmp_path / "root"),
        "lockstep_sysctls": {f"net.ipv4.conf.eth{n}.rp_filter": 1 for n in range(count)},
    }
    assert "changed=1" in playbook("kernel", source, **variables).stdout
    again = playbook("kernel", source, "-vvv", **variables).stdout
    assert (again.count("Using module file"), "changed=0" in again) == (1, True)
    assert not (tmp_path / "root/etc/modules-load.d").exists()


def test_the_kernel_module_takes_options_of_its_own(tmp_path):
    task = {
        "lockstep.kubeadm.kernel": {"root": str(tmp_path / "root"), "sysctls": {"vm.swappiness": 3}}
    }
    write_tree(
        tmp_path,
        {"own.yml": json.dumps([{"hosts": "cp1", "gather_facts": False, "tasks": [task]}])},
    )
    assert playbook(tmp_path / "own.yml", DEMO).returncode == 0
    assert lockstep("sysctl", "vm.swappiness=3", "--root", tmp_path / "root").returncode == 0
    assert lockstep("sysctl", "net.ipv4.ip_forward=1", "--root", tmp_path / "root").returncode == 1


def test_the_shipped_checks_fail_until_the_playbook_has_run(tmp_path):
    checks = (
        "pytest",
        "-k",
        "search1",
        "--lockstep-inventory",
        DEMO,
        "--lockstep-extra-vars",
        f"demo_folder={tmp_path}",
    )
    assert run(*checks, cwd=tmp_path).returncode == 1
    playbook("kernel", DEMO, demo_folder=str(tmp_path))
    done = run(*checks, cwd=tmp_path)
    assert (done.returncode, "skipped" in done.stdout) == (0, False), done.stdout


def test_the_kernel_module_with_options_stays_under_lockstep_root(tmp_path):
    """In check mode, so that a fault here cannot change this machine."""
    task = {"lockstep.kubeadm.kernel": {"sysctls": {"vm.swappiness": 3}}}
    play = [{"hosts": "cp1", "gather_facts": False, "tasks": [task]}]
    write_tree(
        tmp_path, {"own.yml": json.dumps(play), "cp1/etc/sysctl.d/zz-lockstep.conf": "# mine\n"}
    )
    done = playbook(tmp_path / "own.yml", DEMO, "--check", "--diff", demo_folder=str(tmp_path))
    assert "-# mine" in done.stdout
