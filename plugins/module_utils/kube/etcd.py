"""etcd, through its JSON gateway, with the certificate that this node's API server uses."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO

from ..findings import Refusal
from ..machine import Machine
from ..messages import Message, Object
from ..observe import samples
from ..observe.membership import STATE_FOLDER, manifest
from .client import SECONDS, Access, ApiError, Client
from .urls import fault_of, fetch

SNAPSHOTS = f"{STATE_FOLDER}/snapshots"
_SNAPSHOT_NAME = re.compile(r"etcd-\d{8}T\d{6}Z\.db")
_PARTIAL = ".partial-"
_DIGEST_SIZE = 32
# So many Secrets of the largest size still fit into one answer.
_PAGE = 50
NOSPACE = "NOSPACE"
QUOTA_GAUGE = "etcd_server_quota_backend_bytes"
# For a compaction or a defragmentation of the largest database that etcd's makers advise.
_MAINTENANCE_SECONDS = 600


@dataclass(frozen=True)
class EtcdMember(Message):
    name: str
    fault: str = ""
    # An external member has neither.
    id: str | None = None
    peers: Sequence[str] = ()
    # An alarm of the whole cluster. NOSPACE is no fault of the member, which still serves reads.
    alarm: str = ""


@dataclass(frozen=True)
class Space(Message):
    """One member's database, in bytes."""

    size: int
    in_use: int
    quota: int
    revision: int
    leads: bool
    version: str

    @property
    def unused(self) -> int:
        return self.size - self.in_use


def mebibytes(size: int) -> str:
    return f"{size >> 20:,} MiB"


def has_quorum(members: Sequence[EtcdMember]) -> bool:
    return 2 * sum(not member.fault for member in members) > len(members)


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _after(start: bytes) -> bytes:
    """What comes after all that begins so."""
    return start[:-1] + bytes([start[-1] + 1])


def _flags(pod: str, prefix: str = "") -> dict[str, str]:
    """Return the flags in a static pod's manifest that have this prefix, without it."""
    return dict(re.findall(rf"""(?m)^\s*-\s*["']?--{prefix}([\w-]+)=([^\s"']+)""", pod))


class Etcd:
    def __init__(self, machine: Machine, snapshots: str = SNAPSHOTS) -> None:
        self._machine = machine
        tree = machine.tree
        flags = _flags(tree.read(manifest("kube-apiserver")) or "", "etcd-")
        if "servers" not in flags:
            raise Refusal(f"{manifest('kube-apiserver')} names no etcd.", "restore that file")
        self.servers: list[str] = flags["servers"].split(",")
        self._top = f"/{flags.get('prefix', 'registry').strip('/')}/"
        self.stacked = tree.exists(manifest("etcd"))
        self._folder = snapshots
        own = _flags(tree.read(manifest("etcd")) or "")
        self._own_url = own.get("advertise-client-urls", "").partition(",")[0]
        self.data_folder = own.get("data-dir", "")
        pems = {
            name: tree.read(path) or "" for name, path in flags.items() if name.endswith("file")
        }
        pair = f"{pems.get('certfile', '')}\n{pems.get('keyfile', '')}".strip()
        self._access = Access("", pems.get("cafile", ""), pair)
        try:
            machine.client(self._access)
        except OSError as error:
            raise Refusal(
                f"The API server's certificates for etcd cannot be read: {error}"
            ) from None

    def _client(self) -> Client:
        url = next((url for url in self.servers[:-1] if not self._fault(url)), self.servers[-1])
        return self._at(url)

    def _call(self, path: str, **body: object) -> Object:
        with self._client() as client:
            return client.write("POST", f"/v3/{path}", body)

    def _fault(self, url: str) -> str:
        return fault_of(self._machine, f"{url}/health?exclude={NOSPACE}", self._access)

    def _health(self, url: str | None) -> tuple[str, str]:
        """Return the fault of the member at this URL, and the alarm that it reports."""
        if not url:
            return "it has never started", ""
        try:
            fetch(self._machine, f"{url}/health", self._access, timeout=5)
        except ApiError as error:
            alarm = self._alarm(url) if error.status else ""
            return self._fault(url) if alarm == NOSPACE else error.cause, alarm
        return "", ""

    def _alarm(self, url: str) -> str:
        """Return the gravest alarm in a member's status. Before 3.5, /health does not name it."""
        with (
            contextlib.suppress(ApiError),
            self._at(url, 5) as client,
        ):
            status = client.write("POST", "/v3/maintenance/status", {})
            alarms: list[str] = re.findall(r"alarm:\s*(\w+)", " ".join(status.get("errors", ())))
            return min(alarms, key=lambda alarm: alarm == NOSPACE, default="")
        return ""

    def _member(self, listed: Object) -> EtcdMember:
        fault, alarm = self._health(next(iter(listed.get("clientURLs", [])), None))
        if listed.get("isLearner"):
            fault = fault or "it is still a learner"
        peers = listed.get("peerURLs", [])
        return EtcdMember(listed.get("name") or peers[0], fault, listed.get("ID"), peers, alarm)

    def members(self) -> list[EtcdMember]:
        """Of an external etcd, the endpoints that the API server has."""
        listed = (
            self._call("cluster/member/list")["members"]
            if self.stacked
            else [{"name": url, "clientURLs": [url]} for url in self.servers]
        )
        return self._machine.side_by_side(self._member, listed)

    def versions(self) -> dict[str, str]:
        """Of the stacked members that answer, by name."""
        found = {}
        for listed in self._call("cluster/member/list")["members"] if self.stacked else ():
            for url in listed.get("clientURLs", [])[:1]:
                with contextlib.suppress(ApiError):
                    answer = json.loads(fetch(self._machine, f"{url}/version", self._access))
                    found[listed["name"]] = answer["etcdserver"]
        return found

    def _at(self, url: str, seconds: float = SECONDS) -> Client:
        return self._machine.client(replace(self._access, server=url), seconds)

    def _space(self, url: str) -> Space:
        with self._at(url) as client:
            status = client.write("POST", "/v3/maintenance/status", {})
            metrics = client.raw("/metrics")
        quota = samples.gauge(metrics, QUOTA_GAUGE)
        if not quota:
            raise Refusal(f"etcd at {url} does not show its quota at /metrics.")
        return Space(
            int(status["dbSize"]),
            int(status["dbSizeInUse"]),
            quota,
            int(status["header"]["revision"]),
            status.get("leader") == status["header"]["member_id"],
            status["version"],
        )

    def spaces(self) -> dict[str, Space]:
        """Return each stacked member's, by its name."""
        members = self._call("cluster/member/list")["members"]
        return {listed["name"]: self._space(listed["clientURLs"][0]) for listed in members}

    def own_space(self) -> Space:
        return self._space(self._own_url)

    def compact(self, revision: int) -> None:
        """Drop the history before a revision. It ends when this node's member has done so."""
        with self._at(self._own_url, _MAINTENANCE_SECONDS) as client:
            try:
                client.write("POST", "/v3/kv/compaction", {"revision": revision, "physical": True})
            except ApiError as error:
                # etcd says so only once the member has worked off the earlier compaction.
                if "has been compacted" not in error.cause:
                    raise

    def defragment(self) -> None:
        """Shrink the file of this node's member, which serves nothing meanwhile."""
        with self._at(self._own_url, _MAINTENANCE_SECONDS) as client:
            client.write("POST", "/v3/maintenance/defragment", {})

    def clear_nospace(self) -> None:
        """Disarm each member's NOSPACE alarm, and no other."""
        for alarm in self._call("maintenance/alarm", action="GET").get("alarms", ()):
            if alarm.get("alarm") == NOSPACE:
                self._call("maintenance/alarm", action="DEACTIVATE", **alarm)

    def revision(self) -> int:
        return int(self._call("maintenance/status")["header"]["revision"])

    def values(self, folder: str) -> Iterator[tuple[str, bytes]]:
        """Kubernetes' objects by their paths below a folder, with one page in memory at a time."""
        start = top = (self._top + folder).encode()
        while True:
            span = {"key": _encoded(start), "range_end": _encoded(_after(top))}
            page = self._call("kv/range", **span, limit=_PAGE)
            for entry in page.get("kvs", ()):
                key = base64.b64decode(entry["key"])
                yield key[len(top) :].decode(), base64.b64decode(entry.get("value", ""))
                start = key + b"\0"
            if not page.get("more"):
                return

    def all_begin_with(self, folder: str, prefix: str) -> bool:
        """False too if the folder is empty."""
        top = (self._top + folder).encode()
        start = prefix.encode()
        span = {"key": _encoded(top), "range_end": _encoded(_after(top)), "target": "VALUE"}
        bounds = {"GREATER": start, "LESS": _after(start)}
        compare = [{**span, "result": how, "value": _encoded(b)} for how, b in bounds.items()]
        return bool(self._call("kv/txn", compare=compare).get("succeeded"))

    def step_down(self) -> None:
        """If this node's member is the leader, make a healthy other one the leader."""
        if not self._own_url:
            return
        with self._at(self._own_url) as client:
            status = client.write("POST", "/v3/maintenance/status", {})
            own = status["header"]["member_id"]
            if status.get("leader") != own:
                return
            heirs = [
                member.id for member in self.members() if member.id != own and not member.fault
            ]
            if heirs:
                client.write("POST", "/v3/maintenance/transfer-leadership", {"targetID": heirs[0]})

    def remove(self, member: str) -> None:
        # etcd refuses while any member has been connected for less than five seconds.
        for tries_left in range(9, -1, -1):
            try:
                if member in [m["ID"] for m in self._call("cluster/member/list")["members"]]:
                    self._call("cluster/member/remove", ID=member)
                return
            except ApiError:
                if not tries_left:
                    raise
                self._machine.sleep(2)

    def _download(self, file: IO[bytes]) -> None:
        for line in self._client().lines("/v3/maintenance/snapshot"):
            if "result" not in (piece := json.loads(line)):
                raise Refusal(f"etcd broke off its snapshot: {line.decode()[:300]}")
            file.write(base64.b64decode(piece["result"].get("blob", "")))

    def snapshot(self, keep: int) -> str:
        """Save and verify one, delete all but the last `keep`, and return its path."""
        self._machine.tree.make_folder(self._folder, private=True)
        # The timer's and a run's may meet.
        with self._machine.locked(self._folder, 3600, "Another snapshot"):
            name = self._save()
            self._prune(name, keep)
        return f"{self._folder}/{name}"

    def _save(self) -> str:
        """Return the name of a new snapshot."""
        tree = self._machine.tree
        size = int(self._call("maintenance/status")["dbSize"])
        # A full disk would stop the very etcd that the snapshot is to protect.
        if (free := tree.free_bytes(self._folder)) < 3 * size:
            cause = f"{self._folder} has {free >> 20} MiB free, and etcd holds {size >> 20} MiB."
            raise Refusal(cause, "make room for three times that")
        name = f"etcd-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(self._machine.now()))}.db"
        partial = f"{self._folder}/{_PARTIAL}{name}"
        try:
            with tree.open(partial, "w+b") as file:
                self._download(file)
                if not verified_digest(file):
                    raise Refusal("etcd's snapshot does not match its own checksum.", "run again")
            self._machine.run("sync", tree.real(partial))
            with contextlib.suppress(FileExistsError):  # Of the same second.
                tree.hard_link(partial, f"{self._folder}/{name}")
        finally:
            tree.remove(partial)
        return name

    def _prune(self, newest: str, keep: int) -> None:
        tree = self._machine.tree
        names = tree.names(self._folder)
        older = [
            name for name in reversed(names) if _SNAPSHOT_NAME.fullmatch(name) and name != newest
        ]
        for name in (*older[keep - 1 :], *(name for name in names if name.startswith(_PARTIAL))):
            tree.remove(f"{self._folder}/{name}")


def verified_digest(file: IO[bytes]) -> str | None:
    """Return the SHA-256 of a whole snapshot. None unless its database matches the checksum after it."""
    left = file.seek(0, io.SEEK_END) - _DIGEST_SIZE
    if left <= 0:
        return None
    file.seek(0)
    digest = hashlib.sha256()
    while piece := file.read(min(left, 1 << 20)):
        digest.update(piece)
        left -= len(piece)
    checksum = file.read()
    if checksum != digest.digest():
        return None
    digest.update(checksum)
    return digest.hexdigest()
