"""A forgotten file of variables takes no protection away. The scenario `production` gives its consent."""

import pytest

API = "kube-apiserver"
LOGIN = {"lockstep_registry_logins": {"registry.example": {"username": "a", "password": "hush"}}}
ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [],
}
GUARDED = {
    **LOGIN,
    "lockstep_hardening": "cis",
    "lockstep_extra_args": {
        API: {
            "admission-control-config-file": {"content": ADMISSION},
            "oidc-issuer-url": "https://192.0.2.1/issuer",
            "oidc-client-id": "lab",
        }
    },
}
SUBJECTS = {"audit-log", "admission", "authentication", "hardening", "registry-login"}


def refused_subjects(run):
    assert (run.ok, run.changed) == (False, 0), str(run)
    subjects = SUBJECTS | {"encryption"}
    return {name for name in subjects if f"protection-removed:{name} " in run.text}


def test_an_empty_list_of_keys_is_no_consent(play, started):
    before = started("cp1")
    assert refused_subjects(play("site", lockstep_encryption_keys=[])) == {"encryption"}
    assert refused_subjects(play("render", lockstep_encryption_keys=[])) == {"encryption"}
    assert started("cp1") == before


@pytest.mark.long
def test_no_playbook_drops_the_other_protections_without_consent(play, node, tmp_path):
    run = play("site", **GUARDED)
    assert run.ok, str(run)
    role_alone = tmp_path / "containerd.yml"
    role_alone.write_text("- {hosts: w1, become: true, roles: [lockstep.kubeadm.containerd]}")
    of_kubeadm = SUBJECTS - {"registry-login"}
    assert refused_subjects(play("site")) == SUBJECTS
    assert refused_subjects(play("render", "--limit=cp1")) == of_kubeadm
    assert refused_subjects(play(role_alone)) == {"registry-login"}
    upgrade = play("upgrade", "--check", lockstep_kubernetes_version="1.33.4")
    assert refused_subjects(upgrade) == of_kubeadm
    assert node("w1").file("/etc/containerd/config.toml").contains("hush")
