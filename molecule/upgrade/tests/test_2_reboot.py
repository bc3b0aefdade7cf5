"""The playbook reboot. A container node has a new boot id and network stack then, and the same kernel."""

import itertools
import time

import pytest
from lab.home import wait_for

pytestmark = pytest.mark.usefixtures("probe", "firmware")
NODES = ("cp1", "cp2", "cp3", "w1")
MEMBERS = [f"http://192.0.2.{number}:9200/" for number in (12, 13, 14)]


@pytest.fixture
def boots(node):
    return lambda: {
        name: node(name).check_output("cat /proc/sys/kernel/random/boot_id") for name in NODES
    }


@pytest.fixture
def cordoned(kubectl):
    def read():
        nodes = kubectl("get", "nodes", "-ojson")["items"]
        return [node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")]

    return read


def test_kernel_settings_that_a_boot_would_not_bring_are_refused(play, boots):
    before = boots()
    run = play("reboot", lockstep_sysctls={"net.core.somaxconn": 8192})
    assert "run the kernel playbook first" in run.text, str(run)
    assert boots() == before


def test_two_of_three_members_serve_throughout(play, kubectl, boots, cordoned, probe_of, request):
    kubectl("apply", "-f", request.path.parents[1] / "search.yml")
    kubectl("rollout", "status", "statefulset/search", "--timeout=120s")
    time.sleep(16)
    kubectl("rollout", "status", "statefulset/search", "--timeout=120s")
    kubectl("cordon", "cp1")
    before, members = boots(), probe_of(*MEMBERS)
    run = play("reboot", lockstep_settle_seconds=10)
    rounds = members.stop()
    assert run.ok, str(run)
    assert [name for name, boot in boots().items() if boot == before[name]] == []
    assert [(when, said) for when, said in rounds.items() if sum(map(bool, said)) > 1][:5] == []
    # Each was away, came back, failed, and came back for good.
    for said in zip(*rounds.values(), strict=True):
        assert sum(bool(one) and not two for one, two in itertools.pairwise(said)) >= 2
    assert cordoned() == ["cp1"]
    kubectl("uncordon", "cp1")
    kubectl("delete", "statefulset/search")


def test_if_needed_reboots_only_a_host_that_says_so(play, node, boots, cordoned):
    before = boots()
    run = play("reboot", "--check", "--limit=w1", lockstep_reboot="if-needed")
    assert "Nothing on the host says whether it needs a reboot" in run.text, str(run)
    assert "Drain and reboot w1" in run.text

    for name in NODES:
        node(name).check_output("install -D /bin/true /etc/kernel/postinst.d/unattended-upgrades")
    run = play("reboot", lockstep_reboot="if-needed")
    assert (run.ok, run.changed) == (True, 0), str(run)

    command = "echo done >> /root/maintained"
    run = play(
        "reboot", "--limit=w1", lockstep_reboot="if-needed", lockstep_maintenance_command=command
    )
    assert run.ok, str(run)
    assert (boots(), cordoned(), node("w1").file("/root/maintained").content) == (
        before,
        [],
        b"done\n",
    )

    node("w1").check_output("touch /run/reboot-required")
    run = play("reboot", lockstep_reboot="if-needed")
    assert run.ok, str(run)
    assert [name for name, boot in boots().items() if boot != before[name]] == ["w1"]


def test_a_node_that_does_not_come_back_stops_the_roll(
    play, node, kubectl, boots, cordoned, firmware
):
    before = boots()
    firmware.add("cp3")
    run = play("reboot", "--limit=cp3,w1", lockstep_reboot_timeout=30)
    assert "The host is not back after 30 s" in run.text, str(run)
    assert "w1: unchanged" in run.text
    assert cordoned() == ["cp3"]

    firmware.clear()
    wait_for(lambda: play("site", "--check").ok, "cp3", 300)
    run = play("site")
    assert run.ok, str(run)
    assert (cordoned(), boots()["w1"]) == ([], before["w1"])
