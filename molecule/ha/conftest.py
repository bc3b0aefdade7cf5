"""A probe of the API servers that is not Lockstep's own code."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from lab import network


class Probe:
    def __init__(self, *addresses):
        command = [
            *network.INSIDE,
            sys.executable,
            Path(__file__).with_name("probe.py"),
            *addresses,
        ]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.rounds = None

    def stop(self):
        """By the time of each round, what each API server complained of."""
        if self.rounds is None:
            self.rounds = json.loads(self.process.communicate()[0])
        return self.rounds


@pytest.fixture
def probe():
    """Fails the test if there was a moment with no ready API server."""
    running = Probe("192.0.2.11", "192.0.2.12", "192.0.2.13")
    yield running
    rounds = running.stop()
    seconds = [sum(map(bool, said)) / 5 for said in zip(*rounds.values(), strict=True)]
    print(f"{len(rounds)} rounds; seconds not ready: {seconds}")
    assert rounds
    assert {when: complaints for when, complaints in rounds.items() if all(complaints)} == {}
