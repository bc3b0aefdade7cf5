import json

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret
from support import lockstep, read_tree, write_tree

# As in kubespray's sample, the group k8s_cluster has variables and is not defined.
FILES = {
    "hosts": """
[kube_control_plane]
m1 ansible_host=192.0.2.1 ip=10.3.0.1 ansible_password=SeCr
m2 ansible_host=192.0.2.2 ip=10.3.0.2
[etcd]
e1
[kube_node]
m2
n1 ansible_host=192.0.2.3 ip=10.3.0.3
""",
    "group_vars/all/all.yml": """
ansible_user: admin
loadbalancer_apiserver: {address: 10.3.0.100, port: 8443}
additional_sysctl: [{name: vm.swappiness, value: 1}]
containerd_registries_mirrors: [{prefix: docker.io, mirrors: [{host: "https://m.example"}]}]
helm_enabled: false
metallb_enabled: true
""",
    "group_vars/k8s_cluster/k8s-cluster.yml": """
kube_version: 1.32.3
kube_feature_gates: [ImageVolume=true, MemoryQoS=true]
kube_scheduler_feature_gates: [MemoryQoS=true]
kubelet_feature_gates: []
kube_pods_subnet: 10.200.0.0/16
kube_network_node_prefix: 25
kube_proxy_mode: nftables
cluster_name: prod.local
dns_domain: "{{ cluster_name }}"
kube_kubeadm_apiserver_extra_args: {profiling: false}
kube_apiserver_enable_admission_plugins: [NodeRestriction, AlwaysPullImages]
kube_api_anonymous_auth: false
""",
    "host_vars/n1.yml": "node_labels: {disk: ssd}\nkubelet_max_pods: '60'\nkubelet_custom_flags: [--v=4]\n",
}


def foreign(source):
    findings = json.loads(lockstep("lint", "-i", source, "--format=json").stdout)["findings"]
    return {f["subject"]: f for f in findings if f["code"] == "variable-foreign"}


def test_lint_warns_of_each_variable_with_our_name_for_it(tmp_path):
    found = foreign(write_tree(tmp_path, FILES))
    for theirs, ours in {
        "kube_feature_gates": "lockstep_feature_gates",
        "ip": "lockstep_node_address",
        "kube_proxy_mode": "lockstep_kube_proxy_configuration.mode",
        "kube_pods_subnet": "lockstep_pod_subnet",
    }.items():
        assert (found[theirs]["severity"], ours in found[theirs]["fix"]) == ("warning", True)
    assert found["kube_feature_gates"]["line"] == 3
    assert "kubelet_feature_gates" not in found


def test_a_variable_that_ours_is_made_from_or_that_anyone_may_have_is_no_warning(tmp_path):
    variables = "cluster_name: a\nhttp_proxy: http://b\nlockstep_node_labels: {ip: '{{ ip }}'}\n"
    assert (
        foreign(write_tree(tmp_path, {"hosts": FILES["hosts"], "group_vars/all.yml": variables}))
        == {}
    )


def imported(folder, files, *options):
    done = lockstep("import", "--kubespray", write_tree(folder / "theirs", files), "--out", folder / "ours", "--format=json", *options)  # fmt: skip
    return done.returncode, json.loads(done.stdout or "{}")


def test_import_gives_the_same_cluster_and_lists_the_rest(tmp_path):
    code, report = imported(tmp_path, FILES)
    assert code == 0
    assert report["not_carried"] == [
        "ansible_password",
        "kube_api_anonymous_auth",
        "metallb_enabled",
    ]
    assert {"kube_network_plugin", "etcd_deployment_type", "hosts"} <= {
        f["subject"] for f in report["findings"]
    }
    rendered = lockstep("render", "-i", tmp_path / "ours", "--out", tmp_path / "out")
    assert (rendered.returncode, "foreign" in rendered.stderr) == (0, False)
    init, cluster, kubelet, proxy = yaml.safe_load_all(
        (tmp_path / "out/m1/kubeadm.yaml").read_text()
    )

    def flags(component):
        return {flag["name"]: flag["value"] for flag in cluster[component]["extraArgs"]}

    assert (init["nodeRegistration"]["name"], init["localAPIEndpoint"]["advertiseAddress"]) == (
        "m1",
        "10.3.0.1",
    )
    assert cluster["controlPlaneEndpoint"] == "10.3.0.100:8443"
    assert cluster["networking"] == {"dnsDomain": "prod.local", "podSubnet": "10.200.0.0/16", "serviceSubnet": "10.233.0.0/18"}  # fmt: skip
    assert flags("apiServer") == {
        "enable-admission-plugins": "NodeRestriction,AlwaysPullImages",
        "feature-gates": "ImageVolume=true,MemoryQoS=true",
        "profiling": "false",
    }
    assert flags("scheduler") == {"feature-gates": "MemoryQoS=true"}
    assert flags("controllerManager")["node-cidr-mask-size"] == "25"
    assert (kubelet["featureGates"], proxy["mode"]) == (
        {"ImageVolume": True, "MemoryQoS": True},
        "nftables",
    )
    shared = yaml.safe_load((tmp_path / "ours/group_vars/all.yml").read_text())
    assert (shared["ansible_user"], shared["lockstep_sysctls"]) == ("admin", {"vm.swappiness": 1})
    assert shared["lockstep_registry_mirrors"] == {"docker.io": ["https://m.example"]}
    workers = yaml.safe_load((tmp_path / "ours/hosts.yml").read_text())["kube_node"]["hosts"]
    assert list(workers) == ["m2", "n1"]
    assert workers["n1"]["lockstep_node_labels"] == {"disk": "ssd"}
    assert workers["n1"]["lockstep_kubelet_configuration"] == {"maxPods": 60}
    assert workers["n1"]["lockstep_extra_args"]["kubelet"] == {"v": "4"}


def test_old_group_names_and_two_families_carry_over_and_no_vaulted_value_does(tmp_path):
    vault = VaultLib().encrypt("http_proxy: http://SeCr", VaultSecret(b"p"))
    files = {
        "hosts": "[kube-master]\nm1 ip=10.3.0.1 ip6=fd00::1\n[all:vars]\nipv6_stack=true",
        "group_vars/all.yml": vault,
    }
    password = write_tree(tmp_path, {"password": "p"}) / "password"
    code, report = imported(
        tmp_path, files, "--vault-password-file", password, "--kubernetes=1.33.4"
    )
    assert (code, report["not_carried"]) == (0, ["http_proxy"])
    assert "SeCr" not in str((report, read_tree(tmp_path / "ours")))
    text = lockstep("render", "-i", tmp_path / "ours").stdout
    assert "10.3.0.1,fd00::1" in text
    assert "node-cidr-mask-size-ipv6" in text


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"group_vars/kube_node.yml": "kube_feature_gates: [Nope=true]"}, 1),
        ({"group_vars/kube_node.yml": "additional_sysctl: [vm.swappiness]"}, 1),
        ({"hosts": "[kube_node]\nn1"}, 2),
    ],
)
def test_what_would_not_work_is_not_written(tmp_path, more, code):
    assert imported(tmp_path, FILES | more)[0] == code
    assert not (tmp_path / "ours").exists()
