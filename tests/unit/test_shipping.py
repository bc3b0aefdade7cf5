"""The inventory's own files, keys and hardening, as far as no host is needed."""

import base64

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Finding
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import references
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.secrets import source_line
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render.kubeadm import kubelet_patch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import documents, found, inventory, rendered

API, FOLDER = "kube-apiserver", "/etc/kubernetes/lockstep"
POLICY = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n  - level: Metadata\n"
SECRET = base64.b64encode(b"SeCr" * 8).decode()
ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [{"name": "PodSecurity", "path": "pods.yaml"}],
}


def audit(policy):
    return {
        "extra_args": {API: {"audit-policy-file": policy, "audit-log-path": "/var/log/k/a.log"}}
    }


def flags(model, section="apiServer"):
    given = documents(model)["ClusterConfiguration"].get(section, {})
    return {arg["name"]: arg["value"] for arg in given.get("extraArgs", ())}


@pytest.mark.parametrize(
    "saved",
    [POLICY.encode(), POLICY.replace("\n", "\r\n").encode("utf-8-sig"), POLICY.encode("utf-16")],
)
def test_a_flags_file_gets_a_path_and_a_mount_and_the_log_a_folder(saved, tmp_path):
    (tmp_path / "p.yaml").write_bytes(saved)
    model = inventory(**audit({"src": f"{tmp_path}/p.yaml"}))
    assert (model.findings, model.hosts["w1"].shipped) == ((), {})
    assert model.hosts["cp1"].shipped == {flags(model)["audit-policy-file"]: POLICY}
    cluster = documents(model)["ClusterConfiguration"]
    mounts = {v["mountPath"]: v["readOnly"] for v in cluster["apiServer"]["extraVolumes"]}
    assert (mounts, "scheduler" in cluster) == ({FOLDER: True, "/var/log/k": False}, False)


def test_a_named_file_is_read_by_whoever_names_it_or_else_by_all():
    model = inventory(
        extra_args={API: {"admission-control-config-file": {"content": ADMISSION}}},
        control_plane_files={"pods.yaml": {"content": "a: 1"}, "other.pem": {"content": "b"}},
    )
    reads = {
        name: {path.rpartition("/")[2] for path in own}
        for name, own in model.hosts["cp1"].reads.items()
    }
    assert reads[API] == {f"{API}.admission-control-config-file", "pods.yaml", "other.pem"}
    assert (reads["kube-scheduler"], reads["kubelet"]) == ({"other.pem"}, set())


@pytest.mark.parametrize(
    ("variables", "code", "says"),
    [
        (audit({"src": "/no/such.yaml"}), "variable-invalid", "No such file"),
        (audit({"src": "/dev/zero"}), "variable-invalid", "not a regular file"),
        (audit({"src": "a", "content": "b"}), "variable-invalid", "just src"),
        (audit({"content": "x" * (2 << 20)}), "variable-invalid", "1 MiB"),
        (audit({"content": "rules: [\n"}), "yaml-syntax", "not valid YAML"),
        (audit({"content": POLICY.replace("Metadata", "metadata")}), "value-invalid", "its content:4"),
        (audit({"content": POLICY.replace("Policy", "Pod")}), "value-invalid", "kind: Policy"),
        (audit(f"{FOLDER}/absent.yaml"), "file-missing", "no such file"),
        ({"extra_args": {API: {"admission-control-config-file": {"content": ADMISSION}}}}, "file-missing", "pods.yaml"),
        ({"extra_args": {API: {"event-ttl": {"content": "1h"}}}}, "variable-invalid", "ships no file"),
        ({"extra_args": {API: {"oidc-ca-file": {"content": "x"}, "oidc-issuer-url": "https://a", "oidc-client-id": "a"}}}, "value-invalid", "PEM"),
        ({"control_plane_files": {"../x": {"content": "a"}}}, "variable-invalid", "named as a file"),
        ({"control_plane_files": {"x": "SeCr"}}, "variable-invalid", "{src: PATH}"),
        ({"encryption_keys": [{"name": "a", "secret": "SeCr"}]}, "variable-invalid", "32 bytes"),
        ({"encryption_keys": [{"name": "a", "secret": SECRET}] * 2}, "variable-invalid", "no other has"),
        ({"encryption_keys": ["SeCr"]}, "variable-invalid", "name, secret"),
        ({"encryption_keys": [{"name": "a", "secret": SECRET}], "extra_args": {API: {"encryption-provider-config": "/etc/pki/k"}}}, "variable-conflict", "lockstep_extra_args"),
        ({"registry_logins": {"r.example": {"username": "a", "pasword": "SeCr"}}}, "variable-invalid", "did you mean password"),
        ({"registry_cas": {"r.example": {"content": "SeCr"}}}, "variable-invalid", "PEM"),
        ({"containerd_configuration": {"debug": {"level": None}}}, "variable-invalid", "debug.level"),
        ({"network_charts": [{"name": "a", "chart": "a", "repository": "https://a"}]}, "variable-invalid", "version"),
        ({"network_charts": [{"name": "a", "chart": "a", "version": 1.1}]}, "variable-invalid", "quotes"),
        ({"hardening": "cis", "hosts": {"cp1": {}, "w1": {"kubelet_configuration": {"serverTLSBootstrap": False}}}}, "variable-conflict", "w1"),
    ],
)  # fmt: skip
def test_what_cannot_work_is_refused_and_no_secret_is_repeated(variables, code, says):
    (error,) = [f for f in inventory(**variables).findings if f.severity == "error"]
    assert (error.code, says in str(error)) == (code, True), str(error)
    assert not {"SeCr", SECRET} & {*str(error).replace("'", " ").split()}


def test_a_misspelt_field_of_an_audit_rule_is_a_warning_with_its_line(tmp_path):
    (tmp_path / "p.yaml").write_text(POLICY + "    verb: [get]\n")
    (finding,) = inventory(**audit({"src": f"{tmp_path}/p.yaml"})).findings
    assert (finding.severity, finding.line, finding.fix) == ("warning", 5, "did you mean verbs?")


def test_keys_are_secret_with_no_vault_and_stay_out_of_the_kubeadm_file():
    model = inventory(encryption_keys=[{"name": "a", "secret": SECRET}])
    (text,) = model.hosts["cp1"].shipped.values()
    providers = yaml.safe_load(text)["resources"][0]["providers"]
    assert providers == [
        {"secretbox": {"keys": [{"name": "a", "secret": SECRET}]}},
        {"identity": {}},
    ]
    assert (SECRET in model.secrets, SECRET in rendered(model).config) == (True, False)


def test_hardening_gives_defaults_that_any_other_setting_overrides():
    model = inventory(
        hardening="cis",
        extra_args={API: {"audit-log-maxage": 90}},
        cluster_configuration={
            "scheduler": {"extraArgs": [{"name": "profiling", "value": "true"}]}
        },
    )
    assert model.findings == ()
    assert flags(model).items() >= {"audit-log-maxage": "90", "profiling": "false"}.items()
    assert (flags(model, "scheduler"), flags(model, "controllerManager")) == (
        {"profiling": "true"},
        {"profiling": "false"},
    )
    assert "kubelet-certificate-authority" in flags(model)
    unsigned = inventory(hardening="cis", kubelet_configuration={"serverTLSBootstrap": False})
    assert "kubelet-certificate-authority" not in flags(unsigned)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("kind: AdmissionConfiguration\nplugins:\n- path: a.yaml # path: b\n#  path: c", ["/d/a.yaml"]),
        ('{"kind":"AdmissionConfiguration","plugins":[{"path":"/e/a"},{"path":""}]}', ["/e/a"]),
        ("kind: WebhookAdmissionConfiguration\nkubeConfigFile: '../k.conf'\r\n", ["/k.conf"]),
        ("kind: AuthenticationConfiguration\nanonymous: {conditions: [{path: /livez}]}", []),
        ("users:\n- user: {client-key-data: abcd, client-certificate: c.crt}", ["/d/c.crt"]),
    ],
)  # fmt: skip
def test_the_files_that_a_file_names(text, names):
    assert references.in_text("/d/f", text) == names


KUBELETS = st.fixed_dictionaries(
    {},
    optional={
        "maxPods": st.sampled_from([50, 60]),
        "kubeReserved": st.sampled_from(
            [{"cpu": "1"}, {"memory": "1Gi"}, {"cpu": "2", "memory": "1Gi"}]
        ),
        "serializeImagePulls": st.booleans(),
    },
)


@settings(max_examples=30)
@given(KUBELETS, KUBELETS, KUBELETS)
def test_one_workers_kubelet_settings_change_no_other_nodes_files(usual, other, own):
    def files(given):
        hosts = {
            "cp1": {},
            "w1": {"kubelet_configuration": given},
            "w2": {"kubelet_configuration": other},
        }
        model = inventory(hosts, kubelet_configuration=usual)
        assert not found(model.findings)
        assert kubelet_patch(model.cluster, model.hosts["cp1"].configs["init"]) == {}
        return rendered(model, "cp1"), rendered(model, "w2")

    assert files(own) == files(usual)


def test_no_terminal_shows_a_line_with_a_key_or_a_files_content():
    rows = ["  - {name: a, secret: SeCr}", "  token-auth-file: {content: SeCr}"]
    shown = [source_line(rows, Finding("", "error", "", "", "", "f", line)) for line in (1, 2)]
    assert "SeCr" not in str(shown)
