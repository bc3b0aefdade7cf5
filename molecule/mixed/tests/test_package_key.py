"""The repository's key has expired. Debian 12's apt is the judge, on the cluster that test_mixed leaves.

Debian 13's apt still accepts what a key has signed before its end.
"""

from pathlib import Path

import pytest
from lab import control
from lab.home import WEB, write

KEYRING = "/etc/apt/keyrings/lockstep-kubernetes.asc"
KEYS = Path(__file__).parents[3] / "tests/cases/keys"
EXPIRED, RENEWED = ((KEYS / f"{name}.asc").read_text() for name in ("expired", "renewed"))
FINISHED = "http://192.0.2.1/finished/"
UPDATE = (
    f"echo 'deb [signed-by={KEYRING}] {FINISHED} /' > /root/keys.list; "
    "apt-get update -oDir::Etc::sourcelist=/root/keys.list -oDir::Etc::sourceparts=- "
    "-oAPT::Get::List-Cleanup=0 -oAPT::Update::Error-Mode=any"
)


@pytest.fixture(autouse=True)
def _finished_minor():
    write(WEB / "finished/InRelease", (KEYS / "InRelease").read_text())
    write(WEB / "finished/Packages", "")
    write(WEB / "finished/Release.key", EXPIRED)


def test_it_is_a_warning_until_a_later_minor_has_a_copy_that_lasts(play, node):
    def site():
        key = "http://192.0.2.1/keys/{minor}.asc"
        later = {"lockstep_kubernetes_version": "1.33.4", "lockstep_package_key": key}
        run = play("site", "--limit=w1-bookworm", **later)
        assert run.ok, str(run)
        return run

    host = node("w1-bookworm")
    host.check_output(f"printf %%s %s > {KEYRING}", EXPIRED)
    write(WEB / "keys/1.33.asc", EXPIRED)
    run = site()
    assert (run.changed, run.text.count("warning[package-key] on w1")) == (0, 1), str(run)
    assert "valid only until 2024-11-02" in run.text
    assert "EXPKEYSIG" in host.run(UPDATE).stderr

    write(WEB / "keys/1.35.asc", RENEWED)
    run = site()
    assert (run.changed, run.warnings) == (1, set()), str(run)
    assert host.file(KEYRING).content_string == RENEWED + EXPIRED
    host.check_output(UPDATE)


def test_a_new_host_is_refused_with_the_remedy(play, node, tmp_path):
    control.add([name := "w3-bookworm"])
    playbook = tmp_path / "packages.yml"
    playbook.write_text(f"[{{hosts: {name}, become: true, roles: [lockstep.kubeadm.packages]}}]")
    more = {"kube_node": {"hosts": {name: {"ansible_host": f"lab-{name}"}}}}
    run = play(playbook, more=more, lockstep_package_repository=FINISHED)
    assert f"The key of {FINISHED} has expired (EXPKEYSIG)" in run.text, str(run)
    assert "lockstep_package_key" in run.text
    assert node(name).file("/etc/apt/sources.list.d").listdir() == []
