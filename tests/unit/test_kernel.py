"""The kernel module under scratch roots. The reboot scenario has it on a real kernel."""

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import own_files
from hypothesis import given
from hypothesis import strategies as st
from kernel_support import ask, converge
from support import SYSCTL_CASES, enabled, found, inventory, read_tree, run, write_tree

REFUSED = {
    "cron-at-reboot": "/etc/cron.d/tuning:1: error",
    "module-install-false": "/etc/modprobe.d/cis.conf:1: error",
    "wanted-value-out-of-range": "error[sysctl-value]",
}
LEAST = {"vm.max_map_count": {"min": 262144}}


@pytest.mark.parametrize("case", SYSCTL_CASES, ids=lambda case: case["name"])
def test_the_value_wins_in_every_case_or_the_line_is_named(tmp_path, case):
    before = read_tree(write_tree(tmp_path, {**case["files"], "/proc/cmdline": case["cmdline"]}))
    wanted = {case["key"]: case["wanted"]}
    if case["name"] in REFUSED:
        with pytest.raises(Refusal) as refusal:
            converge(tmp_path, wanted)
        assert REFUSED[case["name"]] in str(refusal.value)
        assert read_tree(tmp_path) == before
        return
    converge(tmp_path, wanted)
    (row,) = ask(tmp_path, wanted).data["sysctls"]
    assert (row["next_boot"], row["certain"]) == (case["wanted"], True)
    assert read_tree(tmp_path).items() >= before.items()
    assert not converge(tmp_path, wanted).changes


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("cron-at-reboot", "/etc/cron.d/tuning"),
        ("module-install-false", "/etc/modprobe.d/cis.conf"),
    ],
)
def test_another_owners_line_is_taken_out_when_asked(tmp_path, name, file):
    case = next(case for case in SYSCTL_CASES if case["name"] == name)
    converge(write_tree(tmp_path, case["files"]), {case["key"]: case["wanted"]}, may_edit=[file])
    assert read_tree(tmp_path)[file].decode() == f"# Taken out by Lockstep: {case['files'][file]}"


@pytest.mark.parametrize(
    "files",
    [
        enabled(
            "late.service",
            "[Unit]\nAfter=multi-user.target\n[Service]\nType=oneshot\nExecStart=sysctl vm.max_map_count=9",
        ),
        enabled(
            "late.service",
            "[Unit]\nAfter=kubelet.service\n[Service]\nType=oneshot\nExecStart=sysctl vm.max_map_count=9",
        ),
        {"/etc/rc.local": "#!/bin/sh\n\n\n\n(sleep 60; sysctl vm.max_map_count=9) &\n"},
    ],
)
@pytest.mark.parametrize("wanted", [262144, {"min": 262144}])
def test_a_rival_that_comes_too_late_is_named_and_can_be_accepted(tmp_path, files, wanted):
    with pytest.raises(Refusal, match=r"(late\.service|rc\.local):5: error"):
        converge(write_tree(tmp_path, files), {"vm.max_map_count": wanted})
    converge(tmp_path, {"vm.max_map_count": wanted}, allow=["unverified", "sysctl-overridden"])
    assert "late.service" not in read_tree(tmp_path)[own_files.LATE_UNIT_FILE].decode()


def test_a_script_that_cannot_be_followed_is_outwaited(tmp_path):
    write_tree(
        tmp_path, enabled("a.service", "[Service]\nExecStart=/bin/sh -c 'sysctl -w $$(cat /x)'")
    )
    converge(tmp_path, LEAST)
    assert not found(ask(tmp_path, LEAST).findings)
    assert b"await a.service" in read_tree(tmp_path)[own_files.SCRIPT]


def test_an_early_unit_with_no_order_of_its_own_is_waited_for(tmp_path):
    unit = "[Unit]\nDefaultDependencies=no\n[Service]\nType=oneshot\nExecStart=sh -c 'sleep 60; sysctl vm.swappiness=9'"
    converge(write_tree(tmp_path, enabled("a.service", unit)), {"vm.swappiness": 1})
    assert b"After=a.service\n" in read_tree(tmp_path)[own_files.LATE_UNIT_FILE]


def test_a_unit_that_replays_the_files_does_not_make_a_second_run_differ(tmp_path):
    write_tree(tmp_path, enabled("a.service", "[Service]\nType=oneshot\nExecStart=sysctl --system"))
    assert [bool(converge(tmp_path, {"vm.swappiness": 1}).changes) for _ in range(2)] == [
        True,
        False,
    ]


def test_the_unit_before_the_kubelet_is_ordered_after_nothing(tmp_path):
    converge(tmp_path, LEAST, swap="disabled")
    text = read_tree(tmp_path)[own_files.UNIT_FILE].decode()
    assert "After=" not in text
    assert "Before=kubelet.service" in text
    assert run("sh", "-n", tmp_path / own_files.SCRIPT[1:]).returncode == 0


@pytest.mark.parametrize(
    ("files", "after"),
    [
        ({}, "262144"),
        ({"/etc/sysctl.d/00-a.conf": "vm.max_map_count=999999"}, "999999"),
        ({"/proc/cmdline": "sysctl.vm.max_map_count=999999"}, "999999"),
        ({"/etc/sysctl.d/zzz.conf": "vm.max_map_count=9"}, "262144"),
    ],
)
def test_a_minimum_never_lowers_what_is_set_afterwards(tmp_path, files, after):
    converge(tmp_path, LEAST)
    outcome = ask(write_tree(tmp_path, files), LEAST)
    assert (outcome.data["sysctls"][0]["next_boot"], found(outcome.findings)) == (after, set())


NUMBERS = st.lists(
    st.integers(-5, 5) | st.integers(0, 2**62) | st.integers(2**63, 2**64 - 1),
    min_size=3,
    max_size=3,
).filter(lambda numbers: min(numbers) >= 0 or max(numbers) < 2**63)


@pytest.mark.thorough
@given(
    NUMBERS,
    NUMBERS,
    st.integers(1, 3),
    st.text("a $`'\"\\*;%#", min_size=1).map(lambda text: f"x{text}x"),
)
def test_a_real_shell_runs_the_boot_script_as_the_model_says(
    tmp_path_factory, now, least, count, text
):
    root = write_tree(
        tmp_path_factory.mktemp("root"),
        {"/sys-here/a/b": "\t".join(map(str, now)), "/sys-here/kernel/core_pattern": "core"},
    )
    if min(now + least) < 0 and max(now + least) >= 2**63:
        least = now
    converge(root, {"a.b": {"min": " ".join(map(str, least[:count]))}, "kernel.core_pattern": text})
    script = read_tree(root)[own_files.SCRIPT].decode().replace("/proc/sys", f"{root}/sys-here")
    assert run("sh", stdin=script).returncode == 0
    after = read_tree(root / "sys-here")
    assert list(map(int, after["/a/b"].split())) == [*map(max, now, least[:count]), *now[count:]]
    assert after["/kernel/core_pattern"].decode() == f"{text}\n"


def test_rivals_are_reported_by_what_they_can_still_do(tmp_path):
    case = next(case for case in SYSCTL_CASES if case["name"] == "ufw-sysctl-conf")
    files = {
        "/usr/lib/sysctl.d/50-default.conf": "vm.max_map_count = 1048576",
        "/etc/sysctl.d/a.conf": "vm.swappiness=9",
    }
    outcome = converge(
        write_tree(tmp_path, case["files"] | files),
        {case["key"]: 1, "vm.max_map_count": 262144, "vm.swappiness": 1},
    )
    assert {(f.severity, f.code, f.file) for f in outcome.findings} == {
        ("warning", "sysctl-overridden", "/etc/ufw/sysctl.conf"),
        ("note", "sysctl-value", "/usr/lib/sysctl.d/50-default.conf"),
        ("note", "sysctl-overridden", "/etc/sysctl.d/a.conf"),
    }


@pytest.mark.parametrize(
    "sysctls",
    [
        {"vm.swappiness": "10 # low"},
        {"vm.swappiness": "1 2"},
        {"vm.dirty_ratio": 5, "vm.dirty_bytes": 1 << 20},
    ],
)
def test_a_value_that_the_kernel_would_alter_is_refused(tmp_path, sysctls):
    with pytest.raises(Refusal):
        converge(tmp_path, sysctls)
    assert read_tree(tmp_path) == {}


def test_with_nothing_wanted_nothing_is_left(tmp_path):
    converge(tmp_path, LEAST, modules=["dummy"], swap="disabled")
    outcome = converge(tmp_path)
    assert found(outcome.findings, "note") == {("sysctl-not-persistent", "vm.max_map_count")}
    assert read_tree(tmp_path) == {}


def test_every_source_of_swap_is_stopped_and_keep_brings_fstab_back(tmp_path):
    fstab = b"/dev/a / ext4 defaults 0 1\r\n  /sw\xe4p\tnone\tswap\tsw\t0 0\r\n#/old none swap sw\n"
    files = {
        "/etc/fstab": fstab,
        "/etc/systemd/zram-generator.conf": "[zram0]\n",
        "/etc/rc.local": "#!/bin/sh\nswapon /x\n",
    }
    write_tree(tmp_path, files | enabled("y.swap", "[Swap]\nWhat=/y"))
    assert len(ask(tmp_path, {}).data["swap"]["next_boot"]) == 4
    converge(tmp_path, swap="disabled")
    assert ask(tmp_path, {}).data["swap"]["next_boot"] == []
    converge(tmp_path, swap="keep")
    assert read_tree(tmp_path)["/etc/fstab"] == fstab


def test_swap_is_not_brought_back_under_a_kubelet_that_refuses_it(tmp_path):
    write_tree(
        tmp_path,
        {"/etc/fstab": "/s none swap sw 0 0\n", "/var/lib/kubelet/config.yaml": "kind: K\n"},
    )
    converge(tmp_path, swap="disabled")
    with pytest.raises(Refusal, match="the kubelet here would exit"):
        converge(tmp_path, swap="keep")
    write_tree(tmp_path, {"/var/lib/kubelet/config.yaml": "failSwapOn: false\n"})
    assert converge(tmp_path, swap="keep").changes


def test_a_gpt_swap_partition_is_seen_and_stopped(tmp_path):
    write_tree(
        tmp_path,
        {"/run/udev/data/b8:2": "E:ID_PART_ENTRY_TYPE=0657fd6d-a4ab-43c4-84e5-0933c84b4f4f\n"},
    )
    assert len(ask(tmp_path, {}).data["swap"]["next_boot"]) == 1
    converge(tmp_path, swap="disabled")
    assert ask(tmp_path, {}).data["swap"]["next_boot"] == []


def test_swap_from_cron_is_refused(tmp_path):
    write_tree(
        tmp_path, enabled("cron.service", "#") | {"/etc/crontab": "@reboot root /sbin/swapon /x"}
    )
    with pytest.raises(Refusal, match=r"/etc/crontab:1: error\[swap-config\]"):
        converge(tmp_path, swap="disabled")


@pytest.mark.parametrize(
    ("variables", "subjects"),
    [
        ({"sysctls": {"vm.overcommit_memory": 2}}, {"vm.overcommit_memory"}),
        ({"sysctl_profiles": ["redis"], "sysctls": {"kernel.panic": {"min": 5}}}, set()),
        ({"sysctls": {"net.nf_conntrack_max": 1 << 20}}, {"net.nf_conntrack_max"}),
        ({"sysctls": {"net.nf_conntrack_max": 1 << 20}, "kube_proxy_configuration": {"conntrack": {"maxPerCore": 0}}}, set()),
        ({"sysctls": {"net.nf_conntrack_max": 1 << 20}, "kube_proxy": False}, set()),
        ({"sysctls": {"net.netfilter.nf_conntrack_tcp_timeout_established": 5400}, "kube_proxy_configuration": {"conntrack": {"tcpEstablishedTimeout": "1h30m0s"}}}, set()),
    ],
)  # fmt: skip
def test_keys_that_kubernetes_writes_itself(variables, subjects):
    assert found(inventory(**variables).findings) == {
        ("sysctl-overridden", subject) for subject in subjects
    }


def test_protect_kernel_defaults_gets_the_kubelets_keys():
    kernel = inventory(kubelet_configuration={"protectKernelDefaults": True}).hosts["w1"].kernel
    assert kernel.as_arguments()["sysctls"]["kernel.panic"] == "10"


def test_only_a_key_that_pods_do_not_inherit_gets_a_note():
    findings = inventory(
        sysctls={
            "net.core.somaxconn": 9000,
            "kernel.msgmax": 9000,
            "vm.swappiness": 1,
            "net.core.netdev_max_backlog": 9000,
        }
    ).findings
    assert found(findings, "note") == {
        ("sysctl-namespaced", "net.core.somaxconn"),
        ("sysctl-namespaced", "kernel.msgmax"),
    }
