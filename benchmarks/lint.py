"""How long `lockstep lint` takes, as ratios from one run: python benchmarks/lint.py"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = sorted((Path(__file__).parents[1] / "tests/cases/kubeadm").glob("*.yaml"))
LINT = [str(Path(sys.executable).with_name("lockstep")), "lint"]
SCHEDULER = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}
profiles:
  - plugins: {score: {disabled: [{name: ImageLocality}]}}
    pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]
"""


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, capture_output=True, check=False)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        many = [str(shutil.copy(CASES[n % len(CASES)], f"{folder}/{n}.yaml")) for n in range(1000)]
        # All five documents, and a gate on each component.
        one = str(CASES[0].with_name("clean-crlf-bom.yaml"))
        # With no version it is judged for each, which is the most work.
        named = Path(folder, "scheduler.yaml")
        named.write_text(SCHEDULER)
        commands = (
            [sys.executable, "-c", "import yaml"],
            [*LINT, one],
            [*LINT, str(named)],
            [*LINT, *many],
        )
        rounds = [[seconds(command) for command in commands] for _ in range(11)][1:]
    baseline, single, scheduler, thousand = map(statistics.median, zip(*rounds, strict=True))
    print(f"one file / import yaml: {single / baseline:.1f} (goal 4; {single * 1000:.0f} ms)")
    print(f"a scheduler's file / import yaml: {scheduler / baseline:.1f} (goal 4)")
    print(f"1,000 files / one file: {thousand / single:.1f} (goal 30; {thousand:.1f} s)")


if __name__ == "__main__":
    main()
