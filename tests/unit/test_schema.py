"""The JSON Schema and the argument specs never refuse what Lockstep takes."""

import json

import jsonschema
import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cli.main import main
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.variables import VARIABLES
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.located import Located
from support import PROJECT

SCHEMA = json.loads((PROJECT / "meta/variables.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
SPEC = yaml.safe_load((PROJECT / "roles/preflight/meta/argument_specs.yml").read_text())
SCALARS = [
    *(True, False, 0, 1, 30, "", "30", "yes", " Off ", "F", "word", "a,b", "/path", "disabled", "install"),
    *("if-needed", "kubelet,etcd", "cis"),
    *("v1.32.3", "1.33.0-rc.1", "A=true", "A=true,B=0", "10.0.0.1", "10.0.0.0/8", "host:6443", "HTTP://p:1"),
    *("a=b:NoSchedule", "elasticsearch", "elasticsearch, many-pods", "gate-gap:A", f"sha256:{'0' * 64}"),
]  # fmt: skip
NESTED = [{}, [], {"A": "yes"}, {"A": None}, ["A=true"], {"v": [1, "a"]}, [{"name": "v", "value": 1}], {"min": "5"}, [1, 2]]  # fmt: skip
VALUES = [
    *SCALARS,
    *NESTED,
    {"key": "a", "effect": "NoSchedule"},
    [{"name": 1, "secret": "A" * 43 + "="}],
    [{"name": "a", "chart": "b", "values": {"c": 1}}],
    {"r.example": {"username": "a", "password": "b"}},
    [{"key": "a", "value": None, "effect": "NoSchedule"}],
    *([value] for value in SCALARS + NESTED),
    *({key: value} for key in ("kubelet", "vm.swappiness") for value in (None, *SCALARS, *NESTED)),
]


def faults(variables):
    return [error.message for error in VALIDATOR.iter_errors(variables)]


@pytest.mark.parametrize("name", VARIABLES)
def test_whatever_the_parser_takes_passes_the_schema_and_the_argument_spec(name):
    full = f"lockstep_{name}"
    option = ArgumentSpecValidator({full: SPEC["argument_specs"]["main"]["options"][full]})
    taken = []
    for value in VALUES:
        VARIABLES[name].parse(Located(value, (full,)), found := [])
        taken += [value] * (not found)
    assert taken, "add a right value to VALUES"
    # The parsers leave it to the rules to say what is no subnet, or no gate's name.
    if name.endswith("_subnet"):
        taken = ["10.0.0.0/8", ["10.0.0.0/8", "fd00::/56"], []]
    elif "feature_gate" in name:
        taken = [value for value in taken if "'A" in repr(value) or value in ("", [], {})]
    for value in (*taken, None, "{{ mine }}", "$ANSIBLE_VAULT;1.1;AES256\n3132\n"):
        assert (value, faults({full: value})) == (value, [])
        assert value is None or not option.validate({full: value}).error_messages


def test_the_examples_pass():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    files = [
        *PROJECT.glob("inventories/*/*_vars/*"),
        *PROJECT.glob("molecule/*/inventory/*_vars/*"),
    ]
    assert len(files) > 5
    assert [fault for path in files for fault in faults(yaml.safe_load(path.read_text()))] == []


@pytest.mark.parametrize(
    "text",
    [
        "lockstep_sysctl: {}",
        "lockstep_swap__db: keep",
        "lockstep_kubernetes_version: 1.30",
        "lockstep_kubernetes_version: '1.30'",
        "lockstep_feature_gates: {InPlacePodVerticalScaling: enabled}",
        "lockstep_feature_gates: [InPlacePodVerticalScaling]",
        "lockstep_feature_gate_overrides: {apiserver: {}}",
        "lockstep_sysctls: [vm.swappiness=1]",
        "lockstep_sysctls__db: {vm.max_map_count: {minimum: 1}}",
        "lockstep_swap: true",
        "lockstep_packages: latest",
        "lockstep_timeout: 5m",
        "lockstep_kubelet_configuration: {maxPods: many}",
    ],
)
def test_the_schema_finds_a_slip(text):
    assert faults(yaml.safe_load(text))


def test_a_new_inventory_leads_an_editor_to_the_schema(tmp_path):
    assert main(["new", str(tmp_path)]) == 0
    text = (tmp_path / "group_vars/all.yml").read_text()
    named = tmp_path / "group_vars" / text.partition("$schema=")[2].split()[0]
    assert (json.loads(named.read_text()), faults(yaml.safe_load(text))) == (SCHEMA, [])
