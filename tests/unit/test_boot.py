"""The model of a boot. tests/cases/sysctl.json has model-labelled set-ups with values from real reboots."""

import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import keys
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel.boot.prediction import predict
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel.boot.timeline import Timeline
from hypothesis import given
from hypothesis import strategies as st
from support import SYSCTL_CASES, enabled, write_tree

KEY, FILE = "vm.swappiness", {"/etc/sysctl.d/60-a.conf": "vm.swappiness = 10\n"}


def answer(root, files, key=KEY):
    return predict(Timeline(Tree(str(write_tree(root, files)))), key).as_json()


@pytest.mark.parametrize("live", [None, "wanted", "kernel_default"])
@pytest.mark.parametrize("case", SYSCTL_CASES, ids=lambda case: case["name"])
def test_every_measured_case_is_predicted_right_and_with_certainty(tmp_path, case, live):
    running = {f"/proc/sys/{keys.to_path(case['key'])}": case[live] + "\n"} if live else {}
    found = answer(
        tmp_path, {**case["files"], "/proc/cmdline": case["cmdline"], **running}, case["key"]
    )
    state = (
        "absent"
        if case["after_reboot"] is None
        else "set"
        if case["decided_by"]
        else "kernel-default"
    )
    expected = (
        state,
        case["after_reboot"] if case["decided_by"] else None,
        case["decided_by"],
        True,
    )
    assert (
        found["next_boot_state"],
        found["next_boot"],
        found["decided_by"],
        found["certain"],
    ) == expected, json.dumps(found)


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("echo 5 > /proc/sys/vm/swappiness", "5"),
        ("echo 5 | sudo tee /proc/sys/vm/swappiness >/dev/null 2>&1", "5"),
        ("printf '%s\\n' \"5\" >/proc/sys//vm/swappiness", "5"),
        ("N=5\n/sbin/sysctl -q \\\n  vm/swappiness=$N # why", "5"),
        ("sleep 1 && sh -c 'sysctl -w vm.swappiness=0x10' || true", "16"),
        ("sysctl -w vm.swappiness=5; sysctl --system", "10"),
        ("sysctl -p /etc/other.conf", "7"),
        (". /etc/helper", "8"),
        ("sysctl -w vm.swappiness=9999", "10"),
        ("exit 0\nsysctl -w vm.swappiness=5", "10"),
        ("# sysctl -w vm.swappiness=5\necho 'sysctl -w vm.swappiness=5'", "10"),
        ("x=$(sysctl -n vm.swappiness); cat /proc/sys/vm/swappiness > /tmp/x", "10"),
        (
            "for i in /proc/sys/net/ipv4/conf/*; do :; done; echo 1 > /proc/sys/net/ipv4/conf/$i/rp_filter",
            "10",
        ),
        ("if true; then sysctl -w vm.swappiness=10; fi", "10"),
        ("if [ -e /x ]; then sysctl -w vm.swappiness=5; fi", None),
        ("[ -e /x ] && sysctl -w vm.swappiness=5", None),
        ("[ -e /x ] || exit\nsysctl -w vm.swappiness=5", None),
        ("set -e\n/opt/check\nsysctl -w vm.swappiness=5", None),
        ("tune() {\n  sysctl -w vm.swappiness=5\n}", None),
        ("case $1 in\n start) sysctl vm.swappiness=5;;\nesac", None),
        ("sysctl -w vm.swappiness=$(nproc)", None),
        ('while read k v; do sysctl -w "$k=$v"; done < /etc/list', None),
        ("for f in /proc/sys/vm/*; do echo 1 > $f; done", None),
        ("cd /proc/sys/vm && echo 5 > swappiness", "5"),
        ("cat /etc/list | xargs sysctl -w", None),
        ("cat /etc/list | xargs -n1 sysctl", None),
        ("sysctl -p - <<END\nvm.swappiness=5\nEND", None),
        ("$SYSCTL -w vm.swappiness=5", None),
        ("python3 /etc/tune.py", None),
        ("python3 -c \"open('/proc/sys/vm/swappiness', 'w').write('5')\"", None),
        ("sysctl -w vm.swappiness=5 'unclosed", None),
        # Calls that can be followed.
        ("flock -w 5 /run/lock/a nice -n 5 timeout -s KILL 9 /opt/tune", "5"),
        ("flock /run/lock/a -c '/opt/tune now'", "5"),
        ("cd /opt; ./tune", "5"),
        ("cd /; cd opt && bash -eo pipefail tune", "5"),
        ("(cd /etc); cd /opt; (cd /etc; ls); ./tune", "5"),
        ('"$(dirname "$0")/../opt/tune"', "5"),
        ('SET="$(which sysctl) -w"\n$SET vm.swappiness=5', "5"),
        ("sysctl -q --pattern '^vm.swap' -p /etc/other.conf", "7"),
        ("sysctl -q --pattern=^net -p /etc/other.conf", "10"),
        # Calls that cannot.
        ("$TUNE", None),
        ("./tune", None),
        ('for hook in /etc/tune.d/*; do "$hook"; done', None),
        ('. "$CONFIG"', None),
        ('eval "$(cat /etc/list)"', None),
        ("cat /etc/list | sh", None),
        ("find /etc/tune.d -type f -exec {} ';'", None),
        ("[ -d /x ] && cd /x; ./tune", None),
        ("result=$(/opt/tune)", None),
        ("screen -dm /opt/tune", None),
        ("su - root <<END\n/opt/tune\nEND", None),
        ("cp /etc/value /proc/sys/vm/swappiness", None),
        ("while true; do sysctl -w vm.swappiness=5; sleep 9; done", None),
        ("python3 -c 'import subprocess, sys; subprocess.run(sys.argv[1:])'", None),
        ("python3 -c 'import os; os.system(\"/opt/tune now\")'", None),
        # What only reads, or names the word.
        ("cp /proc/sys/vm/swappiness /opt/tune /etc/sysctl.conf /var/backups/", "10"),
        (
            "sysctl -a > /var/backups/etc/sysctl.d/all.conf; tar cf /b.tar /etc/sysctl.d /opt/tune",
            "10",
        ),
        ("awk '{print $1}' /proc/sys/vm/swappiness; command -v sysctl; man sysctl", "10"),
        ("cat <<END\nRun sysctl -w vm.swappiness=5, it's $fine\nEND", "10"),
        ('case $1 in $a|b) echo;; *) list=($x "$y");; esac; [[ $a && $b ]]; ((n = $n + 1))', "10"),
        ('perl -e \'open(F, "</proc/sys/vm/swappiness"); open(G, ">", "/tmp/out")\'', "10"),
    ],
)
def test_a_script_gives_a_value_or_a_doubt(tmp_path, script, value):
    helpers = {
        "/etc/other.conf": "vm.swappiness=7",
        "/etc/helper": "sysctl vm.swappiness=8",
        "/opt/tune": "#!/bin/sh\nsysctl -w vm.swappiness=5",
        "/etc/tune.py": "open('/proc/sys/vm/swappiness', 'w').write('5')",
    }
    found = answer(tmp_path, {**FILE, **helpers, "/etc/rc.local": f"#!/bin/sh\n{script}\n"})
    assert (found["next_boot"] if found["certain"] else None) == value


TUNED = enabled("tuned.service", "#") | {
    "/etc/tuned/active_profile": "a",
    "/etc/tuned/a/tuned.conf": "[sysctl]\nvm.swappiness=30",
}


def service(value, unit="", kind="oneshot"):
    return (
        f"[Unit]\n{unit}\n[Service]\nType={kind}\nExecStart=/sbin/sysctl -w vm.swappiness={value}\n"
    )


@pytest.mark.parametrize(
    ("files", "value"),
    [
        (enabled("a.service", service(5)), "5"),
        ({"/etc/systemd/system/a.service": service(5)}, "10"),
        ({"/etc/rc.local": "sysctl -w vm.swappiness=5"}, "10"),
        (enabled("a.service", service(5), "/usr/lib") | {"/etc/systemd/system/a.service": {"symlink": "/dev/null"}}, "10"),
        (enabled("a.service", service(5)) | {"/etc/systemd/system/a.service.d/x.conf": "[Service]\nExecStart=\nExecStart=/bin/true"}, "10"),
        (enabled("a.service", service(5, "Wants=b.service\nBefore=b.service")) | {"/etc/systemd/system/b.service": service(6)}, "6"),
        (enabled("a.service", service(5, "After=b.service")) | enabled("b.service", service(6)), "5"),
        (enabled("a.service", service(5, "DefaultDependencies=no\nBefore=systemd-sysctl.service")), "10"),
        (enabled("a.service", service(5, "DefaultDependencies=no")), None),
        (enabled("a.service", service(5)) | enabled("b.service", service(6)), None),
        (enabled("a.service", service(5, "After=b.service")) | enabled("b.service", service(6, kind="simple")), None),
        (enabled("a.service", service(5, "ConditionPathExists=/x")), None),
        (enabled("a.timer", "[Timer]\nOnBootSec=5") | {"/etc/systemd/system/a.service": service(5)}, None),
        (enabled("cron.service", "[Service]") | {"/etc/cron.d/a": "0 * * * * root /sbin/sysctl vm.swappiness=5"}, None),
        (enabled("cron.service", "[Service]") | {"/etc/cron.d/a.bak": "@reboot root /sbin/sysctl vm.swappiness=5"}, "10"),
        (enabled("cron.service", "[Service]") | {"/var/spool/cron/crontabs/root": "@reboot /sbin/sysctl vm.swappiness=5"}, "5"),
        (enabled("ufw.service", "[Service]") | {"/etc/ufw/ufw.conf": "ENABLED=no", "/etc/default/ufw": "IPT_SYSCTL=/u", "/u": "vm/swappiness=5"}, "10"),
        *(
            (TUNED | {"/etc/sysctl.conf": line}, value)
            for line, value in (("vm.swappiness=5", "5"), ("vm/swappiness=5", "10"), ("-vm.swappiness=5", "10"), ("vm.swap*=5", "10"))
        ),
        (enabled("a.service", "[Service]\nExecStart=setupcon") | {"/usr/bin/setupcon": "#!/bin/sh\nsysctl -w $d"}, "10"),
        ({"/etc/udev/rules.d/a.rules": 'ACTION=="add", SYSCTL{vm.swappiness}="5"'}, None),
        ({"/etc/sysctl.d/70-b.conf": "\ufeffvm.swappiness = 5\n"}, "10"),
        ({"/etc/sysctl.d/70-b.conf": "vm.swappiness = 010\n"}, "8"),
        ({"/etc/sysctl.d/70-b.conf": "vm.swap* = 5\n", "/proc/cmdline": "sysctl.vm.swappiness=6"}, "10"),
    ],
)  # fmt: skip
def test_units_and_files_give_a_value_or_a_doubt(tmp_path, files, value):
    found = answer(tmp_path, {**FILE, **files})
    assert (found["next_boot"] if found["certain"] else None) == value


@pytest.mark.parametrize(
    ("files", "key", "expected"),
    [
        ({"/etc/sysctl.d/a.conf": "vm.dirty_ratio=5\nvm.dirty_bytes=1048576\n", "/etc/sysctl.d/b.conf": "vm.dirty_ratio=5"}, "vm.dirty_ratio", ("set", "0", True)),
        ({"/etc/sysctl.d/a.conf": "net.ipv4.conf.all.forwarding=1"}, "net.ipv4.ip_forward", ("set", "1", True)),
        ({"/etc/sysctl.d/a.conf": "net.ipv6.conf.all.disable_ipv6=1"}, "net.ipv6.conf.eth0.disable_ipv6", ("set", "1", True)),
        ({"/etc/sysctl.d/a.conf": "net.ipv6.conf.default.accept_ra=0"}, "net.ipv6.conf.eth0.accept_ra", ("kernel-default", None, False)),
        ({"/etc/sysctl.d/a.conf": "net.ipv4.ip_local_port_range=9000"}, "net.ipv4.ip_local_port_range", ("set", "9000 60999", True)),
        ({"/etc/sysctl.d/a.conf": "net.ipv4.tcp_congestion_control=warp"}, "net.ipv4.tcp_congestion_control", ("kernel-default", None, False)),
        ({"/etc/sysctl.d/a.conf": "net.ipv4.conf.eth0.arp_notify=x\nnet.ipv4.conf.default.arp_notify=1"}, "net.ipv4.conf.eth0.arp_notify", ("kernel-default", None, True)),
        ({"/proc/cmdline": "ipv6.disable=1"}, "net.ipv6.conf.all.forwarding", ("absent", None, True)),
        ({"/proc/cmdline": "sysctl.kernel.panic=3", "/boot/grub/grub.cfg": " linux /vmlinuz ro\n"}, "kernel.panic", ("set", "3", False)),
        ({"/etc/modules-load.d/a.conf": "br_netfilter", "/etc/modprobe.d/a.conf": "blacklist br-netfilter"}, "net.bridge.bridge-nf-call-iptables", ("absent", None, True)),
        ({"/etc/modules-load.d/a.conf": "ip_vs", "/etc/sysctl.d/a.conf": "net.nf_conntrack_max=9000"}, "net.netfilter.nf_conntrack_max", ("set", "9000", True)),
        (enabled("docker.service", "[Service]"), "net.bridge.bridge-nf-call-iptables", ("absent", None, False)),
        (enabled("kubelet.service", "[Service]") | {"/etc/sysctl.d/a.conf": "kernel.panic=0"}, "kernel.panic", ("set", "10", True)),
    ],
)  # fmt: skip
def test_the_kernel_and_its_modules(tmp_path, files, key, expected):
    found = answer(tmp_path, files, key)
    assert (found["next_boot_state"], found["next_boot"], found["certain"]) == expected


PIECES = st.sampled_from(
    [*"\n\n ;&|(){}'\"`\\=<>#$*[-%\r\0", "sysctl ", "-w ", "-p ", KEY, "/proc/sys/", "echo ", "if ", "fi", "5", "<<E", "sh -c ", "@reboot root ",
     "modprobe ", "tee ", "[Service]\n", "ExecStart=", "[sysctl]\n", "include=", "w ", "for ", "run-parts ", "/etc/rc.local", "/etc", "su "]
)  # fmt: skip


@given(st.lists(PIECES, max_size=25).map("".join))
def test_no_text_in_any_file_gives_a_crash(tmp_path_factory, text):
    files = {
        "/etc/rc.local": f"#!/bin/sh\n{text}",
        **dict.fromkeys(("/etc/sysctl.d/a.conf", "/etc/crontab", "/etc/tmpfiles.d/a.conf", "/etc/modprobe.d/a.conf", "/proc/cmdline", "/etc/tuned/a/tuned.conf"), text),
        "/etc/tuned/active_profile": "a",
        **enabled("a.service", f"[Service]\nExecStart={text}"), **enabled("cron.service", "#"), **enabled("tuned.service", "#"),
    }  # fmt: skip
    assert answer(tmp_path_factory.mktemp("root"), files)["key"] == KEY
