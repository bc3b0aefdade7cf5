"""Plans for the files that flags name, with real kubeadm, and their rehearsal with the real API server."""

import base64

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import rehearsal, survey
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.certificates import (
    Certificates,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Identity
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render.kubeadm import (
    PATCH_NAME,
    render,
)
from ansible_collections.lockstep.kubeadm.tools import pki
from scratch_cluster import API, CA, GATE, MANIFEST
from support import found, inventory, rendered

THREE = {"hosts": {"cp1": {}, "cp2": {}, "cp3": {}}, "control_plane_endpoint": "lb:6443"}
FOLDER, ISSUER = "/etc/kubernetes/lockstep", "https://kubernetes.default.svc.cluster.local"
KEY = {"name": "a", "secret": base64.b64encode(b"SeCr" * 8).decode()}
POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}
TOKENS = f"{FOLDER}/{API}.token-auth-file"


def files(level="Metadata", token="SeCr-1"):
    policy = POLICY | {"rules": [{"level": level}]}
    flags = {
        "audit-policy-file": {"content": policy},
        "token-auth-file": {"content": f"{token},a,1"},
    }
    return {"extra_args": {API: {**flags, "audit-log-path": "-"}}}


def test_new_content_restarts_its_reader_and_goes_back_with_a_fault_and_a_dropped_file_goes(
    cluster,
):
    running = cluster(**files())
    assert not running.plan().changing
    result = running.plan(**files("Request", "SeCr-2"))
    assert (result.steps, result.configmaps) == ([f"{API} on cp1"], {})
    assert ("level: Request" in result.shown, "SeCr" in result.shown) == (True, False)
    running.carry_out(result, fault="It exits.")
    assert running.tree("cp1").read(TOKENS) == "SeCr-1,a,1"
    running.carry_out(running.plan(**files("Request", "SeCr-2")))
    assert (running.tree("cp1").read(TOKENS), running.tree("cp1").mode(TOKENS) & 0o777) == (
        "SeCr-2,a,1",
        0o600,
    )
    kinds = [step.kind for step in running.plan(extra_args={}).plan.summaries]
    assert kinds.index("reconfigure") < kinds.index("configmaps") < kinds.index("remove-files")


def test_encryption_is_staged_for_the_whole_control_plane_or_not_at_all(cluster):
    running = cluster(**THREE)
    running.stored = {"secrets": [""]}
    result = running.plan(encryption_keys=[KEY])
    kinds = [step.kind for step in result.plan.summaries if step.major]
    assert (kinds, found(result.findings)) == (["reconfigure"] * 6 + ["rewrite"], set())
    assert KEY["secret"] not in result.shown
    running.carry_out(result)
    assert running.plan(encryption_keys=[KEY]).steps == []
    assert found(running.plan(limit={"cp1"}, encryption_keys=[KEY]).findings) == {
        ("change-refused", "limit")
    }
    off = running.plan()
    assert (
        [s.kind for s in off.plan.summaries if s.major],
        found(off.findings, "warning", "error"),
    ) == (
        ["reconfigure"] * 3 + ["rewrite"] + ["reconfigure"] * 3,
        {("protection-removed", "encryption")},
    )


def test_a_users_file_that_is_missing_differs_or_is_broken_is_found(cluster):
    running, path = cluster(**THREE), "/etc/pki/policy.yaml"
    flags = {"extra_args": {API: {"audit-policy-file": path, "audit-log-path": "-"}}}
    running.write("cp1", {path: yaml.dump(POLICY)})
    running.write("cp2", {path: "kind: Policy\nrules: [\n"})
    said = running.plan(**flags).findings
    assert {(f.code, f.severity, f.host) for f in said} == {
        ("value-invalid", "error", "cp2"),
        ("file-missing", "error", "cp3"),
        ("file-differs", "warning", None),
    }
    joining = running.plan({**THREE["hosts"], "cp4": {}}, **flags).findings
    assert ("file-missing", "cp4") in {(f.code, f.host) for f in joining}


def test_what_would_cut_pods_off_is_refused_and_the_safe_way_is_not(cluster):
    running = cluster(**THREE)
    for facts in running.facts.values():
        object.__setattr__(
            facts, "certificates", Certificates(pems={"/etc/kubernetes/pki/ca.crt": CA.pem})
        )

    def unsafe(**flags):
        result = running.plan(extra_args={API: {k.replace("_", "-"): v for k, v in flags.items()}})
        return result, {
            subject for code, subject in found(result.findings) if code == "change-unsafe"
        }

    other = pki.issue("CN=other")
    assert unsafe(service_account_issuer="https://a")[1] == {"service-account-issuer"}
    assert unsafe(service_account_issuer=["https://a", ISSUER])[1] == {"service-account-issuer"}
    assert unsafe(api_audiences="a", client_ca_file={"content": other.pem})[1] == {
        "api-audiences",
        "client-ca-file",
    }
    assert unsafe(service_account_signing_key_file={"content": other.key})[1] == {
        "service-account-key-file"
    }
    assert (
        unsafe(api_audiences=f"a,{ISSUER}", client_ca_file={"content": other.pem + CA.pem})[1]
        == set()
    )
    for issuers in ([ISSUER, "https://a"], ["https://a", ISSUER]):
        result, refused = unsafe(service_account_issuer=issuers)
        assert (refused, len(result.steps)) == (set(), 3)
        running.carry_out(result)
    assert "wait 61 min" in unsafe(service_account_issuer="https://a")[0].findings[0].fix
    for name in running.facts:
        running.runs(name, API, age=3700)
    assert unsafe(service_account_issuer="https://a")[1] == set()


@pytest.mark.parametrize("version", ["1.29.4", "1.34.3"])
def test_the_first_issuer_stays_first(cluster, version):
    running = cluster(
        {"cp1": {}},
        version,
        extra_args={API: {"service-account-issuer": ["https://z", "https://a"]}},
    )
    command = yaml.safe_load(running.tree("cp1").read(MANIFEST))["spec"]["containers"][0]["command"]
    assert [flag.partition("=")[2] for flag in command if "issuer=" in flag] == [
        "https://z",
        "https://a",
    ]
    assert not running.plan().changing


def test_api_servers_verify_kubelets_only_once_all_have_certificates(cluster):
    result = cluster().plan(hardening="cis", feature_gates={GATE: True})
    manifests = [
        step.edits["cp1"][0].files[MANIFEST].after
        for step in (result.restarts[0], result.restarts[-1])
    ]
    assert ["kubelet-certificate-authority" in text for text in manifests] == [False, True]
    assert [list(step.signed) for step in result.restarts] == [[], ["cp1"], ["w1"], []]


def test_a_patch_gives_a_worker_just_what_kubeadm_would_make_of_its_own_settings(cluster):
    usual = {
        "maxPods": 50,
        "evictionHard": {"memory.available": "1Gi"},
        "syncFrequency": "90s",
        "clusterDNS": ["10.96.0.11"],
    }
    own = {"kubelet_configuration": {"maxPods": 60}}
    running, model = (
        cluster(kubelet_configuration=usual),
        inventory({"cp1": {}, "w1": own}, kubelet_configuration=usual),
    )

    def made(model, patch):
        config = render(
            model.cluster, model.hosts["cp1"], Identity("w1", ("192.0.2.1",)), "init"
        ).config
        patched = config.replace(
            "kind: InitConfiguration\n",
            f"kind: InitConfiguration\npatches: {{directory: {survey.PATCHES}}}\n",
        )
        text = survey.generate(
            Machine(),
            patched.replace("patches:\n  directory: /etc/kubernetes/patches\n", ""),
            patch,
            ["kubelet"],
        )
        return {
            name: value for name, value in yaml.safe_load(text["kubelet"]).items() if value != "0s"
        }

    assert made(model, {PATCH_NAME: rendered(model, "w1").patch}) == made(inventory(**own), {})
    result = running.plan({"cp1": {}, "w1": {"kubelet_configuration": usual | {"maxPods": 60}}})
    assert (result.steps, result.configmaps) == (["kubelet on w1"], {})


def test_the_rehearsal_reads_the_files_that_the_pod_will_have(programs, tmp_path):
    (tmp_path / "sa.key").write_text(CA.key)
    admission = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
    admission["plugins"] = [{"name": "PodSecurity", "path": "/in/pods.yaml"}]
    pods = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
    }
    good = {
        "/in/admission": yaml.dump(admission),
        "/in/pods.yaml": yaml.dump(pods),
        "/in/audit": yaml.dump(POLICY),
        "/in/keys": next(iter(inventory(encryption_keys=[KEY]).hosts["cp1"].shipped.values())),
    }
    flags = [
        "--etcd-servers=https://127.0.0.1:1", "--advertise-address=192.0.2.1", "--service-account-issuer=a",
        "--service-account_issuer=b", f"--service-account-key-file={tmp_path}/sa.key",
        f"--service-account-signing-key-file={tmp_path}/sa.key", "--audit-policy-file=/in/audit", "--audit-log-path=-",
        "--admission-control-config-file=/in/admission", "--encryption-provider-config=/in/keys",
    ]  # fmt: skip

    def said(changes):
        return rehearsal.static_pod(Machine(), API, str(programs / API), flags, good | changes)

    assert said({}) == ""
    assert "omitStages" in said({"/in/audit": yaml.dump(POLICY | {"omitStages": ["Nope"]})})
    assert "enforce: must be one of" in said(
        {"/in/pods.yaml": yaml.dump(pods | {"defaults": {"enforce": "x"}})}
    )
    assert "secret" in said({"/in/keys": good["/in/keys"].replace(KEY["secret"], "YQ==")})
