"""Judge a Debian root that has a hundred common server packages: it must get no refusal and no doubt.

As root: python -m ansible_collections.lockstep.kubeadm.tools.sysctl_packages FOLDER
The root is built there with mmdebstrap, unless it exists, and Lockstep's files are left in it.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ..plugins.module_utils.files import Tree
from ..plugins.module_utils.findings import NOTE
from ..plugins.module_utils.kernel import apply, info, statements
from ..plugins.module_utils.kernel.boot.events import ANY
from ..plugins.module_utils.kernel.boot.timeline import Timeline
from ..plugins.module_utils.machine import Machine
from ..plugins.module_utils.outcome import Outcome

PACKAGES = """
acpid aide anacron apache2 apparmor apt-listchanges at atop auditd autofs bind9 bridge-utils
btrfs-progs ca-certificates chkrootkit chrony cifs-utils cloud-guest-utils cloud-init collectd-core
conntrack console-setup containerd cron cryptsetup curl dbus debsums dnsmasq docker.io dovecot-core
e2fsprogs etckeeper ethtool fail2ban git glusterfs-client haproxy haveged htop ifupdown
initramfs-tools iproute2 ipset iptables iptables-persistent ipvsadm irqbalance isc-dhcp-client
kdump-tools keepalived kexec-tools kmod linux-sysctl-defaults lldpd lm-sensors locales logrotate
logwatch lvm2 lynis man-db mariadb-server mdadm memcached monit multipath-tools munin-node
needrestart netplan.io network-manager networkd-dispatcher nfs-common nfs-kernel-server nftables
nginx-light numad nvme-cli open-iscsi open-vm-tools openssh-server openvpn plocate postfix postgresql
procps prometheus-node-exporter python3 qemu-guest-agent quota rasdaemon redis-server rkhunter rpcbind
rsync rsyslog smartmontools snmpd sudo sysfsutils sysstat systemd systemd-sysv tuned udev
unattended-upgrades wireguard-tools xfsprogs
"""
# A node's, with those of a search workload.
SETTINGS = {
    "sysctls": {
        "net.ipv4.ip_forward": 1,
        "net.bridge.bridge-nf-call-iptables": 1,
        "net.bridge.bridge-nf-call-ip6tables": 1,
        "vm.max_map_count": {"min": 262144},
        "vm.swappiness": 1,
        "fs.inotify.max_user_watches": {"min": 524288},
    },
    "modules": ["overlay", "br_netfilter"],
    "swap": "disabled",
}


def build(root: Path) -> None:
    include = f"--include={','.join(PACKAGES.split())}"
    subprocess.run(["mmdebstrap", "--variant=apt", include, "trixie", root], check=True)


def faults(root: Path) -> Iterator[str]:
    for step in Timeline(Tree(str(root))).steps:
        if step.event.name == ANY:
            yield f"{step.event.place} casts doubt on every key."
    options = {**SETTINGS, "root": str(root), "may_edit": [], "allow": []}
    apply.apply(Machine(), options, outcome := Outcome())
    applied = statements.read_statement(SETTINGS)
    # Above a minimum, the exact value may depend on the machine, so that is not asked for.
    questions = {found.key: found.key for found in info.ask([], str(root)).predictions}
    minimums = {s.key: f"{s.key}>={s.value}" for s in applied.sysctls if s.minimum}
    answer = info.ask(list((questions | minimums).values()), str(root))
    print(f"{len(PACKAGES.split())} packages, and {len(answer.predictions)} keys that are set.")
    for found in answer.predictions:
        yield from (
            f"{c.step.event.place} may set {found.key}." for c in found.doubts if not c.step.ours
        )
    for finding in (*outcome.findings, *answer.findings):
        # A rival that is known to the line, as tuned is, is no doubt.
        if finding.severity != NOTE and finding.code != "sysctl-overridden":
            yield str(finding)


def main() -> None:
    if len(sys.argv) != 2 or (root := Path(sys.argv[1]).resolve()) == Path("/"):
        sys.exit(__doc__)
    if not root.exists():
        build(root)
    # As tuned leaves it at its first start on a virtual machine.
    (root / "etc/tuned/active_profile").write_text("virtual-guest\n")
    if found := list(faults(root)):
        sys.exit("\n".join(found))
    print("No refusal and no doubt.")


if __name__ == "__main__":
    main()
