import dataclasses
import doctest
import json

import pytest
import yaml
from simulation.loopback import Loopback
from support import CASES, command, report, run, write_tree

import lockstep_kubeadm as lockstep

SETTINGS = {"kubernetes_version": "1.32.3", "feature_gates": {"ImageVolume": True}}


def test_the_example_in_its_docstring():
    assert doctest.testmod(lockstep) == (0, 3)


def test_rendering_and_linting_load_no_ansible():
    script = f"import sys, lockstep_kubeadm as l; l.lint(l.render({SETTINGS})); l.gates(); print(*sys.modules)"
    loaded = run("python", "-c", script).stdout.split()
    assert "yaml" in loaded
    assert "ansible" not in loaded


@pytest.mark.parametrize(
    ("options", "kind", "control_plane", "tainted"),
    [
        ({}, "InitConfiguration", False, True),
        ({"role": "both"}, "InitConfiguration", False, False),
        ({"join": True}, "JoinConfiguration", False, False),
        ({"join": True, "role": "control-plane"}, "JoinConfiguration", True, True),
    ],
)
def test_a_node_with_no_name_or_address_leaves_them_to_kubeadm(
    options, kind, control_plane, tainted
):
    text = lockstep.render(SETTINGS | {"control_plane_endpoint": "k8s.example.com"}, **options)
    node = next(yaml.safe_load_all(text))
    assert (node["kind"], "controlPlane" in node) == (kind, control_plane)
    assert node["nodeRegistration"].keys() <= {"criSocket", "taints"}
    assert bool(node["nodeRegistration"].get("taints")) == tainted


ENDLESS = {}
ENDLESS["again"] = ENDLESS


@pytest.mark.parametrize(
    ("settings", "options", "code", "says"),
    [
        ({}, {}, "variable-invalid", "needs a version"),
        ("1.32.3", {}, "variable-invalid", "must be a mapping"),
        (SETTINGS | {"feature_gate": {}}, {}, "variable-unknown", "mean feature_gates?"),
        (SETTINGS | {"lockstep_swap": "keep"}, {}, "variable-unknown", "no prefix"),
        (SETTINGS | {1: 2}, {}, "variable-unknown", "no setting 1"),
        (SETTINGS | {"feature_gates": {"ImageVolumes": True}}, {"join": True}, "gate-unknown", "ImageVolume?"),
        (SETTINGS | {"node_address": "10.96.0.9"}, {}, "address-in-cidr", "10.96.0.9"),
        (SETTINGS | {"kubelet_configuration": ENDLESS}, {}, "variable-invalid", "100 levels"),
        (SETTINGS, {"role": "worker"}, "variable-invalid", "cannot run kubeadm init"),
        (SETTINGS, {"role": "master"}, "variable-invalid", "control-plane"),
        (SETTINGS, {"join": True, "role": "both"}, "endpoint-missing", "control_plane_endpoint"),
    ],
)  # fmt: skip
def test_what_cannot_work_is_refused_with_findings(settings, options, code, says):
    with pytest.raises(lockstep.Refusal) as caught:
        lockstep.render(settings, **options)
    assert code in [finding.code for finding in caught.value.findings]
    assert says in str(caught.value)


def test_check_gives_the_warnings_that_render_passes_over():
    (finding,) = lockstep.check({"kubernetes_version": "1.99.0"})
    assert (finding.code, finding.severity) == ("not-checked", "warning")


def test_feature_gates():
    assert (
        lockstep.feature_gates(("MemoryQoS=true", "ImageVolume=false"), "1.32")
        == "ImageVolume=false,MemoryQoS=true"
    )
    assert (
        lockstep.feature_gates({"DynamicResourceAllocation": True}, "1.32")
        == "DynamicResourceAllocation=true"
    )
    assert lockstep.feature_gates({}, "v1.32.3") == ""
    with pytest.raises(lockstep.Refusal, match=r"arrives in 1\.31"):
        lockstep.feature_gates({"ImageVolume": True}, "1.30")
    with pytest.raises(lockstep.Refusal, match="in quotes"):
        lockstep.feature_gates({}, 1.3)


def test_lint_finds_what_the_command_finds():
    paths = sorted(CASES.glob("*.yaml"))
    assert len(paths) > 30
    for path in paths:
        assert lockstep.lint(path.read_bytes(), name=str(path)) == command("lint", path)[1]


def test_lint_takes_a_version_an_upgrade_and_allowances():
    text = lockstep.render(SETTINGS | {"feature_gates": {"InPlacePodVerticalScaling": False}})
    assert lockstep.lint(text) == []
    assert "gate-locked" in {f.code for f in lockstep.lint(text, kubernetes="1.35")}
    assert "gate-locked" in {f.code for f in lockstep.lint(text, upgrade_to="1.35")}
    accepted = lockstep.lint(text, "1.35", allow=["gate-locked"])
    assert {f.severity for f in accepted if f.code == "gate-locked"} == {"note"}
    assert [f.severity for f in lockstep.lint("")] == ["error"]


def test_gates_are_the_commands():
    gates = json.loads(json.dumps([dataclasses.asdict(gate) for gate in lockstep.gates("1.33")]))
    assert gates == report("gates", "--kubernetes=1.33")["gates"] != []
    with pytest.raises(lockstep.Refusal, match="The catalogue has"):
        lockstep.gates("1.2")


def test_next_boot(tmp_path):
    files = {
        "/etc/sysctl.d/a.conf": "\nvm.max_map_count=262144",
        "/proc/sys/vm/max_map_count": "65530",
    }
    (found,) = lockstep.next_boot(["vm/max_map_count"], root=write_tree(tmp_path, files))
    assert (found.live, found.next_boot, found.certain) == ("65530", "262144", True)
    assert (found.decided_by, found.line) == ("/etc/sysctl.d/a.conf", 2)
    with pytest.raises(lockstep.Refusal):
        lockstep.next_boot(["../../etc/shadow"], root=tmp_path)


def test_audit(tmp_path):
    with Loopback.of(workers=1).running(tmp_path) as kubeconfig:
        audit, expected = lockstep.audit(kubeconfig), report("audit", "--kubeconfig", kubeconfig)
    assert audit.ok
    assert (
        [(i.node, i.component, i.gates) for i in audit.instances]
        == [(i["node"], i["component"], i["gates"]) for i in expected["instances"]]
        != []
    )
    for unreadable in (kubeconfig, tmp_path / "missing"):
        with pytest.raises(lockstep.Refusal):
            lockstep.audit(unreadable, timeout=1)
