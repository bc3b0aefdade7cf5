import pytest
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.variables import VARIABLES
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.config import leaves, plant
from hypothesis import given
from hypothesis import strategies as st
from support import found, inventory, rendered

WHOLE = {
    "feature_gates": {"ImageVolume": True, "MemoryQoS": True, "NodeSwap": False},
    "feature_gate_overrides": {"kubelet": {"MemoryQoS": False, "ImageVolume": None}},
    "extra_args": {"kube-apiserver": {"v": 2, "profiling": False}, "kubelet": {"v": 3}},
    "cluster_configuration": {
        "networking": {"dnsDomain": "a.test"},
        "apiServer": {"certSANs": ["a"]},
    },
    "kubelet_configuration": {"maxPods": 50, "systemReserved": {"cpu": "1", "memory": "1Gi"}},
    "kube_proxy_configuration": {"mode": "nftables", "conntrack": {"maxPerCore": 0}},
    "sysctls": {"vm.swappiness": 1, "vm.max_map_count": 262144},
}


@given(st.data())
def test_settings_render_the_same_however_they_are_spread_over_layers(data):
    spread = {}
    for (name, *keys), value in leaves(WHOLE):
        for suffix in data.draw(st.sets(st.sampled_from(["", "__a", "__b"]), min_size=1)):
            plant(spread, (name + suffix, *keys), value)
    layered, whole = inventory(**spread), inventory(**WHOLE)
    assert rendered(layered) == rendered(whole)
    assert layered.hosts["w1"].kernel == whole.hosts["w1"].kernel


def test_every_mapping_and_list_takes_a_suffix():
    names = [name for name, variable in VARIABLES.items() if variable.default in ({}, [])]
    assert len(names) > 20
    layers = {f"{name}__{end}": VARIABLES[name].default for name in names for end in "ab"}
    assert rendered(inventory(**layers)) == rendered(inventory())


def test_lists_are_joined_in_the_order_of_their_names_and_forms_may_differ():
    model = inventory(
        network_manifests__b=["c", "a"], network_manifests=["a"], network_manifests__a="b",
        feature_gates="ImageVolume=true", feature_gates__a={"ImageVolume": "yes", "MemoryQoS": True},
    )  # fmt: skip
    assert model.hosts["cp1"].settings.network_manifests == ("a", "b", "c")
    assert model.cluster.config.gates("kubelet") == {"ImageVolume": True, "MemoryQoS": True}


@pytest.mark.parametrize(
    ("name", "one", "other", "below"),
    [
        ("feature_gates", {"ImageVolume": True}, "ImageVolume=false", ""),
        ("feature_gate_overrides", {"kubelet": {"ImageVolume": None}}, {"kubelet": {"ImageVolume": True}}, ".kubelet.ImageVolume"),
        ("extra_args", {"kubelet": {"v": 1}}, {"kubelet": {"v": 2}}, ".kubelet.v"),
        ("kubelet_configuration", {"systemReserved": {"cpu": "1"}}, {"systemReserved": {"cpu": "2"}}, ".systemReserved.cpu"),
        ("cluster_configuration", {"apiServer": {"certSANs": ["a"]}}, {"apiServer": {"certSANs": ["b"]}}, ".apiServer.certSANs"),
        ("node_labels", {"a": "b"}, {"a": "c"}, ".a"),
        ("node_taints", ["a=b:NoSchedule"], ["a=c:NoSchedule"], ""),
        ("node_address", ["192.0.2.1"], ["192.0.2.2"], ""),
        ("registry_mirrors", {"a.io": ["http://b"]}, {"a.io": ["http://c"]}, ".a.io"),
        ("sysctls", {"vm.swappiness": 1}, {"vm.swappiness": 2}, ".vm.swappiness"),
    ],
)  # fmt: skip
def test_two_values_for_one_key_are_an_error_that_names_both(name, one, other, below):
    model = inventory({"cp1": {}}, **{f"{name}__one": one, f"{name}__other": other})
    (finding,) = [f for f in model.findings if f.severity == "error"]
    assert finding.code == "variable-conflict"
    assert f"lockstep_{name}__one{below}" in finding.message
    assert f"lockstep_{name}__other{below}" in finding.message


def test_a_fault_in_a_merged_document_names_its_own_layer():
    model = inventory(
        kubelet_configuration={"maxPods": 50}, kubelet_configuration__b={"podsPerCore": "x"}
    )
    assert "lockstep_kubelet_configuration__b.podsPerCore" in model.findings[0].message


def test_a_layer_on_some_nodes_cannot_split_what_the_cluster_shares():
    model = inventory({"cp1": {}, "w1": {"feature_gates__w": {"ImageVolume": True}}})
    assert found(model.findings) == {("variable-conflict", "lockstep_feature_gates")}
