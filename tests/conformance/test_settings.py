"""Lint's verdicts on --runtime-config and OIDC's flags, against the real API server's."""

import pytest
from named_judges import Judges
from support import found, inventory

API = "kube-apiserver"
ANONYMOUS = """
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
anonymous: {enabled: true}
"""
ACCEPTED = (
    "api/all=true,api/v1=true,v1=true,api/legacy=true,extensions/v1beta1/podsecuritypolicy=true,"
    "apiextensions.k8s.io/v1beta1=false,apiregistration.k8s.io/v1beta1=false,admission.k8s.io/v1=true,"
    "imagepolicy.k8s.io/v1alpha1=true,rbac.authorization.k8s.io/v1=true,flowcontrol.apiserver.k8s.io/v1=true,"
    "internal.apiserver.k8s.io/v1alpha1=false,events.k8s.io/v1=true"
)
REFUSED = (
    "settings.k8s.io/v1alpha1=true",
    "rbac.k8s.io/v1=false",
    "batch=true",
    "batch/v1/Jobs=true",
    "api/all=false",
)


@pytest.mark.parametrize("version", ["1.33.4"])
@pytest.mark.parametrize("value", [ACCEPTED, *REFUSED], ids=lambda value: value[:20])
def test_runtime_config(version, programs, tmp_path, value):
    flags = {"runtime-config": value}
    refused = bool(Judges(version, programs, tmp_path).complaint({}, flags))
    model = inventory(kubernetes_version=version, extra_args={API: flags})
    assert bool(found(model.findings)) == refused == (value != ACCEPTED)


@pytest.mark.parametrize("version", ["1.34.3"])
def test_any_oidc_flag_excludes_even_a_file_with_no_issuer(version, programs, tmp_path):
    flags = {"oidc-issuer-url": "https://id.example.test", "oidc-client-id": "a"}
    judges = Judges(version, programs, tmp_path)
    assert "mutually exclusive" in judges.complaint({"authentication": ANONYMOUS}, flags)
    flags["authentication-config"] = {"content": ANONYMOUS}
    assert found(inventory(kubernetes_version=version, extra_args={API: flags}).findings)
