"""Turning a snapshot into a member's data, with the tool in etcd's own image."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...commands import Done
from ...findings import Refusal
from ...machine import Machine
from ...messages import Message

# Images from before 3.5.2 lack the first, and from 3.6 the second cannot restore.
_TOOLS = ("etcdutl", "etcdctl")
_MISSING = re.compile(r"executable file not found|no such file or directory: unknown")
_SECONDS = 3600
# For a snapshot whose revision is ahead of the wanted one.
_BUMP = 10**9


@dataclass(frozen=True)
class Tool:
    machine: Machine
    image: str
    cri_socket: str
    # The one folder that it sees.
    folder: str

    def _in_image(self, command: Sequence[str]) -> Done:
        ctr = ("ctr", f"--address={self.cri_socket.removeprefix('unix://')}", "--namespace=k8s.io")
        mount = f"--mount=type=bind,src={self.folder},dst={self.folder},options=rbind:rw"
        name = f"lockstep-restore-{secrets.token_hex(4)}"
        return self.machine.attempt(
            *ctr, "run", "--rm", mount, self.image, name, *command, timeout=_SECONDS
        )

    def run(self, *words: str) -> str:
        done = Done(127, "", "only containerd can run it")
        for program in _TOOLS if "containerd" in self.cri_socket else ():
            done = self._in_image([program, *words])
            if not (done.code and _MISSING.search(done.err)):
                break
        if done.code and self.machine.which(_TOOLS[0]):
            done = self.machine.attempt(_TOOLS[0], *words, timeout=_SECONDS)
        if done.code:
            cause = f"The snapshot cannot be restored with {self.image}: {done.text[-600:]}"
            fix = "if that image has no etcdutl of 3.5.10 or later, install one on the host"
            raise Refusal(cause, fix)
        return done.out


@dataclass(frozen=True)
class NewMember(Message):
    name: str
    # Every member's peer URL, by its name.
    peers: Mapping[str, str]
    token: str
    # The revision to go on from, so that every watch and cache in the cluster starts over.
    revision: int

    @property
    def cluster(self) -> str:
        return ",".join(f"{name}={url}" for name, url in self.peers.items())

    def restore(self, tool: Tool, snapshot: str, target: str) -> None:
        """`target` must not exist."""
        status = json.loads(tool.run("snapshot", "status", snapshot, "--write-out=json"))
        ahead = self.revision - status["revision"]
        tool.run(
            *("snapshot", "restore", snapshot, f"--data-dir={target}", f"--name={self.name}"),
            f"--initial-cluster={self.cluster}",
            f"--initial-advertise-peer-urls={self.peers[self.name]}",
            f"--initial-cluster-token={self.token}",
            f"--bump-revision={ahead if ahead > 0 else _BUMP}",
            "--mark-compacted",
        )
