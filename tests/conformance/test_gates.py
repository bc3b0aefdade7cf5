"""The components' own flag parsers judge the catalogue and the rules."""

import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes import catalogue
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes.version import (
    dotted,
    parse_version,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.config import CONTROL_PLANE
from ansible_collections.lockstep.kubeadm.tools import gates as generator
from support import found, inventory, run


@pytest.fixture
def gates(version):
    return catalogue.gates(parse_version(version).minor)


def parse(program, gates):
    return run(
        program,
        "--feature-gates=" + ",".join(f"{name}={on}" for name, on in gates.items()),
        "--version",
    )


@pytest.mark.parametrize("component", CONTROL_PLANE)
def test_every_gate_is_accepted_and_every_unlocked_one_both_ways(programs, gates, component):
    for flip in (False, True):
        done = parse(
            programs / component, {n: g.default ^ (flip and not g.locked) for n, g in gates.items()}
        )
        assert done.returncode == 0, done.stderr[-500:]


@pytest.mark.parametrize("component", CONTROL_PLANE)
def test_what_lockstep_refuses_the_component_refuses(version, programs, gates, component):
    minor = parse_version(version).minor
    absent = {
        name
        for other in (-1, 1)
        for name in catalogue.gates((1, minor[1] + other))
        if name not in gates
    }
    locked = [name for name, gate in gates.items() if gate.locked]
    # Each component takes a third; the generator's test has every locked gate.
    for name in ["Nope", *sorted([*absent, *locked])[CONTROL_PLANE.index(component) :: 3]]:
        setting = {name: name not in gates or not gates[name].default}
        codes = {
            code
            for code, subject in found(
                inventory(kubernetes_version=version, feature_gates=setting).findings
            )
            if subject == name
        }
        assert codes & (
            {"gate-locked"} if name in gates else {"gate-unknown", "gate-removed", "gate-not-yet"}
        )
        assert ("feature is locked" if name in gates else "unrecognized feature gate") in parse(
            programs / component, setting
        ).stderr, name


@pytest.mark.parametrize("component", ["kubelet", "kube-proxy"])
def test_the_node_components_list_the_same_gates(programs, gates, component):
    """They must never start on this machine, so only their help is read."""
    expected = {
        name: (gate.stage, gate.default)
        for name, gate in gates.items()
        if gate.stage in ("alpha", "beta")
    }
    assert generator.in_help(programs / component) == expected


def test_the_generator_rebuilds_the_catalogue(version, programs):
    text = (catalogue.DATA / f"{dotted(parse_version(version).minor)}.json").read_text()
    assert generator.as_text(generator.measure(programs, json.loads(text)["gates"])) == text
