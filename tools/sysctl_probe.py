"""Runs as root inside the lab's throwaway machine, and tries values on every sysctl of its kernel.

Prints JSON for tools/sysctls.py. It must never run on a machine that matters.
"""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

MODULES = (
    "nf_conntrack", "br_netfilter", "ip_vs", "sctp", "sunrpc", "lockd", "nfs", "xfs", "mpls_router",
    "tipc", "rds", "dccp", "smc", "rxrpc", "ib_core", "rdma_ucm", "scsi_mod", "md_mod", "cdrom", "fuse",
)  # fmt: skip
# These allocate memory, act at once, cannot be set back, or take too long.
UNTRIED = re.compile(
    r"hugepages|min_free_kbytes|compact_memory|drop_caches|stat_refresh|_disabled$|ptrace_scope|kexec_load"
    r"|buckets|rps_sock|flow_limit|watchdog|ftrace|stack_tracer|ns_last_pid|cad_pid|lowmem_reserve|pagelist"
    r"|\.eth0\.|overcommit_(memory|kbytes)|user_reserve|admin_reserve|memfd_noexec|next_id|bpf_jit_enable"
    r"|sched_(rt|energy|deadline)|perf_event_max_sample|perf_cpu_time|page_lock|^kernel\.sem$|tracepoint|watermark"
)
LOWEST = -(2**63)
HIGHEST = 2**64 - 1


def keys() -> Iterator[tuple[str, Path]]:
    for path in sorted(Path("/proc/sys").rglob("*")):
        if path.is_file() and path.stat().st_mode & 0o200 and "binfmt_misc" not in path.parts:
            yield ".".join(path.parts[3:]), path


def write(path: Path, text: str) -> bool:
    try:
        path.write_bytes(text.encode())
    except OSError:
        return False
    return True


def edge(good: int, limit: int, kept: Callable[[int], bool]) -> int:
    """The value nearest to `limit` that is kept, if those that are kept form one run."""
    if kept(limit):
        return limit
    while abs(limit - good) > 1:
        middle = (good + limit) // 2
        good, limit = (middle, limit) if kept(middle) else (good, middle)
    return good


def in_child(flags: int, job: Callable[[], Any]) -> Any:
    reading, writing = os.pipe()
    if os.fork() == 0:
        with contextlib.suppress(OSError):
            os.unshare(flags)  # type: ignore[attr-defined,unused-ignore]
            os.write(writing, json.dumps(job()).encode())
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as answer:
        text = answer.read()
    os.wait()
    return json.loads(text or "null")


def bounds(path: Path, default: str) -> dict[str, Any]:
    count = len(default.split())
    refused = {}

    def kept(number: int) -> bool:
        text = " ".join([str(number)] * count)
        refused[number] = not write(path, text)
        same = path.read_text().split() == text.split()
        write(path, default)
        return same and not refused[number]

    start = next((n for n in (*map(int, default.split()), 1, 8192) if kept(n)), None)
    if start is None:
        return {}
    low = edge(start, LOWEST, kept)
    high = edge(start, HIGHEST, kept)
    inside = {low + 1, low + 2, low + 3, start + 1, start + 3, (low + high) // 2, high - 1}
    if not all(kept(number) for number in inside if low <= number <= high):
        return {}  # It rounds, or takes only some values.
    beyond = [n for n in (low - 1, high + 1, high * 2 + 1) if not kept(n)]
    return {"low": low, "high": high, "strict": all(refused[n] for n in beyond)}


def private(path: Path, default: str, low: int, high: int) -> bool:
    """Whether a new network and IPC namespace has the key, and does not take over the host's value."""
    first = int(default.split()[0])
    other = " ".join(
        [str(first + 1 if low <= first + 1 <= high else first - 1)] * len(default.split())
    )
    if not write(path, other):
        return False
    seen = in_child(0x40000000 | 0x08000000, path.read_text)
    write(path, default)
    return seen is not None and seen.split() != other.split()


def main() -> None:
    if socket.gethostname() != "vm" or not Path("/etc/systemd/network/lab.network").exists():
        sys.exit("This is not the lab's machine.")
    owners = dict.fromkeys((key for key, _ in keys()), "")
    for module in MODULES:
        subprocess.run(["modprobe", "-q", module], check=False)
        owners = {key: module for key, _ in keys()} | owners
    found: dict[str, dict[str, Any]] = {}
    for key, path in keys():
        with contextlib.suppress(OSError):
            found[key] = {"default": " ".join(path.read_text().split()), "module": owners[key]}
    for key, path in keys():
        default = found.get(key, {}).get("default", "")
        if (
            re.fullmatch(r"-?\d+( -?\d+)*", default)
            and not UNTRIED.search(key)
            and ".lo." not in key
        ):
            print(key, file=sys.stderr, flush=True)
            found[key].update(bounds(path, default))
            if "low" in found[key] and re.match(
                r"net\.(?!.*\.(conf|neigh)\.)|kernel\.(shm|msg)|fs\.mqueue", key
            ):
                found[key]["private"] = private(
                    path, default, found[key]["low"], found[key]["high"]
                )
    json.dump({"kernel": os.uname().release, "keys": found}, sys.stdout)


if __name__ == "__main__":
    main()
