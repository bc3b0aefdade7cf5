"""A saved plan notices a changed secret, and gives none away."""

import json
import shutil

import pytest
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import (
    Change,
    Plan,
    Summary,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.output import plan as views
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.output import secret_digests
from support import PROJECT, inventory, lockstep, playbook

RELEASED = PROJECT / "tests/cases/released/plan"


@pytest.fixture(autouse=True)
def _state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def variables(folder, password):
    login = {"registry.example": {"username": "robot", "password": password}}
    return {"lockstep_root": str(folder / "root"), "lockstep_registry_logins": login}


def site(folder, password, saved):
    own = variables(folder, password)
    return playbook(
        "site", RELEASED / "hosts.yml", "--check", lockstep_expect_plan=str(saved), **own
    )


def test_a_changed_password_is_refused_and_only_the_key_can_tell(tmp_path):
    own = json.dumps(variables(tmp_path, "hunter-one"))
    planned = lockstep("plan", "-i", RELEASED / "hosts.yml", "--format=json", "-e", own).stdout
    saved = tmp_path / "plan.json"
    saved.write_text(planned)
    done = site(tmp_path, "hunter-two", saved)
    assert (done.returncode, "changed in lockstep_registry_logins" in done.stdout) == (2, True)
    assert site(tmp_path, "hunter-one", saved).returncode == 0

    key = tmp_path / "state/lockstep/plan.key"
    assert key.stat().st_mode & 0o777 == 0o600
    assert key.read_text().strip() not in planned
    assert "hunter" not in planned + done.stdout
    shutil.rmtree(tmp_path / "state")
    done = site(tmp_path, "hunter-one", saved)
    assert (done.returncode, f"key comes from {key}" in done.stdout) == (2, True)


def test_a_plan_of_the_first_release_is_still_good_with_a_warning(tmp_path):
    done = site(tmp_path, "hunter-one", RELEASED / "plan.json")
    assert (done.returncode, "has no digests of secrets" in done.stdout) == (0, True), done.stdout


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        (lambda word: {"extra_args": {"kube-apiserver": {"oidc-client-id": word}}}, "lockstep_extra_args"),
        (lambda word: {"http_proxy": f"http://me:{word[-3:]}@proxy:3128"}, "lockstep_http_proxy"),
        (lambda word: {"cluster_configuration": {"apiServer": {"extraEnvs": [{"name": "A", "value": word[-3:]}]}}}, "lockstep_cluster_configuration"),
        (lambda word: {"extra_args": {"kube-apiserver": {"token-auth-file": {"content": f"{word[-3:]},me,1"}}}}, "files"),
    ],
)  # fmt: skip
def test_each_kind_of_hidden_value_is_compared(settings, name):
    vaulted = frozenset({"vaulted-one", "vaulted-two"})

    def hidden(word):
        return secret_digests.hidden_values(inventory(**settings(word)).nodes, vaulted)

    assert list(hidden("vaulted-one")) == [name]
    assert hidden("vaulted-one") != hidden("vaulted-two")
    assert secret_digests.hidden_values(inventory(timeout=5).nodes, vaulted) == {}


def test_the_plain_digest_of_a_chart_with_a_secret_is_not_in_the_plan():
    change = Change("network", "chart cilium", None, "sha256:guessable")
    plain = views.as_json(
        Plan("site", preparations=[Summary("network", "", [], changes=[change])]), frozenset()
    )
    key = secret_digests.Key("a test", "key")
    assert "guessable" not in json.dumps(
        views.with_digests(plain, {"lockstep_network_charts": 1}, key)
    )
