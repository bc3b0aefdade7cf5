import pytest
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.variables import VARIABLES
from hypothesis import given
from hypothesis import strategies as st
from support import documents, found, inventory, rendered

RESIZE = "InPlacePodVerticalScaling"


def gates(version, **values):
    return {"kubernetes_version": version, "feature_gates": values}


@pytest.mark.parametrize(
    ("variables", "code", "subject", "says"),
    [
        (gates("1.32.3", InPlacePodVerticalScalling=True), "gate-unknown", "InPlacePodVerticalScalling", f"mean {RESIZE}?"),
        (gates("1.29.4", CheckpointContainer=True), "gate-unknown", "CheckpointContainer", "mean ContainerCheckpoint?"),
        (gates("1.32.3", imagevolume=True), "gate-unknown", "imagevolume", "mean ImageVolume?"),
        (gates("1.32.3", EphemeralContainers=True), "gate-removed", "EphemeralContainers", "removed in 1.27"),
        (gates("1.99.0", SeccompDefault=True), "gate-removed", "SeccompDefault", "removed in 1.29"),
        (gates("1.30.3", ImageVolume=True), "gate-not-yet", "ImageVolume", "arrives in 1.31"),
        (gates("1.35.0", **{RESIZE: "false"}), "gate-locked", RESIZE, "since 1.35"),
        (gates("1.32.3", ImageVolume="maybe"), "gate-value", "ImageVolume", "'maybe'"),
        (gates("1.32.3", ImageVolume=None), "gate-value", "ImageVolume", "empty"),
        ({"feature_gates": "ImageVolume"}, "gate-value", "ImageVolume", "ImageVolume=true"),
        ({"feature_gates": "ImageVolume=true,ImageVolume=false"}, "gate-conflict", "ImageVolume", "both"),
        (gates("1.32.3", RootlessControlPlane=True), "gate-misplaced", "RootlessControlPlane", "lockstep_kubeadm_feature_gates"),
        ({"kubeadm_feature_gates": {RESIZE: True}}, "gate-misplaced", RESIZE, "lockstep_feature_gates"),
        ({"kubeadm_feature_gates": {"EtcdLearnerMode": False}}, "gate-locked", "EtcdLearnerMode", "ignores"),
        (gates("1.31.4", AuthorizeNodeWithSelectors=True), "gate-needs-gate", "AuthorizeNodeWithSelectors", "AuthorizeWithSelectors"),
        (gates("1.32.3", AuthorizeWithSelectors=False), "gate-needs-gate", "AuthorizeNodeWithSelectors", "without being named"),
        (
            {"feature_gates": "DynamicResourceAllocation=true", "extra_args": {"kube-apiserver": {"runtime-config": "resource.k8s.io/v1beta1=false"}}},
            "gate-needs-api", "DynamicResourceAllocation", "never becomes ready",
        ),
        (
            {"feature_gates": {RESIZE: True}, "join_configuration": {"nodeRegistration": {"criSocket": "unix:///run/cri-dockerd.sock"}}},
            "gate-needs-runtime", RESIZE, "cri-dockerd",
        ),
        ({"kubelet_configuration": {"featureGates": {"Nope": True}}}, "gate-unknown", "Nope", "1.32"),
        ({"extra_args": {"kube-scheduler": {"feature-gates": "Nope=true"}}}, "gate-unknown", "Nope", "1.32"),
        ({"pod_subnet": "10.244.0.0"}, "cidr-invalid", "10.244.0.0", "not a subnet"),
        ({"pod_subnet": "10.244.0.0/25"}, "cidr-invalid", "10.244.0.0/25", "/24"),
        ({"pod_subnet": ["10.1.0.0/16", "10.2.0.0/16"]}, "cidr-invalid", "10.2.0.0/16", "one address family"),
        ({"service_subnet": "fd00::/64", "pod_subnet": "fd01::/56"}, "cidr-invalid", "fd00::/64", "/108"),
        ({"pod_subnet": "10.100.0.0/16"}, "cidr-overlap", "10.100.0.0/16", "10.111.255.255"),
        ({"control_plane_endpoint": "10.96.0.5:6443"}, "address-in-cidr", "10.96.0.0/12", "10.96.0.5"),
        ({"kubernetes_version": 1.3}, "variable-invalid", "lockstep_kubernetes_version", "1.30"),
        ({"kubernetes_version": "1.32"}, "variable-invalid", "lockstep_kubernetes_version", "three numbers"),
        ({"kubernetes_version": "1.20.1"}, "variable-invalid", "lockstep_kubernetes_version", "1.27 or later"),
        ({"kubernetes_version": None}, "variable-invalid", "lockstep_kubernetes_version", "needs a version"),
        ({"cluster_name": False}, "variable-invalid", "lockstep_cluster_name", "quotes"),
        ({"swap": True}, "variable-invalid", "lockstep_swap", "keep"),
        ({"control_plane_endpoint": "https://a:6443"}, "variable-invalid", "lockstep_control_plane_endpoint", "https://"),
        ({"extra_args": {"apiserver": {}}}, "variable-invalid", "apiserver", "mean kube-apiserver?"),
        ({"extra_args": {"kube-apiserver": {"emulated-version": 1.3}}}, "variable-invalid", "lockstep_extra_args", "quote"),
        ({"kubernetes_version": "1.30.3", "extra_args": {"etcd": {"log-outputs": ["a", "b"]}}}, "variable-invalid", "log-outputs", "1.31"),
        ({"init_configuration": {"certificateKey": "00"}}, "variable-invalid", "certificateKey", "secret"),
        ({"sysctls": {"../../etc/passwd": 1}}, "variable-invalid", "../../etc/passwd", "sysctl"),
        ({"sysctls": {"vm.swappiness": "1\nkernel.panic = 1"}}, "variable-invalid", "lockstep_sysctls", "one line"),
        ({"extra_args": {"kubelet": {"port": "x"}}}, "variable-invalid", "port", "65535"),
        ({"allow": ["host-remains"]}, "variable-invalid", "lockstep_allow", "mend"),
        ({"feature_gate": {}}, "variable-unknown", "lockstep_feature_gate", "mean lockstep_feature_gates?"),
        ({"sysctl__db": {}}, "variable-unknown", "lockstep_sysctl__db", "mean lockstep_sysctls__db?"),
        ({"swap__db": "keep"}, "variable-unknown", "lockstep_swap__db", "suffix"),
        ({"cluster_configuration": {"networking": {"podSubnet": "10.1.0.0/16"}}}, "variable-conflict", "podSubnet", "lockstep_pod_subnet"),
        ({"feature_gates": {RESIZE: True}, "kubelet_configuration": {"featureGates": {RESIZE: False}}}, "variable-conflict", RESIZE, "lockstep_feature_gates"),
        ({"swap": "keep", "kubelet_configuration": {"failSwapOn": True}}, "variable-conflict", "failSwapOn", "lockstep_swap"),
        ({"extra_args": {"kubelet": {"node-ip": "192.0.2.1"}}}, "variable-conflict", "node-ip", "lockstep_node_address"),
        ({"init_configuration": {"skipPhases": ["addon/kube-proxy"]}}, "variable-conflict", "lockstep_kube_proxy", "false"),
        ({"sysctls": {"net.ipv4.ip_forward": 0}}, "variable-conflict", "net.ipv4.ip_forward", "lockstep_kernel_baseline"),
        ({"sysctls": {"vm.swappiness": 1}, "sysctls__db": {"vm/swappiness": 2}}, "variable-conflict", "vm.swappiness", "lockstep_sysctls__db"),
        ({"kubelet_configuration": {"cgroupDriver": "cgroupfs"}}, "cgroup-driver", "cgroupDriver", "systemd"),
    ],
)  # fmt: skip
def test_a_fault_is_reported_alone_with_its_cause(variables, code, subject, says):
    findings = inventory(**variables).findings
    assert found(findings) == {(code, subject)}
    assert says in next(str(f) for f in findings if f.code == code)


def test_all_faults_come_together_and_once():
    hosts = {
        "cp1": {"node_address": "10.244.0.5"},
        "cp2": {},
        "w1": {"cluster_name": "other"},
        "w2": {},
    }
    findings = inventory(hosts, feature_gates={"Nope": True}, sysctl={}, packages="yum").findings
    expected = [
        "address-in-cidr",
        "endpoint-missing",
        "gate-unknown",
        "variable-conflict",
        "variable-invalid",
        "variable-unknown",
    ]
    assert sorted(finding.code for finding in findings) == expected


def test_a_cluster_wide_value_on_one_group_alone_is_a_conflict():
    findings = inventory({"cp1": {"feature_gates": {RESIZE: True}}, "w1": {}}).findings
    assert found(findings) == {("variable-conflict", "lockstep_feature_gates")}


def test_one_value_in_two_spellings_is_no_conflict():
    assert not inventory(
        {"cp1": {"feature_gates": {RESIZE: True}}, "w1": {"feature_gates": f"{RESIZE}=true"}}
    ).findings


@pytest.mark.parametrize(
    "spelling",
    [
        {RESIZE: "true", "NodeSwap": "false"},
        [f"{RESIZE}=true", "NodeSwap=false"],
        f" {RESIZE} = True, NodeSwap=off,",
        [{RESIZE: True}, {"NodeSwap": False}],
    ],
)
def test_gates_reach_all_five_components_however_they_are_written(spelling):
    kinds = documents(inventory(feature_gates=spelling))
    flag = [{"name": "feature-gates", "value": f"{RESIZE}=true,NodeSwap=false"}]
    for section in ("apiServer", "controllerManager", "scheduler"):
        assert kinds["ClusterConfiguration"][section]["extraArgs"] == flag
    for kind in ("KubeletConfiguration", "KubeProxyConfiguration"):
        assert kinds[kind]["featureGates"] == {RESIZE: True, "NodeSwap": False}


def test_overrides_split_a_gate_without_a_finding():
    model = inventory(
        feature_gates={RESIZE: True},
        feature_gate_overrides={"kube-proxy": {RESIZE: None}, "kubelet": {RESIZE: False}},
    )
    kinds = documents(model)
    assert not model.findings
    assert "featureGates" not in kinds["KubeProxyConfiguration"]
    assert kinds["KubeletConfiguration"]["featureGates"] == {RESIZE: False}


def test_a_gate_in_extra_args_joins_the_one_flag_and_is_a_gap():
    model = inventory(
        feature_gates={RESIZE: True},
        extra_args={"kube-scheduler": {"--feature-gates": "ImageVolume=true"}},
    )
    assert found(model.findings, "warning") == {("gate-gap", "ImageVolume")}
    assert documents(model)["ClusterConfiguration"]["scheduler"]["extraArgs"] == [
        {"name": "feature-gates", "value": f"ImageVolume=true,{RESIZE}=true"}
    ]


@pytest.mark.parametrize(
    ("gate", "api"),
    [
        ("DynamicResourceAllocation", "resource.k8s.io/v1alpha2"),
        ("AllAlpha", "networking.k8s.io/v1alpha1"),
    ],
)
def test_a_needed_api_is_added_to_the_users_own(gate, api):
    model = inventory(
        **gates("1.30.3", **{gate: True}),
        extra_args={"kube-apiserver": {"runtime-config": "batch/v1=true"}},
    )
    entries = documents(model)["ClusterConfiguration"]["apiServer"]["extraArgs"][
        "runtime-config"
    ].split(",")
    assert entries[0] == "batch/v1=true"
    assert f"{api}=true" in entries


def test_an_api_need_that_was_not_measured_is_said():
    assert found(
        inventory(**gates("1.35.0", MutatingAdmissionPolicy=True)).findings, "warning"
    ) == {("not-checked", "MutatingAdmissionPolicy")}


def test_a_version_past_the_catalogue_works_with_a_warning():
    model = inventory(**gates("1.45.0", BrandNew=True))
    assert found(model.findings, "warning") == {
        ("not-checked", "1.45"),
        ("not-checked", "BrandNew"),
    }
    assert documents(model)["KubeletConfiguration"]["featureGates"] == {"BrandNew": True}


def test_allow_accepts_one_subject_only():
    findings = inventory(
        feature_gates={"One": True, "Two": True}, allow="gate-unknown:One"
    ).findings
    assert (found(findings), found(findings, "note")) == (
        {("gate-unknown", "Two")},
        {("gate-unknown", "One")},
    )


def test_off_and_the_text_false_mean_what_they_say():
    model = inventory(
        swap=False,
        kube_proxy="false",
        sysctls={"kernel.printk_devkmsg": False, "fs.suid_dumpable": False},
    )
    kinds, kernel = documents(model), model.hosts["w1"].kernel
    assert "KubeProxyConfiguration" not in kinds
    assert kinds["InitConfiguration"]["skipPhases"] == ["addon/kube-proxy"]
    assert kernel.swap == "disabled"
    assert (
        kernel.as_arguments()["sysctls"].items()
        >= {"kernel.printk_devkmsg": "off", "fs.suid_dumpable": "0"}.items()
    )


def test_what_differs_between_kubelets_becomes_patches():
    shared = {"evictionHard": {"memory.available": "1Gi"}}
    model = inventory(
        {"cp1": {}, "w1": {"kubelet_configuration": {**shared, "maxPods": 30}, "swap": "keep"}},
        kubelet_configuration=shared,
    )
    assert documents(model)["KubeletConfiguration"].keys() == {
        "apiVersion",
        "kind",
        "cgroupDriver",
        "evictionHard",
    }
    assert rendered(model).patch is None
    assert rendered(model, "w1").patch.endswith("\nfailSwapOn: false\nmaxPods: 30\n")
    assert documents(model, "w1")["JoinConfiguration"]["patches"] == {
        "directory": "/etc/kubernetes/patches"
    }


def test_a_host_outside_the_groups_gets_only_what_it_asks_for():
    kernel = (
        inventory(
            {
                "cp1": {},
                "db": {
                    "kernel_modules__a": ["nf-conntrack"],
                    "kernel_modules": "nf_conntrack, dummy",
                },
            }
        )
        .hosts["db"]
        .kernel
    )
    assert (
        kernel.as_arguments().items()
        >= {"sysctls": {}, "modules": ["nf_conntrack", "dummy"], "swap": "unmanaged"}.items()
    )


WORDS = st.sampled_from(
    ["kubelet", "kube-apiserver", "min", "name", "value", "extraArgs", "apiServer", "featureGates", "nodeRegistration",
     "networking", "skipPhases", "etcd", "local", "proxy", "patches", "directory", "discovery", "vm.swappiness", "::1", "1.32.3", ""]
)  # fmt: skip
ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(max_size=8)
    | WORDS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(WORDS | st.integers(0, 3) | st.booleans(), inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize("name", VARIABLES)
@given(value=ANYTHING)
def test_any_value_gives_findings_or_a_file_and_never_a_crash(name, value):
    model = inventory(**{name: value})
    assert found(model.findings) or (
        "ClusterConfiguration" in documents(model) and documents(model, "w1")
    )


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 5)), min_size=1, max_size=4))
def test_merged_sysctls_satisfy_every_variable_or_are_a_conflict(wishes):
    variables = {
        f"sysctls__{i}": {"vm.swappiness": {"min": n} if least else n}
        for i, (least, n) in enumerate(wishes)
    }
    model = inventory(**variables)
    fits = [v for v in range(1, 6) if all(v >= n if least else v == n for least, n in wishes)]
    assert bool(found(model.findings)) == (not fits)
    if fits:
        minimum = all(least for least, _ in wishes)
        assert model.hosts["w1"].kernel.as_arguments()["sysctls"]["vm.swappiness"] == (
            {"min": str(fits[0])} if minimum else str(fits[0])
        )


@given(st.text(), st.sampled_from(["1.30.3", "1.32.3"]))
def test_any_text_comes_back_unchanged(text, version):
    kinds = documents(
        inventory(
            kubernetes_version=version,
            extra_args={"etcd": {"name": text}},
            kubelet_configuration={"staticPodURLHeader": {text: [text]}},
        )
    )
    assert kinds["ClusterConfiguration"]["etcd"]["local"]["extraArgs"] in (
        {"name": text},
        [{"name": "name", "value": text}],
    )
    assert kinds["KubeletConfiguration"]["staticPodURLHeader"] == {text: [text]}
