"""tests/cases/kubeadm has model-labelled files; its kubeadm_validate column is measured."""

import json
import re
import textwrap

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    CASES,
    EXPECTED,
    KUBELET,
    cluster,
    command,
    flags,
    found,
    inventory,
    lint,
    write_tree,
)

RESIZE = "InPlacePodVerticalScaling"
EVERY = ("error", "warning", "note")
FAULTY = (CASES / "gate-off-on-scheduler.yaml").read_text()


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["file"])
def test_each_case_gives_its_finding_and_no_other(row):
    code, findings = command("lint", CASES / row["file"])
    expected = set() if row["code"] == "clean" else {(row["code"], row["subject"])}
    assert {pair for pair in found(findings, *EVERY) if pair[0] != "file-form"} == expected
    assert code == int(row["code"] not in ("clean", "gate-gap"))
    assert any(f.code == "file-form" for f in findings) == (
        row["code"] == "clean" and row["kubeadm_validate"] == "fail"
    )
    assert all(f.file and f.fix and (f.line or f.code == "file-form") for f in findings)


@pytest.mark.parametrize("version", ["1.30.3", "1.32.3"])
def test_the_everyday_mistake_names_the_other_four_and_its_lines_mend_it(tmp_path, version):
    text = cluster(version, flags("apiServer", version, feature_gates=f"{RESIZE}=true"))
    (gap,) = lint(tmp_path, text)
    assert (gap.code, gap.severity) == ("gate-gap", "warning")
    assert "kube-controller-manager, kube-scheduler, kubelet and kube-proxy" in gap.message
    assert "they disagree" in gap.message
    assert lint(tmp_path, text + textwrap.dedent(gap.fix.partition("\n")[2])) == []
    assert "already agrees" in lint(tmp_path, text, "--kubernetes=1.33")[0].message


def as_config_maps(text):
    keys = {
        "ClusterConfiguration": "ClusterConfiguration",
        "KubeletConfiguration": "kubelet",
        "KubeProxyConfiguration": "config.conf",
    }
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {keys[d["kind"]]: yaml.dump(d)}}
        for d in yaml.safe_load_all(text)
    ]


@pytest.mark.parametrize(
    ("form", "chokes"),
    [
        (lambda t: t.replace("\n", "\r\n"), False),
        (lambda t: f"\ufeff{t}", False),
        (lambda t: t.encode("utf-16"), True),
        (lambda t: t.encode("utf-16-be"), True),
        (lambda t: t.replace(": ", ":\xa0").replace("  ", "\xa0 "), True),
        (lambda t: f"# caf\xe9\n{t}".encode("cp1252"), True),
        (lambda t: f"# a header\n---\n{t}", True),
        (lambda t: f"---\n{t}---\n", False),
        (lambda t: f"{t}---\n\n", True),
        (lambda t: "\n---\n".join(json.dumps(d, indent="\t") for d in yaml.safe_load_all(t)), False),
        (lambda t: f"apiVersion: v1\nkind: Namespace\n---\n{t}", False),
        (lambda t: json.dumps({"apiVersion": "v1", "kind": "List", "items": as_config_maps(t)}), True),
        (lambda t: yaml.dump({"apiVersion": "v1", "kind": "List", "items": list(yaml.safe_load_all(t))}), True),
        (lambda t: f"#!/bin/sh\ncat >a <<E\nno: yaml: here\nE\ncat <<-'EOF' | sudo tee k.yaml\n{textwrap.indent(t, chr(9))}\tEOF\nkubeadm init\n", True),
        (lambda t: f"Use this:\n```yaml\n{t}```\n", True),
        (lambda t: t.replace("v1.32.3", "1.32.3"), False),
        (lambda t: t.replace("v1.32.3", "stable-1.32"), False),
        (lambda t: t.replace("apiServer:", "apiServer: &a").replace("scheduler:", "scheduler:\n  <<: *a"), False),
        (lambda t: t.replace("kind: Cluster", "# {{ old }} ${OLD}\nkind: Cluster"), False),
    ],
)  # fmt: skip
def test_each_form_reads_like_the_clean_file(tmp_path, form, chokes):
    findings = lint(tmp_path, form(FAULTY))
    assert found(findings) == {("gate-conflict", RESIZE)}
    assert {code for code, _ in found(findings, "warning")} == ({"file-form"} if chokes else set())


def test_a_line_inside_a_config_map_is_the_files_own(tmp_path):
    text = (CASES / "clean-configmap-dump.yaml").read_text().replace("dnsDomain", "dnsDomian")
    fault = next(f for f in lint(tmp_path, text) if f.code == "field-unknown")
    assert ("dnsDomian" in text.split("\n")[fault.line - 1], fault.fix) == (
        True,
        "did you mean dnsDomain?",
    )


def test_dumps_are_judged_together_and_one_alone_is_no_gap(tmp_path):
    maps = as_config_maps(
        FAULTY.replace("=false", "=true").replace(f"{RESIZE}: true", f"{RESIZE}: false", 1)
    )
    paths = [
        write_tree(tmp_path, {f"{n}": json.dumps(item)}) / f"{n}" for n, item in enumerate(maps)
    ]
    assert found(command("lint", *paths)[1]) == {("gate-conflict", RESIZE)}
    assert {f.code for f in command("lint", paths[0])[1]} == {"file-form", "not-checked"}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (cluster("{{ version }}", "networking:\n  podSubnet: {{ pods }}\n  serviceSubnet: \"${SERVICES}\"", "v1beta4"), {"{{ version }}", "{{ pods }}", "${SERVICES}"}),
        (cluster(body="apiServer:\n  extraArgs:\n{% if x %}\n  - name: a\n{% else %}\n  - name: b\n{% endif %}\ncontrolPlaneEndpoint: <LB_ADDRESS>:6443"), {"{% if x %}", "{% else %}", "{% endif %}", "<LB_ADDRESS>"}),
        (cluster(body=flags("apiServer", feature_gates=f"{RESIZE}=true") + flags("scheduler", feature_gates="$GATES") + KUBELET + "maxPods: $PODS\nfeatureGates:\n  ImageVolume: ${ON}"), {"$GATES", "$PODS", "${ON}"}),
        (cluster(body="networking:\n  podSubnet: POD_CIDR"), {"POD_CIDR"}),
        (f"cat <<EOF\n{cluster(body='controlPlaneEndpoint: $(hostname -i):$port')}EOF\n", {"$(hostname -i)", "$port"}),
    ],
)  # fmt: skip
def test_a_template_gets_its_placeholders_named_and_nothing_false(tmp_path, text, names):
    findings = lint(tmp_path, text)
    assert {f.subject for f in findings if f.code == "placeholder"} == names
    assert {f.code for f in findings} <= {"placeholder", "not-checked", "file-form", "gate-gap"}
    assert not found(findings)


def test_a_template_still_shows_its_plain_faults(tmp_path):
    assert found(
        lint(
            tmp_path,
            cluster(
                body="clusterName: {{ name }}\n" + flags("scheduler", feature_gates="Nope=true")
            ),
        )
    ) == {("gate-unknown", "Nope")}


@pytest.mark.parametrize(
    "version",
    [
        "",
        "kubernetesVersion: stable",
        "kubernetesVersion: v1.24.3",
        "kubernetesVersion: v1.28.1",
    ],
)
def test_with_no_data_nothing_is_guessed(tmp_path, version):
    text = f"apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\n{version}\n{flags('apiServer', '1.2', insecure_port='0')}{KUBELET}brandNew: 1"
    findings = lint(tmp_path, text)
    assert not found(findings)
    # The flag worked in the first minors that read v1beta3.
    maybe = set() if "v1." in version else {"flag-unknown"}
    assert {code for code, _ in found(findings, "warning")} == {
        "not-checked",
        "field-unknown",
        *maybe,
    }


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only\n",
        "just words",
        "a: 1",
        "- 1",
        "apiVersion: v1\nkind: Pod",
        b"\x00\x01\x02\xff",
        "{{ all }}",
    ],
)
def test_a_file_with_no_kubeadm_document_is_never_ok(tmp_path, text):
    assert command("lint", write_tree(tmp_path, {"k": text}) / "k", "--allow=not-checked")[0] == 1


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("#" * 10_000_001, "10 MB"),
        ("a: " + "[" * 100_000, "100 levels"),
        (
            "x0: &x0 a\n" + "".join(f"x{n + 1}: &x{n + 1} [*x{n}]\n" for n in range(200)),
            "100 levels",
        ),
        (
            "x0: &x0 a\n"
            + "".join(f"x{n + 1}: &x{n + 1} [*x{n}, *x{n}, *x{n}]\n" for n in range(40)),
            "aliases",
        ),
    ],
    ids=["size", "depth", "alias-depth", "aliases"],
)
def test_a_file_past_a_limit_is_refused_and_the_others_are_linted(tmp_path, text, says):
    code, findings = command(
        "lint", write_tree(tmp_path, {"k": text}) / "k", CASES / "tab-indent.yaml"
    )
    assert (code, says in findings[0].message, findings[1].code) == (2, True, "yaml-syntax")


def test_all_faults_come_in_one_pass_in_the_order_of_the_lines(tmp_path):
    body = "networking: {podSubnet: x, dnsdomain: a}\n" + flags(
        "scheduler", feature_gates="ImageVolume=yes", leader_elct="true"
    )
    findings = lint(
        tmp_path,
        f"a: [\n---\n{cluster(body=body)}{KUBELET}maxPods: many\nfeatureGates: {{NodeSwap: 'true'}}",
    )
    assert [(f.line, f.code) for f in findings] == [
        (1, "yaml-syntax"), (6, "field-unknown"), (6, "cidr-invalid"), (7, "gate-value"), (7, "flag-unknown"), (12, "field-type"), (13, "gate-value"), (13, "gate-gap"),
    ]  # fmt: skip


def test_allow_and_strict_set_the_exit_code():
    gap, fault = CASES / "gate-api-server-only.yaml", CASES / "gate-words-swapped.yaml"
    assert [
        command("lint", gap, *more)[0]
        for more in ([], ["--strict"], ["--strict", "--allow=gate-gap"])
    ] == [0, 1, 0]
    assert [
        command("lint", fault, f"--allow={entry}")[0]
        for entry in ("gate-unknown:CheckpointContainer", "gate-unknown:X", "nope")
    ] == [0, 1, 2]


def test_an_upgrade_lists_each_change_in_the_minor_that_brings_it(tmp_path):
    given = {
        "feature_gates": f"SidecarContainers=false,{RESIZE}=true,DynamicResourceAllocation=true",
        "cloud_provider": "external",
        "runtime_config": "resource.k8s.io/v1alpha2=true",
    }
    findings = lint(
        tmp_path, cluster("1.30.3", flags("apiServer", "1.30", **given)), "--upgrade-to=1.37"
    )
    steps = {
        (f.message[5:9], f.severity, f.code, f.subject)
        for f in findings
        if f.message.startswith("From ")
    }
    assert steps >= {
        ("1.31", "error", "api-version", "resource.k8s.io/v1alpha2"),
        ("1.31", "error", "gate-needs-api", "DynamicResourceAllocation"),
        ("1.32", "note", "flag-default", "node-monitor-grace-period"),
        ("1.33", "error", "gate-locked", "SidecarContainers"),
        ("1.33", "error", "flag-unknown", "cloud-provider"),
        ("1.33", "note", "gate-default", RESIZE),
        ("1.33", "note", "gate-default", "1.33"),
        ("1.35", "warning", "gate-locked", RESIZE),
        ("1.37", "error", "api-version", "kubeadm.k8s.io/v1beta3"),
    }
    assert command("lint", tmp_path / "k.yaml", "--upgrade-to=1.29")[0] == 2


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"cluster_configuration": {"apiServer": {"certSans": []}}}, ("field-unknown", "certSans")),
        ({"kubelet_configuration": {"maxPods": "110"}}, ("field-type", "maxPods")),
        (
            {
                "kubernetes_version": "1.36.0",
                "init_configuration": {"localAPIEndpoint": {"bindPort": "x"}},
            },
            ("field-type", "bindPort"),
        ),
        (
            {"extra_args": {"kubelet": {"network-plugin": "cni"}}},
            ("flag-unknown", "network-plugin"),
        ),
        (
            {"extra_args": {"kube-apiserver": {"audit-policy-file": "/etc/kubernetes/p.yaml"}}},
            ("volume-missing", "audit-policy-file"),
        ),
        (
            {"kubelet_configuration": {"memorySwap": {"swapBehavior": "LimitedSwap"}}},
            ("swap-config", "failSwapOn"),
        ),
    ],
)
def test_the_same_rules_judge_an_inventorys_passthrough(variables, expected):
    assert found(inventory(**variables).findings) == {expected}


SPLINTERS = [
    "",
    "\n",
    "---\n",
    ": ",
    "- ",
    "[",
    "]",
    "{}",
    "null",
    "&a ",
    "*a",
    "<<: ",
    "!!binary ",
    "{{",
    "}}",
    "'",
    "\t",
    "1.30",
    "true",
    "|\n",
    "? ",
    "\x00",
    "é",
    "[1]",
    "{a: b}",
    "-1",
    "0",
    "/",
    "::",
]
VALUES = [
    "",
    "null",
    "1",
    "1.30",
    "true",
    "[]",
    "{}",
    "[1]",
    "[[a]]",
    "[{}]",
    "[null]",
    "{a: b}",
    "{a: [1]}",
    "[{name: 1}]",
    "[{name: a, value: [b]}]",
    "'{{ x }}'",
    "x",
    "'::/0'",
    "0.0.0.0/0",
    "v1.99.0",
    "v0.0.0",
]


@pytest.mark.thorough
@settings(max_examples=1200)
@given(st.sampled_from(EXPECTED), st.data())
def test_no_mutated_case_gives_a_traceback(tmp_path_factory, row, data):
    text = (CASES / row["file"]).read_bytes().decode("latin-1")
    for _ in range(data.draw(st.integers(1, 3))):
        if data.draw(st.booleans()) and (
            keys := list(re.finditer(r"(?m)^( *)(?:- )?\S+:(.*(?:\n\1 .*)*)", text))
        ):
            (start, end), new = (
                data.draw(st.sampled_from(keys)).span(2),
                " " + data.draw(st.sampled_from(VALUES)),
            )
        else:
            start = data.draw(st.integers(0, len(text)))
            end, new = start + data.draw(st.integers(0, 12)), data.draw(st.sampled_from(SPLINTERS))
        text = text[:start] + new + text[end:]
    folder = write_tree(tmp_path_factory.mktemp("m"), {"k": text.encode("latin-1")})
    assert command("lint", folder / "k", "--upgrade-to=1.35")[0] in (0, 1, 2)
    assert (command("import", folder / "k", "--out", folder / "out")[0] == 0) == (
        folder / "out"
    ).exists()
