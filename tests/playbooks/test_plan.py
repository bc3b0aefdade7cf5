"""The plan for machines, and what a run says, in scratch roots. The scenario `cluster` has real nodes."""

import json
import shutil

import pytest
from support import PROJECT, lockstep, playbook, read_tree, write_tree

DEMO = PROJECT / "inventories/demo"


def plan(roots, *options):
    return lockstep("plan", "-i", DEMO, "--limit=cp1", "-e", f"demo_folder={roots}", *options)


def test_a_saved_plan_is_carried_out_only_as_it_is(tmp_path):
    roots, saved = tmp_path / "roots", tmp_path / "plan.json"

    def site(**more):
        return playbook(
            "site",
            DEMO,
            "--limit=cp1",
            demo_folder=str(roots),
            lockstep_expect_plan=str(saved),
            **more,
        )

    done = plan(roots, "--format=json", "--exit-code")
    planned = json.loads(done.stdout)
    assert (done.returncode, planned["pending"], roots.exists()) == (1, True, False)
    assert [step["kind"] for step in planned["steps"]] == ["kernel", "containerd", "kubeadm-file"]
    assert {"component": "kernel", "setting": "net.ipv4.ip_forward", "before": None, "after": "1"} in planned["steps"][0]["changes"]  # fmt: skip

    # As PowerShell saves it.
    saved.write_text(done.stdout, encoding="utf-16")
    done = site(
        lockstep_registry_mirrors={"quay.io": ["https://mirror.example"]},
        lockstep_plan_file=str(saved),
    )
    assert (done.returncode, done.stdout.count("error[plan-changed]"), roots.exists()) == (
        2,
        1,
        False,
    )

    done = site(lockstep_plan_file=str(tmp_path / "again.json"))
    assert (done.returncode, "Done:       Set the kernel settings on cp1" in done.stdout) == (
        0,
        True,
    ), done.stdout
    assert json.loads((tmp_path / "again.json").read_text()) == planned
    done = plan(roots, "--exit-code")
    assert (done.returncode, done.stdout) == (0, "Nothing is pending.\n")


def test_a_host_that_is_down_is_never_all_clear(tmp_path):
    assert playbook("site", DEMO, "--limit=cp1", demo_folder=str(tmp_path)).returncode == 0
    # No connection is ever made: ssh's way to the host is a command that fails.
    down = {
        "ansible_connection": "ssh",
        "ansible_ssh_args": "-oProxyCommand=false",
        "lockstep_root": "/",
    }
    write_tree(tmp_path, {"down.json": json.dumps({"kube_node": {"hosts": {"w9": down}}})})
    done = plan(tmp_path, "--exit-code", "-i", tmp_path / "down.json", "--limit=cp1,w9")
    assert "warning[unverified] on w9" in done.stdout, done.stderr
    assert (done.returncode, "Nothing is pending" in done.stdout) == (1, False)


def test_a_refusal_is_shown_once_and_is_in_the_plan(tmp_path):
    wrong = {"lockstep_feature_gates": {"MemoryQOS": True}}
    file = write_tree(tmp_path, {"plan.json": "an earlier one"}) / "plan.json"
    done = playbook("site", DEMO, demo_folder=str(tmp_path), lockstep_plan_file=str(file), **wrong)
    assert (done.returncode, (done.stdout + done.stderr).count("did you mean MemoryQoS")) == (2, 1)
    assert [finding["code"] for finding in json.loads(file.read_text())["findings"]] == [
        "gate-unknown"
    ]
    done = plan(tmp_path, "-e", json.dumps(wrong))
    assert (done.returncode, "gate-unknown" in done.stdout, "TASK" in done.stdout) == (
        1,
        True,
        False,
    )


def test_a_playbook_that_catches_a_refusal_gets_its_findings(tmp_path):
    caught = {
        "ansible.builtin.assert": {
            "that": "ansible_failed_result.findings[0].code == 'gate-unknown'"
        }
    }
    block = {
        "block": [{"ansible.builtin.include_role": {"name": "lockstep.kubeadm.preflight"}}],
        "rescue": [caught],
    }
    write_tree(
        tmp_path,
        {"own.yml": json.dumps([{"hosts": "cp1", "gather_facts": False, "tasks": [block]}])},
    )
    done = playbook(
        tmp_path / "own.yml", DEMO, demo_folder=str(tmp_path), lockstep_feature_gates={"No": True}
    )
    assert (done.returncode, "rescued=1" in done.stdout) == (0, True), done.stdout


def test_an_accepted_finding_is_not_repeated_unless_asked_for(tmp_path):
    def shown(*options):
        accepted = {"lockstep_feature_gates": {"No": True}, "lockstep_allow": ["gate-unknown"]}
        done = playbook(
            "render", DEMO, "--limit=cp1", *options, demo_folder=str(tmp_path), **accepted
        )
        assert done.returncode == 0
        return done.stdout.count("note[gate-unknown]")

    assert (shown(), shown("-v")) == (0, 1)


def test_serial_is_refused(tmp_path):
    play = {"hosts": "all", "serial": 1, "gather_facts": False, "roles": ["lockstep.kubeadm.preflight", "lockstep.kubeadm.kernel"]}  # fmt: skip
    before = read_tree(write_tree(tmp_path, {"own.yml": json.dumps([play])}))
    done = playbook(tmp_path / "own.yml", DEMO, demo_folder=str(tmp_path))
    assert (done.returncode, "lockstep_batch_size" in done.stdout, read_tree(tmp_path)) == (
        2,
        True,
        before,
    )


def test_tags_pick_the_roles_of_site(tmp_path):
    assert (
        playbook(
            "site", DEMO, "--limit=cp1", "--tags=containerd", demo_folder=str(tmp_path)
        ).returncode
        == 0
    )
    assert list(read_tree(tmp_path)) == ["/cp1/etc/containerd/config.toml"]


@pytest.mark.parametrize("fails", [False, True])
def test_a_later_play_has_the_hosts_that_had_no_work_unless_site_has_failed(tmp_path, fails):
    assert playbook("site", DEMO, demo_folder=str(tmp_path)).returncode == 0
    (tmp_path / "cp1/etc/kubernetes/kubeadm.yaml").unlink()
    later = {
        "hosts": "all",
        "gather_facts": False,
        "tasks": [{"ansible.builtin.debug": {"msg": "later play"}}],
    }
    write_tree(
        tmp_path, {"own.yml": json.dumps([{"import_playbook": "lockstep.kubeadm.site"}, later])}
    )
    if fails:
        # The plan only reads, and so does not find that the folder cannot be made.
        shutil.rmtree(tmp_path / "cp1/etc/kubernetes")
        (tmp_path / "cp1/etc/kubernetes").symlink_to("kubernetes-is-not-mounted/folder")
        (tmp_path / "cp1/etc/kubernetes-is-not-mounted").touch()
    done = playbook(tmp_path / "own.yml", DEMO, demo_folder=str(tmp_path))
    assert "TASK [lockstep.kubeadm.containerd" in done.stdout, done.stdout
    assert (done.returncode, done.stdout.count('"later play"')) == ((2, 0) if fails else (0, 3)), (
        done.stdout
    )


def test_a_playbook_that_makes_no_plan_is_refused(tmp_path):
    done = plan(tmp_path, "--playbook=audit")
    assert (done.returncode, "choose one of site, upgrade" in done.stderr) == (2, True)
