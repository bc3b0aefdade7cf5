"""lockstep audit against 1,000 simulated nodes with 50 ms of latency, 10 of which hang.

    PYTHONPATH=tests python -m benchmarks.audit

The simulation runs on the same cores. The nodes that hang are the last to be asked, and look Ready.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from simulation.loopback import Loopback

MOST_SECONDS = 20
MOST_MEGABYTES = 300


def main() -> int:
    loopback = Loopback.of(workers=997, control_planes=3, latency=0.05)
    names = loopback.cluster.hosts
    loopback.hanging = frozenset(names[-10:])
    with tempfile.TemporaryDirectory() as folder, loopback.running(Path(folder)) as kubeconfig:
        command = [f"{Path(sys.executable).parent}/lockstep", "audit", f"--kubeconfig={kubeconfig}"]
        began = time.monotonic()
        done = subprocess.run(
            [*command, "--format=json", f"--html={folder}/audit.html"],
            stdout=subprocess.PIPE,
            check=False,
        )
        seconds = time.monotonic() - began
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    report = json.loads(done.stdout)
    megabytes = used.ru_maxrss * 1024 / 1e6
    found = {(finding["code"], finding["host"]) for finding in report["findings"]}
    right = found == {("unverified", name) for name in loopback.hanging}
    print(
        f"{len(report['instances']):,} instances on {len(names):,} nodes: {seconds:.1f} s, "
        f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {megabytes:.0f} MB; "
        f"{len(found)} nodes reported, {'exactly' if right else 'NOT'} those that hang"
    )
    return int(not right or seconds > MOST_SECONDS or megabytes > MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
