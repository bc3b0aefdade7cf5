"""What the benchmarks share: timing commands in turns, and printing a ratio beside its goal."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parents[1]


class Cost(NamedTuple):
    seconds: float
    # The largest of the command's processes.
    megabytes: float
    output: str = ""


def run(*command: object, **variables: str) -> Cost:
    """Time a command of this Python's environment. One that fails ends the benchmark."""
    words = list(map(str, command))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, "PATH": path, "PYTHONDONTWRITEBYTECODE": "", **variables},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode:
        sys.exit(f"{output[-4000:]}\n{' '.join(words[:8])} exited with {process.returncode}")
    return Cost(seconds, usage.ru_maxrss / 1024, output)


def in_turns(sides: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """Each side's median time and highest memory. Taking turns spreads other load over all."""
    costs: dict[str, list[Cost]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            costs[name].append(side())
    return {
        name: Cost(
            statistics.median(cost.seconds for cost in found), max(c.megabytes for c in found)
        )
        for name, found in costs.items()
    }


def figure(what: str, value: float, goal: float, detail: str = "", at_least: bool = False) -> None:
    verdict = "holds" if (value >= goal if at_least else value <= goal) else "MISSED"
    bound = "at least" if at_least else "at most"
    print(f"{what}: {value:.1f} ({bound} {goal:g}: {verdict}) {detail}".rstrip(), flush=True)


def ratio(what: str, one: Cost, other: Cost, goal: float, at_least: bool = False) -> None:
    detail = f"{one.seconds:.2f} s / {other.seconds:.2f} s"
    figure(what, one.seconds / other.seconds, goal, detail, at_least)
