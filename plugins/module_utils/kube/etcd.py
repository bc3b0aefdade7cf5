"""etcd, through its JSON gateway, with the certificate that this node's API server uses."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from ..files import Tree
from ..findings import Refusal
from ..observe.membership import STATE_FOLDER, manifest
from .admin import ApiError, answer, fault_of, fetch, trusting

SNAPSHOTS = f"{STATE_FOLDER}/snapshots"
_SNAPSHOT_NAME = re.compile(r"etcd-\d{8}T\d{6}Z\.db")
_DIGEST_SIZE = 32


class Etcd:
    def __init__(self) -> None:
        tree = Tree()
        text = tree.read(manifest("kube-apiserver")) or ""
        flags = dict(re.findall(r"""(?m)^\s*-\s*["']?--etcd-(\w+)=([^\s"']+)""", text))
        if "servers" not in flags:
            raise Refusal(f"{manifest('kube-apiserver')} names no etcd.", "restore that file")
        self.servers: list[str] = flags["servers"].split(",")
        self.stacked = tree.exists(manifest("etcd"))
        self._context = None
        try:
            if "cafile" in flags:
                self._context = trusting(tree.read(flags["cafile"]) or "")
                if "certfile" in flags:
                    self._context.load_cert_chain(flags["certfile"], flags.get("keyfile"))
        except OSError as error:
            raise Refusal(
                f"The API server's certificates for etcd cannot be read: {error}"
            ) from None

    def _server(self) -> str:
        return next((url for url in self.servers[:-1] if not self._fault(url)), self.servers[-1])

    def _call(self, path: str, **body: Any) -> Any:
        return json.loads(fetch(f"{self._server()}/v3/{path}", self._context, "POST", body))

    def _fault(self, url: str | None) -> str:
        return fault_of(f"{url}/health", self._context) if url else "it has never started"

    def members(self) -> list[dict[str, Any]]:
        """Each with its `fault`, if any. Of an external etcd, the endpoints that the API server has."""
        listed = (
            self._call("cluster/member/list")["members"]
            if self.stacked
            else [{"name": url, "clientURLs": [url]} for url in self.servers]
        )
        urls = [next(iter(member.get("clientURLs", [])), None) for member in listed]
        with ThreadPoolExecutor(len(urls)) as pool:
            return [
                {
                    "id": member.get("ID"),
                    "name": member.get("name") or member["peerURLs"][0],
                    "peers": member.get("peerURLs", []),
                    "fault": fault or "it is still a learner" * bool(member.get("isLearner")),
                }
                for member, fault in zip(listed, pool.map(self._fault, urls))
            ]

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
                time.sleep(2)

    def _download(self, file: IO[bytes]) -> None:
        url = f"{self._server()}/v3/maintenance/snapshot"
        with answer(url, self._context, "POST", {}, 60) as response:
            for line in response:
                if "result" not in (piece := json.loads(line)):
                    raise Refusal(f"etcd broke off its snapshot: {line.decode()[:300]}")
                file.write(base64.b64decode(piece["result"].get("blob", "")))

    def snapshot(self, keep: int) -> str:
        """Save and verify one, delete all but the last `keep`, and return its path."""
        os.makedirs(SNAPSHOTS, 0o700, exist_ok=True)
        size = int(self._call("maintenance/status")["dbSize"])
        # A full disk would stop the very etcd that the snapshot is to protect.
        if (free := shutil.disk_usage(SNAPSHOTS).free) < 3 * size:
            cause = f"{SNAPSHOTS} has {free >> 20} MiB free, and etcd holds {size >> 20} MiB."
            raise Refusal(cause, "make room for three times that")
        path = f"{SNAPSHOTS}/etcd-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.db"
        with tempfile.NamedTemporaryFile(prefix=".partial-", dir=SNAPSHOTS) as file:
            self._download(file)
            file.flush()
            os.fsync(file.fileno())
            if not intact(file.name):
                raise Refusal("etcd's snapshot does not match its own checksum.", "run again")
            os.link(file.name, path)
        names = sorted(os.listdir(SNAPSHOTS))
        older = [n for n in names if _SNAPSHOT_NAME.fullmatch(n) and n != os.path.basename(path)]
        for name in (*older[::-1][keep - 1 :], *(n for n in names if n.startswith(".partial-"))):
            os.unlink(f"{SNAPSHOTS}/{name}")
        return path


def intact(path: str) -> bool:
    """A snapshot is the database, followed by its SHA-256."""
    left, digest = os.path.getsize(path) - _DIGEST_SIZE, hashlib.sha256()
    if left <= 0:
        return False
    with open(path, "rb") as file:
        while piece := file.read(min(left, 1 << 20)):
            digest.update(piece)
            left -= len(piece)
        return file.read() == digest.digest()
