"""What the inventory, the kernel module and the sysctl module state is kept apart, and added up."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import own_files, statements
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_support import ask, converge, one_key
from support import PROJECT, found, read_tree, write_tree

NODE = {"sysctls": {"net.ipv4.ip_forward": 1}, "modules": ["overlay"], "swap": "disabled"}
RELEASED = json.loads((PROJECT / "tests/cases/kernel-803ab90.json").read_text())


def kept(root):
    """What the boot script sets."""
    return statements.in_script(Tree(str(root))).as_json()


def test_calls_add_up_and_each_replaces_only_its_own(tmp_path):
    converge(tmp_path, **NODE)
    converge(tmp_path, {"vm.swappiness": 1}, owner="kernel")
    converge(tmp_path, {"kernel.msgmax": 9000}, owner="queue")
    one_key(tmp_path, "vm/max_map_count", min=262144)
    one_key(tmp_path, "fs.aio-max-nr", value=99999)
    converge(tmp_path, {"vm.dirty_ratio": 5}, owner="kernel")
    one_key(tmp_path, "fs.aio-max-nr", state="absent")
    assert not converge(tmp_path, **NODE).changes
    assert kept(tmp_path) == NODE | {
        "sysctls": {
            "net.ipv4.ip_forward": "1",
            "kernel.msgmax": "9000",
            "vm.dirty_ratio": "5",
            "vm.max_map_count": {"min": "262144"},
        }
    }
    assert own_files.SWAP_DROP_IN in read_tree(tmp_path)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"sysctls": {"vm.swappiness": 1}}, {"sysctls": {"vm.swappiness": 2}}),
        ({"sysctls": {"vm.swappiness": 1}}, {"sysctls": {"vm.swappiness": {"min": 2}}}),
        ({"sysctls": {"net.ipv4.ip_forward": 1}}, {"sysctls": {"net.ipv4.conf.all.forwarding": 0}}),
        ({"sysctls": {"vm.dirty_ratio": 5}}, {"sysctls": {"vm.dirty_bytes": 1 << 20}}),
        ({"swap": "disabled"}, {"swap": "keep"}),
    ],
)
def test_a_clash_names_both_and_changes_nothing(tmp_path, first, second):
    converge(tmp_path, **first)
    before = read_tree(tmp_path)
    with pytest.raises(Refusal, match=r"by the inventory, but .* by a `kernel` task"):
        converge(tmp_path, **second, owner="kernel")
    assert read_tree(tmp_path) == before


def test_absent_leaves_a_key_that_another_owner_states_and_says_so(tmp_path):
    converge(tmp_path, {"vm.swappiness": 1})
    one_key(tmp_path, "vm.swappiness", value=1)
    (note,) = one_key(tmp_path, "vm.swappiness", state="absent").findings
    assert "stays, because the inventory states it" in note.message
    assert kept(tmp_path)["sysctls"] == {"vm.swappiness": "1"}


def test_a_call_is_not_refused_for_what_another_owner_has_accepted(tmp_path):
    write_tree(tmp_path, {"/etc/rc.local": "#!/bin/sh\nsysctl vm.swappiness=9 &\n"})
    converge(tmp_path, {"vm.swappiness": 1}, allow=["unverified", "sysctl-overridden"])
    assert one_key(tmp_path, "kernel.msgmax", value=9000).findings == []


def test_calls_at_the_same_time_lose_nothing(tmp_path):
    names = [f"net.ipv4.conf.eth{n}.rp_filter" for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: one_key(tmp_path, name, value=1), names))
    assert list(kept(tmp_path)["sysctls"]) == names


SETTING = st.integers(1, 3) | st.builds(dict, min=st.integers(1, 3))
STATED = st.dictionaries(st.sampled_from(["vm.swappiness", "kernel.msgmax"]), SETTING)


@pytest.mark.thorough
@settings(max_examples=30)
@given(st.tuples(STATED, STATED, STATED), st.permutations(range(3)))
def test_the_result_meets_every_call_in_any_order(tmp_path_factory, stated, order):
    def result(turns):
        root = tmp_path_factory.mktemp("root")
        try:
            for turn in turns:
                converge(root, stated[turn], owner=f"role{turn}")
        except Refusal:
            return None
        assert not any(found(ask(root, each).findings) for each in stated if each)
        return read_tree(root)

    assert result(order) == result(range(3))


def test_a_released_host_gets_the_new_files_with_no_loss(tmp_path):
    old, new = write_tree(tmp_path / "old", RELEASED["files"]), tmp_path / "new"
    before = kept(old)
    assert len(before["sysctls"]) == 7
    assert not found(ask(old, RELEASED["arguments"]["sysctls"]).findings)
    converge(old, **RELEASED["arguments"])
    theirs = {path: text for path, text in RELEASED["files"].items() if "lockstep" not in path}
    converge(write_tree(new, theirs), **RELEASED["arguments"])
    assert (kept(old), read_tree(old)) == (before, read_tree(new))
    assert not converge(old, **RELEASED["arguments"]).changes


@pytest.mark.parametrize("call", ["kernel", "sysctl"])
def test_a_module_call_on_a_released_host_keeps_all_that_it_does_not_name(tmp_path, call):
    before = kept(write_tree(tmp_path, RELEASED["files"]))
    if call == "kernel":
        converge(tmp_path, {"vm.swappiness": 5}, owner="kernel")
    else:
        one_key(tmp_path, "vm.swappiness", value=5)
    assert kept(tmp_path) == before | {"sysctls": before["sysctls"] | {"vm.swappiness": "5"}}


def test_on_a_released_node_the_settings_are_the_inventorys(tmp_path):
    write_tree(tmp_path, RELEASED["files"] | {"/var/lib/lockstep/node.json": "{}"})
    with pytest.raises(Refusal, match=r"by the inventory, but .* by a `sysctl` task"):
        one_key(tmp_path, "net.ipv4.ip_forward", value=0)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 1}', '{"format": 1, "owners": {"a": 1}}', '{"format": 2}']
)
def test_a_record_that_cannot_be_read_is_refused_and_deleting_it_loses_no_setting(tmp_path, text):
    converge(tmp_path, **NODE)
    write_tree(tmp_path, {statements.PATH: text})
    with pytest.raises(Refusal, match=r"kernel\.json (is damaged|has format 2)"):
        one_key(tmp_path, "vm.swappiness", value=1)
    (tmp_path / statements.PATH[1:]).unlink()
    one_key(tmp_path, "vm.swappiness", value=1)
    assert kept(tmp_path) == NODE | {"sysctls": {"net.ipv4.ip_forward": "1", "vm.swappiness": "1"}}


def test_each_changed_setting_is_listed_alike_in_check_mode_and_without_a_files_text(tmp_path):
    write_tree(tmp_path, {"/etc/fstab": "//a/b /b cifs pass=hunter2\n/s none swap sw\n"})
    converge(tmp_path, {"vm.swappiness": 1, "kernel.msgmax": 9000})
    wanted = {"sysctls": {"vm.swappiness": 2}, "modules": ["overlay"], "swap": "disabled"}
    before = read_tree(tmp_path)
    planned = converge(tmp_path, **wanted, check=True).data["settings"]
    assert read_tree(tmp_path) == before
    assert converge(tmp_path, **wanted).data["settings"] == planned
    changes = {change["setting"]: (change["before"], change["after"]) for change in planned}
    files = {path for path, data in read_tree(tmp_path).items() if before.get(path) != data}
    assert {setting: change for setting, change in changes.items() if setting not in files} == {
        "vm.swappiness": ("1", "2"),
        "kernel.msgmax": ("9000", None),
        "module overlay": (None, "loaded"),
        "swap": (None, "off"),
    }
    assert "/etc/fstab" in files <= changes.keys()
    assert "hunter2" not in str(planned)
    assert converge(tmp_path, **wanted).data["settings"] == []
