"""One cluster of etcd: its members, its quorum, and the objects that it stores."""

import base64
import hashlib
import json

from . import Unmodelled
from .host import ETCD

_METRICS = b"etcd_mvcc_db_total_size_in_bytes 1048576\netcd_server_quota_backend_bytes 2147483648\n"


def encoded(data):
    return base64.b64encode(data).decode()


class Store:
    def __init__(self, world, name):
        self.world = world
        self.name = name
        # By id, as the gateway lists them.
        self.members = {}
        # By resource, and then by "namespace/name".
        self.objects = {}
        self.revision = 1

    def add_member(self, name, peer, learner=False):
        member = str(self.world.number())
        client = peer.replace(":2380", ":2379")
        listed = {"ID": member, "name": name, "peerURLs": [peer], "clientURLs": [client]}
        self.members[member] = listed | {"isLearner": learner}
        return member

    def member_at(self, peer):
        return next(
            (own for own, listed in self.members.items() if peer in listed["peerURLs"]), None
        )

    def remove_member(self, member):
        self.world.judge_removal(self, member)
        del self.members[member]
        self.world.stir()

    def running(self):
        """Return the hosts of the members that run, by id."""
        processes = ((host, host.processes.get(ETCD)) for host in self.world.control_plane.values())
        return {
            process.member[1]: host
            for host, process in processes
            if process
            and process.ready
            and process.member[0] == self.name
            and process.member[1] in self.members
        }

    def voters(self):
        return {member for member, listed in self.members.items() if not listed["isLearner"]}

    def has_quorum(self, without=None):
        voters = self.voters()
        return 2 * len(voters & self.running().keys() - {without}) > len(voters)

    def all(self, resource):
        return self.objects.setdefault(resource, {})

    def snapshot(self):
        database = json.dumps({"objects": self.objects, "revision": self.revision}).encode()
        return database + hashlib.sha256(database).digest()

    def _values(self, span):
        start, end = (base64.b64decode(span[name]) for name in ("key", "range_end"))
        for resource, objects in sorted(self.objects.items()):
            for name, found in sorted(objects.items()):
                key = f"/registry/{resource}/{name.lstrip('/')}".encode()
                if start <= key < end:
                    yield key, found.get("storedWith", [""])[0].encode() + b"value"

    def answer(self, member, path, body):
        """Return the status and the body of the gateway's answer."""
        if path == "/version":
            return 200, {"etcdserver": "3.5.16"}
        if path == "/metrics":
            return 200, _METRICS
        if path == "/v3/cluster/member/list":
            return 200, {"members": list(self.members.values())}
        if path == "/v3/maintenance/status":
            header = {"member_id": member, "revision": self.revision}
            return 200, {"header": header, "leader": min(self.running()), "dbSize": 1 << 20}
        if path == "/v3/maintenance/snapshot":
            return 200, {"result": {"blob": encoded(self.snapshot())}}
        if not self.has_quorum():
            return 503, {"message": "etcdserver: no leader"}
        if path in ("/health", "/v3/maintenance/transfer-leadership"):
            return 200, {}
        if path == "/v3/cluster/member/remove":
            self.remove_member(body["ID"])
            return 200, {}
        if path == "/v3/kv/range":
            pairs = self._values(body)
            return 200, {
                "kvs": [{"key": encoded(key), "value": encoded(value)} for key, value in pairs]
            }
        if path == "/v3/kv/txn":
            low, high = (base64.b64decode(bound["value"]) for bound in body["compare"])
            values = [value for _key, value in self._values(body["compare"][0])]
            return 200, {"succeeded": bool(values) and all(low < value < high for value in values)}
        raise Unmodelled(f"etcd has no {path}")
