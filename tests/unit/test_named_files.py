"""The files that flags name, alone and in an inventory. tests/conformance has the binaries' verdicts."""

import random

import named_files
import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes import cel
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rules import contents
from support import cluster, found, inventory, lint, lockstep

API = "kube-apiserver"
KEY = named_files.key(32)
PROVIDER = {
    "name": "helper",
    "matchImages": ["*.example.test:5000/team"],
    "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
    "defaultCacheDuration": "0s",
}
TOKEN = {"serviceAccountTokenAudience": "a", "requireServiceAccount": True, "cacheType": "Token"}
POD_SECURITY = (
    "apiVersion: pod-security.admission.config.k8s.io/v1\nkind: PodSecurityConfiguration\n"
)


def valid(kind, minor=(1, 33)):
    return yaml.dump(named_files.valid(kind, minor, "/etc/kubernetes"), sort_keys=False)


def providers(*entries):
    heading = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig"}
    return yaml.dump({**heading, "providers": [PROVIDER | entry for entry in entries]})


@pytest.mark.parametrize("options", [["--kubernetes=1.33"], []])
@pytest.mark.parametrize("kind", named_files.FLAGS)
def test_a_valid_file_alone_is_clean(tmp_path, kind, options):
    assert lint(tmp_path, valid(kind), *options) == []


@pytest.mark.parametrize("options", [["--kubernetes=1.33"], ["--kubernetes=1.36"], []])
@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("audit", "group: apps", "group: apps/v1"),
        ("audit", "kind: Policy", "kind: AuditPolicy"),
        ("encryption", KEY, "${KEY}"),
        ("encryption", "kind: EncryptionConfiguration", "kind: Encryption"),
        ("admission", "enforce: baseline", "enforce: strict"),
        ("authentication", "url: https://id", "url: http://id"),
        ("authorization", "name: rbac", "name: roles"),
        ("scheduler", "k8s.io/v1\n", "k8s.io/v1beta3\n"),
        ("scheduler", "parallelism: 8", "parallelism: eight"),
    ],
)
def test_a_fault_in_a_file_alone_is_one_error_on_its_line(tmp_path, kind, old, new, options):
    text = valid(kind).replace(old, new, 1)
    (error,) = (f for f in lint(tmp_path, text, *options) if f.severity == "error")
    assert (error.file, error.subject) == (str(tmp_path / "k.yaml"), named_files.FLAGS[kind])
    assert new.strip() in text.split("\n")[error.line - 1]


@pytest.mark.parametrize("kind", named_files.FLAGS)
def test_a_changed_file_is_still_known_for_its_kind(tmp_path, kind):
    for text, title in named_files.changed(kind, (1, 33), "/etc/kubernetes", "alone", 25).items():
        subjects = {finding.subject for finding in lint(tmp_path, text, "--kubernetes=1.33")}
        assert subjects <= {named_files.FLAGS[kind]}, title


def test_the_version_decides(tmp_path):
    newest = valid("authentication").replace("v1beta1", "v1")
    assert lint(tmp_path, newest, "--kubernetes=1.34") == lint(tmp_path, newest) == []
    (error,) = lint(tmp_path, newest, "--kubernetes=1.33")
    assert error.fix == "write apiVersion: apiserver.config.k8s.io/v1beta1, or use 1.34"
    misspelt = valid("encryption").replace("timeout:", "timeOut:")
    severities = [lint(tmp_path, misspelt, f"--kubernetes=1.{n}")[0].severity for n in (30, 31)]
    assert severities == ["warning", "error"]
    assert {f.code for f in lint(tmp_path, misspelt)} == {"value-risky", "not-checked"}


def test_an_upgrade_names_the_minor_that_first_refuses_the_file(tmp_path):
    misspelt = valid("encryption").replace("timeout:", "timeOut:")
    findings = lint(tmp_path, misspelt, "--kubernetes=1.29", "--upgrade-to=1.32")
    assert [f.message[:10] for f in findings if f.severity == "error"] == ["From 1.31:"]


@pytest.mark.parametrize(
    ("entries", "says"),
    [
        ([{}], ""),
        ([{"tokenAttributes": TOKEN}], ""),
        ([], "providers is empty"),
        ([{}, {}], "repeats providers[0].name"),
        ([{"name": "/usr/bin/helper"}], "the name of a program"),
        ([{"apiVersion": "kubelet.config.k8s.io/v1"}], "credentialprovider.kubelet.k8s.io/v1"),
        ([{"matchImages": ["example.test:*"]}], "matchImages[0]"),
        ([{"defaultCacheDuration": "1d"}], "a duration"),
        ([{"tokenAttributes": TOKEN | {"requireServiceAccount": None}}], "requireServiceAccount"),
    ],
)
def test_credential_providers(tmp_path, entries, says):
    findings = lint(tmp_path, providers(*entries), "--kubernetes=1.34")
    assert [says in f.message for f in findings] == ([True] if says else [])


def test_a_plugins_own_file_is_judged_alone_and_where_the_admission_file_names_it(tmp_path):
    text = POD_SECURITY + "defaults:\n  warn: strict\n"
    assert [f.line for f in lint(tmp_path, text)] == [4]
    admission = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "PodSecurity", "path": "pods.yaml"}],
    }

    def findings(**flags):
        model = inventory(
            extra_args={API: {contents.ADMISSION: {"content": admission}, **flags}},
            control_plane_files={"pods.yaml": {"src": str(tmp_path / "k.yaml")}},
        )
        return [(f.severity, f.file, f.line) for f in model.findings]

    assert findings() == [("error", str(tmp_path / "k.yaml"), 4)]
    assert findings(**{"disable-admission-plugins": "PodSecurity"})[0][0] == "warning"


def test_event_rate_limit_ignores_a_field_that_it_does_not_know(tmp_path):
    text = valid("admission").replace("cacheSize", "cachesize")
    assert [f.severity for f in lint(tmp_path, text, "--kubernetes=1.34")] == ["warning"]


def test_a_gate_that_a_file_needs(tmp_path):
    text = valid("encryption").replace("apiVersion: v2", "apiVersion: v1")
    flags = {API: {"encryption-provider-config": {"content": text}}}
    assert found(inventory(extra_args=flags).findings) == {
        ("value-conflict", "encryption-provider-config")
    }
    assert found(inventory(extra_args=flags, feature_gates={"KMSv1": True}).findings) == set()
    assert [f.severity for f in lint(tmp_path, text, "--kubernetes=1.32")] == ["warning"]


@pytest.mark.parametrize(
    "slip",
    [
        "keys: [KEY]",
        "keys: [{name: a, secret:KEY}]",
        "keys: [{name: a, KEY: 1, KEY: 2}]",
        "keys: [{name: a, secret: '!KEY'}]",
        "keys: [{name: [], key: KEY}]",
        "keys: [{name: a, secret: *KEY }]",
        "keys: KEY: [",
    ],
)
def test_no_finding_shows_a_key(tmp_path, slip):
    text = (
        "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n"
        f"- resources: [secrets]\n  providers:\n  - aescbc:\n      {slip.replace('KEY', KEY[:-1])}\n"
    )
    alone = lint(tmp_path, text, "--kubernetes=1.33")
    shipped = inventory(
        extra_args={API: {"encryption-provider-config": {"src": str(tmp_path / "k.yaml")}}}
    )
    for findings in (alone, shipped.findings):
        assert found(findings)
        assert KEY[:8] not in str(findings)
        assert {f.line for f in findings} == {7}


def test_the_terminal_shows_no_line_of_a_file_with_keys(tmp_path):
    (tmp_path / "e.yaml").write_text(valid("encryption").replace(f"secret: {KEY}", f"key: {KEY}"))
    shown = lockstep("lint", tmp_path / "e.yaml", "--kubernetes=1.33").stdout
    assert "error[field-unknown]" in shown
    assert KEY[:8] not in shown


def test_a_templates_placeholder_hides_only_its_own_value(tmp_path):
    text = valid("encryption").replace(KEY, "{{ key }}").replace("- secrets", "- Secrets")
    assert [(f.severity, f.code) for f in lint(tmp_path, text)] == [
        ("error", "value-invalid"),
        ("warning", "placeholder"),
    ]


def test_other_tools_files_and_a_kubeadm_files_extra_documents_are_passed_over(tmp_path):
    kyverno = "apiVersion: kyverno.io/v1\nkind: Policy\nspec: {}\n"
    variables = yaml.dump({"lockstep_extra_args": yaml.safe_load(valid("encryption"))})
    for text in (kyverno, variables):
        assert found(lint(tmp_path, text)) == {("not-checked", "no-document")}
    assert [f.severity for f in lint(tmp_path, f"{cluster()}---\n{valid('audit')}")] == ["note"]


def test_any_expression_gets_a_verdict():
    chance = random.Random(1)
    pieces = (
        "claims",
        ".",
        "?",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        "'",
        '"',
        "\\",
        ",",
        " in ",
        "1",
        "!",
        "é",
    )
    texts = ["".join(chance.choices(pieces, k=chance.randrange(8))) for _ in range(3000)]
    passed = [text for text in texts if not cel.fault(text, "claims")]
    assert 0 < len(passed) < len(texts) / 10
    assert all(text.count("(") == text.count(")") for text in passed if not {"'", '"'} & set(text))
