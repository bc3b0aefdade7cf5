"""What counts as taking a protection away."""

from types import SimpleNamespace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.commands import parse_flags
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import (
    disruptions,
    protections,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.keyring import PATH
from facts import fresh, site_of
from support import found, inventory, rendered

API = "kube-apiserver"
POLICY = "--audit-policy-file=/p"


def subjects(before, after, allowed=()):
    return {finding.subject for finding in protections.removed(before, after, allowed)}


def of_flags(line):
    return protections.of_arguments({API: parse_flags(line.split())})


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        (f"{POLICY} --audit-log-path=/l", POLICY, {"audit-log"}),
        (f"{POLICY} --audit-log-path=/l", f"{POLICY} --audit-log-path=", {"audit-log"}),
        (f"{POLICY} --audit-log-path=/l", f"{POLICY} --audit-webhook-config-file=/w", set()),
        (f"{POLICY} --audit-log-path=/l --audit-webhook-config-file=/w", f"{POLICY} --audit-log-path=/l", {"audit-log"}),
        ("", "--enable-admission-plugins=AlwaysPullImages", {"admission"}),
        ("", "--disable-admission-plugins=PodSecurity", {"admission"}),
        ("--enable-admission-plugins=NodeRestriction,PodSecurity", "", set()),
        ("", "--disable-admission-plugins=DefaultStorageClass", set()),
        ("--oidc-issuer-url=https://a", "", {"authentication"}),
        ("--oidc-issuer-url=https://a", "--oidc-issuer-url=https://b", set()),
        ("--oidc-issuer-url=https://a", "--authentication-config=/a", set()),
        ("--token-auth-file=/t", "", set()),
        ("", "--authorization-mode=AlwaysAllow", {"authentication"}),
        ("--authorization-mode=Node,RBAC,Webhook", "--authorization-config=/a", set()),
        ("--profiling=false", "--profiling=true", {"hardening"}),
        ("--tls-min-version=VersionTLS13", "", {"hardening"}),
        ("--encryption-provider-config=/e", "", {"encryption"}),
    ],
)  # fmt: skip
def test_a_flag_that_goes_is_a_removal_unless_another_takes_its_place(before, after, lost):
    assert subjects(of_flags(before), of_flags(after)) == lost


def test_who_accepts_a_check_of_the_benchmark_has_consented():
    assert subjects(of_flags("--profiling=false"), of_flags(""), ["cis:1.2.15"]) == set()


def test_a_policy_that_records_nothing_is_none():
    def with_level(level):
        texts = {"audit-policy-file": f"rules: [{{level: {level}}}]"}
        return protections.of_pod(API, parse_flags([POLICY]), texts)

    assert subjects(with_level("Request"), with_level("None")) == {"audit-log"}
    assert subjects(with_level("Request"), with_level("Metadata")) == set()


@pytest.mark.parametrize(
    ("table", "version"), [("io.containerd.grpc.v1.cri", 2), ("io.containerd.cri.v1.images", 3)]
)
def test_a_login_may_change_or_move_and_not_go(table, version):
    def logins(**passwords):
        tables = (
            f'[plugins."{table}".registry.configs.{name}.auth]\npassword = "{password}"\n'
            for name, password in passwords.items()
        )
        return protections.of_containerd(f"version = {version}\n{''.join(tables)}")

    assert subjects(logins(a="1", b="1"), logins(a="2")) == {"registry-login"}
    assert subjects(logins(a="1"), logins(a="")) == {"registry-login"}
    assert subjects(logins(a="1", b="1"), logins(a="2", c="1")) == set()


def test_a_rendered_file_and_its_patch_state_protections():
    def of_host(name, **variables):
        files = rendered(inventory(**variables), name)
        return protections.of_rendered(files.config, files.patch)

    assert subjects(of_host("cp1", hardening="cis"), of_host("cp1")) == {"audit-log", "hardening"}
    own = {"cp1": {}, "w1": {"kubelet_configuration": {"seccompDefault": True}}}
    assert subjects(of_host("w1", hosts=own), of_host("w1")) == {"hardening"}
    assert subjects(protections.of_rendered("a: [", None), of_host("cp1")) == set()


def test_a_restore_builds_no_control_plane_that_lacks_what_the_backup_had():
    index = SimpleNamespace(
        settings={"args": {API: {"oidc-issuer-url": ["https://a"]}}},
        files=[PATH, f"/etc/kubernetes/lockstep/{API}.audit-policy-file"],
    )
    site = site_of(inventory({"cp1": {}}), {"cp1": fresh("cp1")})
    assert found(disruptions.of_rebuilds(site, index)) == {
        ("protection-removed", subject) for subject in ("encryption", "audit-log", "authentication")
    }
