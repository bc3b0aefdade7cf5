"""The kernel playbook against the usual one, over SSH: python -m benchmarks.kernel vm|COUNT

vm     one emulated machine: 30 sysctls and 4 modules
COUNT  so many containers, at full speed. They cannot load modules, so only the 30 sysctls
"""

import sys
from functools import partial
from pathlib import Path

from ansible_collections.lockstep.kubeadm.tools.binaries import CACHE

from . import nodes
from .measure import PROJECT, Cost, in_turns, ratio, run

# Each exists once for each network namespace, and none has this value by default.
_IPV4 = {
    "ip_default_ttl": 70, "icmp_ratelimit": 900, "igmp_max_memberships": 40, "igmp_max_msf": 20,
    "ipfrag_time": 25, "ipfrag_max_dist": 128, "ip_unprivileged_port_start": 1000,
    "tcp_fin_timeout": 30, "tcp_keepalive_time": 600, "tcp_keepalive_intvl": 30,
    "tcp_keepalive_probes": 5, "tcp_max_syn_backlog": 8191, "tcp_max_tw_buckets": 400000,
    "tcp_mtu_probing": 1, "tcp_base_mss": 1200, "tcp_no_metrics_save": 1, "tcp_orphan_retries": 2,
    "tcp_retries1": 4, "tcp_retries2": 10, "tcp_rfc1337": 1, "tcp_slow_start_after_idle": 0,
    "tcp_syn_retries": 4, "tcp_synack_retries": 3, "tcp_tw_reuse": 1, "tcp_fastopen": 3,
    "tcp_notsent_lowat": 131072, "tcp_reordering": 4, "tcp_ecn": 0, "tcp_autocorking": 0,
}  # fmt: skip
SYSCTLS = {"net.core.somaxconn": 8192} | {f"net.ipv4.{key}": n for key, n in _IPV4.items()}
MODULES = ["overlay", "br_netfilter", "ip_vs", "ip_vs_rr"]
_READ = f"sysctl -n {' '.join(SYSCTLS)}"
_FORGET = """systemctl stop lockstep-keeper.timer 2>/dev/null || true
find /etc -depth '(' -name '*lockstep*' -o -name '*baseline.conf' ')' -exec rm -r {} +"""


def _collections() -> Path:
    """ansible.posix and community.general, from the `ansible` package."""
    folder = CACHE / "ansible-12.3.0"
    if not folder.exists():
        uv = PROJECT / ".uv/bin/uv"
        run(uv, "pip", "install", "--no-deps", "--target", folder, "ansible==12.3.0")
    return folder


def main(names: list[str], modules: list[str], rounds: int) -> None:
    variables = {"lockstep_sysctls": SYSCTLS, "lockstep_kernel_modules": modules}
    with nodes.started({"lab": names}, ansible_timeout=120, **variables) as inventory:
        fresh = nodes.as_root(names[0], _READ).output.split()
        undo = [f"sysctl -qw {key}={value}" for key, value in zip(SYSCTLS, fresh, strict=True)]
        undo += [f"modprobe -r {name}" for name in reversed(modules)]
        found = {"ANSIBLE_COLLECTIONS_PATH": str(_collections())}

        def play(playbook: object, first: bool) -> Cost:
            for name in names if first else ():
                nodes.as_root(name, "\n".join([_FORGET, *undo]))
            # Neither side pays for opening the SSH connection.
            run("ansible", *inventory, "lab", "-m", "raw", "-a", "true")
            cost = run("ansible-playbook", *inventory, playbook, **found)
            loaded = [f"test -d /sys/module/{module}" for module in modules]
            for name in names:
                values = nodes.as_root(name, "\n".join([*loaded, _READ])).output.split()
                if values != list(map(str, SYSCTLS.values())):
                    sys.exit(f"{playbook} left {name} with other values")
            if cost.output.count("changed=0") != (0 if first else len(names)):
                sys.exit(f"{cost.output}\n{playbook} did not report changes as expected")
            return cost

        playbooks = {
            "baseline": PROJECT / "benchmarks/baseline/kernel.yml",
            "Lockstep": "lockstep.kubeadm.kernel",
        }
        states = ("first run", "converged")
        sides = {
            f"{side} {state}": partial(play, playbook, state == states[0])
            for side, playbook in playbooks.items()
            for state in states
        }
        sides["ping"] = partial(run, "ansible", *inventory, "lab", "--become", "-m", "ping")
        costs = in_turns(sides, rounds)
    for state in states:
        usual, ours = (costs[f"{side} {state}"] for side in playbooks)
        ratio(f"baseline / Lockstep, {state}", usual, ours, 8, at_least=True)
    print(f"one ping, which no playbook can beat: {costs['ping'].seconds:.2f} s")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["vm"]:
            main(["vm"], MODULES, rounds=1)
        case [count] if count.isdigit() and 0 < int(count) < 80:
            main([f"n{n}" for n in range(int(count))], [], rounds=3 if int(count) < 5 else 1)
        case _:
            sys.exit(__doc__)
