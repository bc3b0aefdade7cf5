from support import run


def test_ansible_test_sanity_passes():
    done = run("python", "-m", "ansible_collections.lockstep.kubeadm.tools.sanity")
    assert done.returncode == 0, (
        f"{done.stdout}{done.stderr}\nMend these, or list them in tools/sanity_ignores.py"
    )
    assert 'Running sanity test "validate-modules"' in done.stdout
