"""Values and their relations. tests/cases/values has model-labelled files."""

import base64
import csv
import json
import textwrap

import node_cases
import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube import kubeconfig
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes import go, schemas
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CASES, KUBELET, cluster, command, flags, found, inventory, lint, write_tree

VALUES = CASES.with_name("values")
with (VALUES / "expected.tsv").open() as table:
    ROWS = list(csv.DictReader(table, delimiter="\t"))
INIT = "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n"
PROXY = "---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n"
UNVERSIONED = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"


def etcd(version="1.33.4", tag=None, **given):
    local = yaml.safe_load(flags("local", **given))["local"] | ({"imageTag": tag} if tag else {})
    return cluster(version, f"etcd: {json.dumps({'local': local})}")


def kubelet_flags(**given):
    listed = yaml.safe_load(flags("a", **given))["a"]["extraArgs"]
    return f"{INIT}nodeRegistration: {json.dumps({'kubeletExtraArgs': listed})}\n"


def said(findings):
    """Without the remarks on what was passed over."""
    remarks = ("not-checked", "placeholder")
    return {(f.severity, f.subject) for f in findings if f.code not in remarks}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_each_case_gives_its_finding(row):
    code, findings = command("lint", VALUES / row["file"], f"--kubernetes={row['kubernetes']}")
    assert code == int(row["severity"] == "error")
    if row["severity"] == "clean":
        assert findings == []
    else:
        assert any(f.severity == row["severity"] and row["subject"] in f.subject for f in findings)
        assert len({f.code for f in findings} - {"placeholder"}) == 1
        assert all(f.line and f.fix for f in findings)


@pytest.mark.parametrize(("component", "line", "refused"), node_cases.CASES)
def test_the_kubelet_and_kube_proxy_are_judged_as_on_a_node(tmp_path, component, line, refused):
    assert bool(found(lint(tmp_path, node_cases.kubeadm_file(component, line)))) == refused


def error(*subjects):
    return {("error", subject) for subject in subjects}


def warning(*subjects):
    return {("warning", subject) for subject in subjects}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # What kubeadm lets through, and what fails later.
        (cluster(body=f"{INIT}skipPhases: [addon/kubeproxy, addon/all, wait-control-plane]"), error("addon/kubeproxy")),
        (cluster(body=f"{INIT}nodeRegistration: {{taints: [{{key: a}}], ignorePreflightErrors: [all, Swap]}}"), error("effect", "ignorePreflightErrors")),
        (cluster(body="scheduler: {extraVolumes: [{name: a, hostPath: /a, pathType: Dir}]}"), error("mountPath", "Dir")),
        (cluster(body="scheduler: {extraVolumes: [{name: a, hostPath: /a, mountPath: /a}, {name: b, hostPath: /b, mountPath: /a}]}"), error("/a")),
        (cluster(body=flags("apiServer", tls_cipher_suites="TLS_AES_256_GCM_SHA384")), error("tls-cipher-suites")),
        (cluster(body=flags("apiServer", tls_cipher_suites="TLS_AES_256_GCM_SHA384", tls_min_version="VersionTLS13")), set()),
        (cluster(body=flags("scheduler", leader_elect_lease_duration="5s")), error("leader-elect-lease-duration")),
        (cluster(body="networking: {podSubnet: '10.8.0.0/16,fd00::/56'}\n" + flags("controllerManager", node_cidr_mask_size="24")), error("node-cidr-mask-size", "fd00::/56")),
        (cluster(body=kubelet_flags(node_labels="a=b, c=d")), error("node-labels")),
        (cluster(body=flags("apiServer", bind_address="$(POD_IP)")), set()),
        ("apiVersion: kubeadm.k8s.io/v1beta4\nkind: ResetConfiguration\nunmountFlags: [MNT_LAZY]", error("MNT_LAZY")),
        (cluster(body="apiServer: {extraVolumes: [{name: pki, hostPath: /a, mountPath: /etc/kubernetes/pki}]}"), error("/etc/kubernetes/pki")),
        (cluster(body="apiServer: {extraVolumes: [{name: k8s-certs, hostPath: /a, mountPath: /etc/kubernetes/pki}]}"), set()),
        (cluster(body=kubelet_flags(image_credential_provider_config="/a", windows_priorityclass="HIGH_PRIORITY_CLASS")), error("image-credential-provider-bin-dir")),
        (cluster(body="scheduler:\n  extraArgs:\n  - value: a\n  - name: profiling\n    value:"), error("extraArgs", "profiling")),
        # etcd, by the series that the minor or the tag brings.
        (etcd(election_timeout="400", listen_metrics_urls="0.0.0.0:2381"), error("election-timeout", "listen-metrics-urls")),
        (etcd(heartbeat_interval="250", election_timeout="5000", listen_metrics_urls="http://0.0.0.0:2381", auto_compaction_retention="8"), set()),
        (etcd("1.36.0", experimental_initial_corrupt_check="true"), set()),
        (etcd("1.37.0", experimental_initial_corrupt_check="true"), error("experimental-initial-corrupt-check")),
        (etcd("1.37.0", "3.6.5-0", experimental_initial_corrupt_check="true"), set()),
        # What starts, and does harm or nothing.
        (cluster(body=flags("apiServer", authorization_mode="RBAC", enable_admission_plugins="AlwaysPullImages")), warning("authorization-mode", "NodeRestriction")),
        (cluster(body=flags("apiServer", audit_log_format="text")), warning("text")),
        (cluster(body=flags("controllerManager", controllers="*,-ttl")), warning("controllers")),
        (cluster(body=f"{KUBELET}clusterDomain: a.example\n{PROXY}ipvs: {{strictARP: true}}"), warning("clusterDomain", "strictARP")),
        (cluster("1.33.4", f"{KUBELET}evictionHard: {{memory.available: 1Gi}}\nmergeDefaultEvictionSettings: true"), set()),
        (cluster(body=f"{INIT}patches: {{directory: /p}}\n{KUBELET}cpuManagerPolicy: static"), warning("static")),
        (cluster(body=f"certificateValidityPeriod: 876000h\n{INIT}nodeRegistration: {{criSocket: 'tcp://a:1'}}"), warning("certificateValidityPeriod", "criSocket")),
        (cluster(body=flags("apiServer", secure_port="443", kubelet_preferred_address_types="InternalIp") + INIT), warning("secure-port", "InternalIp")),
        (cluster(body="networking: {podSubnet: 10.8.0.0/16}\n" + flags("controllerManager", node_monitor_grace_period="5s") + f"{KUBELET}maxPods: 500"), warning("maxPods", "node-monitor-grace-period")),
        # Versions.
        (cluster("1.35.0", flags("scheduler", tls_curve_preferences="29") + f"{KUBELET}tlsCurvePreferences: [29]"), error("tls-curve-preferences", "tlsCurvePreferences")),
        (cluster("1.36.0", flags("scheduler", tls_curve_preferences="29") + f"{KUBELET}tlsCurvePreferences: [29]"), set()),
        (cluster("1.37.0", kubelet_flags(containerd="/a")), error("containerd")),
        (cluster("1.40.0", flags("apiServer", brand_new="1", enable_admission_plugins="NodeRestriction,New", event_ttl="1d")), warning("brand-new", "New") | error("event-ttl")),
        (cluster("1.24.3", flags("apiServer", "1.24", enable_admission_plugins="NodeRestriction,PodSecurityPolicy")), set()),
        (UNVERSIONED + flags("apiServer", insecure_port="0", cloud_config="/etc/pki/a", feature_gates="EphemeralContainers=true") + flags("scheduler", profilng="false"), error("insecure-port", "profilng", "EphemeralContainers")),
        # A placeholder hides what depends on it, and no more.
        (cluster(body="networking: {podSubnet: 10.96.0.0/16, serviceSubnet: '${S}'}\napiServer: {certSANs: ['${A}', a_b]}"), error("certSANs")),
        (cluster(body=f"{KUBELET}cpuManagerPolicy: static\nkubeReserved: {{cpu: '${{CPU}}'}}\nevictionSoft: {{pid.available: 5%}}"), error("evictionSoftGracePeriod")),
        (cluster(body=flags("apiServer", oidc_issuer_url="https://a", oidc_client_id="${ID}", oidc_clientid="${X}")), error("oidc-clientid")),
        (cluster(body=flags("apiServer", token_auth_file="/a/b")[:-2] + ", extraVolumes: [{name: a, hostPath: /a, mountPath: '${P}'}]}"), set()),
        (cluster(body=f"{INIT}nodeRegistration: {{name: '@@HOSTNAME@@'}}\ncertificateKey: __KEY__"), set()),
        (cluster(body=flags("scheduler", feature_gates="Nope=true,${MORE}")), error("Nope")),
        (cluster(body=f"{KUBELET}cpuManagerPolicy: static\n{{% if a %}}\nkubeReserved:\n  cpu: '1'\n{{% endif %}}\nimageGCHighThresholdPercent: 50"), error("imageGCHighThresholdPercent")),
        (cluster(body=f"{KUBELET}cpuManagerPolicy: static\n{{{{ more | to_yaml }}}}"), set()),
        (cluster(body="apiServer:\n  extraArgs:\n  - {name: oidc-client-id, value: a}\n{% for a in b %}\n  - name: {{ a }}\n{% endfor %}\nnetworking: {podSubnet: 10.96.0.0/16}"), error("10.96.0.0/16")),
    ],
)  # fmt: skip
def test_a_rule(tmp_path, text, expected):
    assert said(lint(tmp_path, text)) == expected


def test_a_large_template_gets_one_summary(tmp_path):
    names = "".join(f"  - {{{{ name{n} }}}}\n" for n in range(245))
    (summary,) = lint(tmp_path, cluster(body=f"apiServer:\n  certSANs:\n{names}"))
    assert (summary.code, "245 different placeholders" in summary.message) == ("placeholder", True)


def test_an_upgrade_names_the_flag_that_1_35_drops(tmp_path):
    text = cluster("1.34.3", kubelet_flags(pod_infra_container_image="a"))
    (fault,) = (f for f in lint(tmp_path, text, "--upgrade-to=1.35") if f.severity == "error")
    assert (fault.subject, "published reference" in fault.message) == (
        "pod-infra-container-image",
        True,
    )


HOLDERS = {
    "cluster-api": """
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlane
        spec:
          version: v1.35.0
          kubeadmConfigSpec:
            clusterConfiguration:
              certificateValidityPeriodDays: 30
              apiServer:
                certSANs:
                  - a.example
                  - a_b  # wrong
            joinConfiguration:
              controlPlane: {}
              nodeRegistration: {name: '{{ ds.meta_data.hostname }}'}
        ---
        apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
        kind: KubeadmConfigTemplate
        spec:
          template:
            spec:
              joinConfiguration:
                nodeRegistration:
                  kubeletExtraArgs:
                    cpu-manager-policy: static
                    pod-infra-container-image: a  # wrong
        """,
    "kind": """
        kind: Cluster
        apiVersion: kind.x-k8s.io/v1alpha4
        featureGates:
          ImageVolume: true
          Nope: true  # wrong
        runtimeConfig: {api/alpha: "true"}
        networking:
          podSubnet: 10.244.0.0/16
          kubeProxyMode: IPVS  # wrong
        nodes:
          - role: control-plane
            image: kindest/node:v1.33.4@sha256:0
            kubeadmConfigPatches:
              - |
                kind: ClusterConfiguration
                metadata: {name: config}
                apiServer:
                  extraArgs:
                    event-ttl: 1d  # wrong
          - role: worker
            kubeadmConfigPatches:
              - |
                kind: JoinConfiguration
                nodeRegistration:
                  kubeletExtraArgs:
                    node-labels: node-role.kubernetes.io/worker=  # wrong
        """,
    "cloud-init": """
        #cloud-config
        write_files:
          - path: /etc/motd
            content: "a: ["
          - path: /root/a.yaml
            content: |
              apiVersion: kubeadm.k8s.io/v1beta4
              kind: ClusterConfiguration
              kubernetesVersion: v1.33.4
              ---
              apiVersion: kubelet.config.k8s.io/v1beta1
              kind: KubeletConfiguration
              maxPods: -1  # wrong
          - path: /root/b.yaml
            content: |
              apiVersion: kubeadm.k8s.io/v1beta3
              kind: ClusterConfiguration
              kubernetesVersion: v1.29.4
              controlPlaneEndpoint: https://a  # wrong
              apiServer: {extraArgs: {cloud-provider: external}}
          - path: /root/c.yaml
            encoding: b64
            content: ENCODED  # wrong
        runcmd:
          - mkdir $HOME/.kube
          - |
            kubectl apply -f - <<EOF
            apiVersion: v1
            kind: Namespace
            EOF
        """,
}


@pytest.mark.parametrize("name", HOLDERS)
def test_settings_in_another_tools_file_keep_their_lines(tmp_path, name):
    encoded = base64.b64encode(cluster(body="certificatesDir: pki").encode()).decode()
    text = textwrap.dedent(HOLDERS[name]).lstrip().replace("ENCODED", encoded)
    wrong = [n for n, row in enumerate(text.split("\n"), 1) if row.endswith("# wrong")]
    assert [f.line for f in lint(tmp_path, text) if "ds.meta_data" not in f.subject] == wrong


def test_an_inventory_gets_the_same_rules_and_a_way_past_them():
    wrong = {
        "extra_args": {
            "kube-apiserver": {"tls-min-version": "TLS1.2"},
            "etcd": {"snapshot-count": "1k"},
        },
        "kubelet_configuration": {"cpuManagerPolicy": "static"},
    }
    assert found(inventory(**wrong).findings) == {
        ("value-invalid", "TLS1.2"),
        ("value-invalid", "snapshot-count"),
        ("value-conflict", "static"),
    }
    assert not found(inventory(**wrong, allow=["value-invalid", "value-conflict:static"]).findings)


def test_no_finding_repeats_a_token_or_a_key():
    for name, secret in (("token-wrong-form", "joinsecret"), ("certificate-key-not-hex", "others")):
        assert secret not in str(command("lint", VALUES / f"{name}.yaml")[1])


def imported(tmp_path, text):
    code, findings = command(
        "import", write_tree(tmp_path, {"k": text}) / "k", "--out", tmp_path / "out"
    )
    return code, findings, "".join(path.read_text() for path in tmp_path.glob("out/**/*.yml"))


def test_import_takes_a_name_in_capitals(tmp_path):
    code, _, written = imported(tmp_path, (VALUES / "node-name-capitals.yaml").read_text())
    assert (code, "lockstep_node_name: lab-cp1" in written) == (0, True)


def test_import_takes_a_lone_control_plane_join_file(tmp_path):
    text = (VALUES / "join-without-ca-hash.yaml").read_text() + "controlPlane: {}\n"
    code, _, written = imported(tmp_path, text)
    assert (code, "api.lab.example:6443" in written) == (0, True)


def test_import_does_not_advise_itself_for_an_api_that_it_cannot_read(tmp_path):
    code, findings, _ = imported(tmp_path, cluster("1.30.3", api="v1beta1"))
    assert (code, [f for f in findings if "import" in f.fix]) == (1, [])


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        (cluster(body="nodeRegistration: {name: a}"), "it belongs in InitConfiguration or JoinConfiguration"),
        (cluster(body="podSubnet: 10.8.0.0/16"), "it belongs in ClusterConfiguration.networking"),
        (cluster(body=flags("scheduler", feature_gates='"ImageVolume=true"')), "take out the stray quote"),
        (cluster(body=flags("scheduler", feature_gates="ImageVolume=true'")), "take out the stray quote"),
        (cluster(body=flags("scheduler", profiling='"false"')), "take out the stray quote"),
        (f"{UNVERSIONED}a: [\n{KUBELET}", "check the indentation and quotes, here and just above"),
    ],
)  # fmt: skip
def test_one_finding_gives_the_fix(tmp_path, text, fix):
    assert [f.fix for f in lint(tmp_path, text)] == [fix]


def test_a_kubeconfig_is_utf_8():
    assert kubeconfig.parse("\ufeffa: é\r\n".encode(), "k").get("a", "") == "é"
    for encoding in ("utf-16", "cp1252"):
        with pytest.raises(Refusal, match=r"k:\d: This is not UTF-8"):
            kubeconfig.parse("a: b\nc: é\n".encode(encoding), "k")


@given(st.integers(0, 9999), st.integers(0, 59), st.sampled_from(["", "k", "Mi", "e2", "m"]))
def test_durations_and_quantities_add_up(hours, seconds, unit):
    assert go.duration(f"{hours}h{seconds}s") == 3600 * hours + seconds
    assert go.quantity(f"{hours}{unit}") == pytest.approx(hours * go.quantity(f"1{unit}"))
    assert go.duration(f"{hours}d") is go.quantity(f"{hours}MB") is None


SCALARS = st.sampled_from(
    ["", "a", "0", "-1", "1s", "5%", "%", "static", "Static", "a=b", "a<1", ",", '"', "::", "/", "nan", "9" * 5000, "${X}", "1-2", " ", 0, -1, 1.5, True, None]
)  # fmt: skip
ANYTHING = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["key", "name", "cpu", "memory.available", "limits", "token"]), inner, max_size=2),
    max_leaves=4,
)  # fmt: skip
LATEST = schemas.minors()[-1]


def filled(data, schema):
    if isinstance(schema, dict) and "*" not in schema and data.draw(st.integers(0, 9)):
        names = data.draw(
            st.lists(st.sampled_from(sorted(schema.keys() - {"kind", "apiVersion"})), max_size=12)
        )
        return {name: filled(data, schema[name]) for name in names}
    if isinstance(schema, list) and data.draw(st.booleans()):
        return [filled(data, schema[0])]
    return data.draw(ANYTHING)


@pytest.mark.thorough
@settings(max_examples=150)
@given(st.data())
def test_no_value_of_a_field_or_flag_gives_a_traceback(tmp_path_factory, data):
    documents = []
    for heading in yaml.safe_load_all(
        UNVERSIONED + INIT + INIT.replace("Init", "Join") + KUBELET + PROXY
    ):
        body = filled(data, schemas.fields(LATEST, *heading.values()))
        documents.append((body if isinstance(body, dict) else {}) | heading)

    def some(names):
        chosen = data.draw(st.lists(st.sampled_from(sorted(names)), max_size=25))
        return [{"name": name, "value": str(data.draw(SCALARS))} for name in chosen]

    if data.draw(st.booleans()):
        documents[0]["apiServer"] = {"extraArgs": some(schemas.flags(LATEST, "kube-apiserver"))}
        documents[0]["controllerManager"] = {
            "extraArgs": some(schemas.flags(LATEST, "kube-controller-manager"))
        }
        documents[0]["etcd"] = {"local": {"extraArgs": some(schemas.etcd_flags()["3.7"])}}
        documents[1]["nodeRegistration"] = {
            "kubeletExtraArgs": some(schemas.flags(LATEST, "kubelet"))
        }
    path = write_tree(tmp_path_factory.mktemp("v"), {"k": yaml.safe_dump_all(documents)}) / "k"
    assert command("lint", path, "--kubernetes=1.37")[0] in (0, 1)
