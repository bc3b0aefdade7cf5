"""One cluster of etcd: its members, its quorum, and the objects that it stores."""

import base64
import hashlib
import json

from . import Unmodelled
from .host import ETCD

QUOTA = 2 << 30
_SECONDS_TO_DEFRAGMENT = 10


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
        # In bytes: the objects, what a compaction would drop, and each member's file if that is larger.
        self.data = 1 << 20
        self.history = 0
        self.sizes = {}
        self.is_full = False
        # The id of the member that leads, if not the first that runs.
        self.leader = None
        # The members that are being defragmented.
        self.paused = set()

    def fill(self, size):
        """Rewrite objects until each member's file has that size."""
        self.history = size - self.data
        self.sizes = dict.fromkeys(self.members, size)
        self.is_full = size >= QUOTA

    def size_of(self, member):
        return self.sizes.get(member, self.data)

    def _defragment(self, member):
        host = self.running()[member]
        self.world.judge_stop(host, ETCD)
        if host.files.full:
            self.world.harm.append(f"etcd on {host} was defragmented on a full disk.")
        self.paused.add(member)
        self.world.clock.sleep(_SECONDS_TO_DEFRAGMENT)
        self.paused.remove(member)
        self.sizes[member] = self.data + self.history
        self.world.stir()

    def _status(self, member):
        return {
            "header": {"member_id": member, "revision": self.revision},
            "leader": self.leader or min(self.running()),
            "version": "3.5.16",
            "dbSize": self.size_of(member),
            "dbSizeInUse": self.data + self.history,
            "errors": ["alarm:NOSPACE"] if self.is_full else [],
        }

    def _alarms(self, action):
        self.is_full &= action != "DEACTIVATE"
        return {"alarms": [{"alarm": "NOSPACE"}] if self.is_full else []}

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

    def answer(self, member, path, query, body):
        """Return the status and the body of the gateway's answer."""
        if path == "/version":
            return 200, {"etcdserver": "3.5.16"}
        if path == "/metrics":
            size = f"etcd_mvcc_db_total_size_in_bytes {self.size_of(member)}"
            return 200, f"{size}\netcd_server_quota_backend_bytes {QUOTA}\n".encode()
        if path == "/v3/cluster/member/list":
            return 200, {"members": list(self.members.values())}
        if path == "/v3/maintenance/status":
            return 200, self._status(member)
        if path == "/v3/maintenance/snapshot":
            return 200, {"result": {"blob": encoded(self.snapshot())}}
        if not self.has_quorum():
            return 503, {"message": "etcdserver: no leader"}
        if path == "/health" and self.is_full and query != "exclude=NOSPACE":
            return 503, {"health": "false"}
        if path == "/v3/maintenance/alarm":
            return 200, self._alarms(body["action"])
        if path == "/v3/kv/compaction":
            self.history = 0
            return 200, {}
        if path == "/v3/maintenance/defragment":
            self._defragment(member)
            return 200, {}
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
