"""The hosts, the network between them, and the outages that Lockstep causes there."""

import contextlib
import json
import pickle
import time
from urllib.parse import urlsplit

from . import Unmodelled, api, controllers
from .clock import Clock
from .etcd import Store
from .host import API, ETCD, KUBELET, PKI, PROXY, Host

# The lab's addresses.
ADDRESSES = {
    "cp1": "192.0.2.11",
    "cp2": "192.0.2.12",
    "cp3": "192.0.2.13",
    "w1": "192.0.2.14",
    "w2": "192.0.2.15",
}
_PORTS = {
    6443: API,
    2379: ETCD,
    2380: ETCD,
    2381: ETCD,
    10248: KUBELET,
    10250: KUBELET,
    10249: PROXY,
    10256: PROXY,
    10257: "kube-controller-manager",
    10259: "kube-scheduler",
}


def _address_of(name):
    number = int(name.lstrip("cpw"))
    return ADDRESSES.get(name) or f"172.16.{number // 250}.{number % 250 + 1}"


class World:
    def __init__(self, names):
        self.clock = Clock(float(int(time.time())))
        self._count = 1000
        self._names = 0
        self._stirred = False
        # It rises with every change, so that a wait can tell that nothing is going on.
        self.changes = 0
        self.stores = {}
        # By node: the kubelet that has registered it, and since when none has reported.
        self.registered = {}
        self.silent_since = {}
        # What Lockstep must never do, and has done.
        self.harm = []
        # As for a restore or a reset.
        self.may_stop_all = False
        # The controller's files, by their paths below its folder.
        self.controller_files = {}
        self.hosts = {}
        # Those that may run a control plane. A search among a thousand workers would be slow.
        self.control_plane = {}
        for name in names:
            self.add(name)

    def add(self, name):
        self.hosts[name] = Host(self, name, _address_of(name))
        if name.startswith("cp"):
            self.control_plane[name] = self.hosts[name]
        return self.hosts[name]

    @property
    def now(self):
        return self.clock.now

    def number(self):
        self._count += 1
        return self._count

    def name(self, size):
        """Return that many bytes in hexadecimal, which no other call gives."""
        self._names += 1
        return f"{self._names:0{2 * size}x}"

    def __getstate__(self):
        return vars(self) | {"clock": self.now, "_stirred": False}

    def __setstate__(self, state):
        vars(self).update(state, clock=Clock(state["clock"]))

    def copy(self):
        """Of a world that has come to rest."""
        return pickle.loads(pickle.dumps(self))

    def replace(self, name):
        """A host is lost for good, and a fresh one gets its name and its address."""
        self.hosts[name].power_off()
        self.add(name)

    def stir(self):
        """Something has changed, so everything that runs gets a turn in a second."""
        self.changes += 1
        if not self._stirred:
            self._stirred = True
            self.clock.call_later(1, self._turn)

    def is_at_rest(self):
        return not self._stirred and all(task.done for task in self.clock.tasks)

    def rest(self):
        self.clock.finish()
        for _second in range(600):
            if not self._stirred:
                return
            self.clock.sleep(1)
        raise Unmodelled("The cluster does not come to rest.")

    def _turn(self):
        self._stirred = False
        for host in self.hosts.values():
            host.advance()
        managed = {}
        pods = {store: controllers.pods_by_node(store) for store in self.stores.values()}
        for host in self.hosts.values():
            if store := self._reached_by(host, KUBELET):
                self.silent_since.pop(host.name, None)
                controllers.report(store, host, pods[store][host.name])
            elif host.name not in self.silent_since:
                self.silent_since[host.name] = self.now
                self.clock.call_later(controllers.GRACE, self.stir)
            if store := self._reached_by(host, "kube-controller-manager"):
                managed[store.name] = store
        for store in managed.values():
            controllers.manage(store)
        self._judge_keys()

    def etcd_for(self, host, wanted):
        """Return the cluster and the id that an etcd starts with, or None if it exits."""
        path = f"{wanted.flag('data-dir')}/member/snap/db"
        peer = wanted.flag("initial-advertise-peer-urls")
        if path in host.files:
            name, member = json.loads(host.files.text(path))
            return (name, member) if member in self.stores[name].members else None
        if host.files.full:
            return None
        if wanted.flag("initial-cluster-state") == "existing":
            store = next(
                (s for s in self.stores.values() if s.running() and s.member_at(peer)), None
            )
            if not store:
                return None
        else:
            store = self.new_store(str(self.number()))
            store.add_member(host.name, peer)
        host.files.put(path, json.dumps([store.name, store.member_at(peer)]))
        return store.name, store.member_at(peer)

    def new_store(self, name):
        self.stores[name] = Store(self, name)
        return self.stores[name]

    def store_of(self, host):
        """Return the cluster of etcd that this host's member is in, if that runs."""
        if host.is_ready(ETCD):
            name, member = host.processes[ETCD].member
            store = self.stores[name]
            if member in store.members and member not in store.paused:
                return store
        return None

    def serves(self, host):
        """Whether the host's API server is ready."""
        store = host.is_ready(API) and self.store_of(host)
        return bool(store and store.has_quorum())

    def api_on(self, host):
        return api.Server(self.store_of(host), host.processes[API])

    def host_at(self, origin, address):
        if address in ("127.0.0.1", "localhost"):
            return origin
        return next(
            (h for h in self.hosts.values() if h.up and address in (h.address, h.name)), None
        )

    def _behind(self, address):
        """Return an API server's host behind a virtual address."""
        units = {"lockstep-keepalived", "lockstep-haproxy"}
        holders = [host for host in self.control_plane.values() if units <= host.active]
        for holder in holders:
            if address in (holder.files.text("/etc/lockstep/keepalived.conf") or ""):
                listed = holder.files.text("/etc/lockstep/haproxy.cfg") or ""
                ready = [host for host in self.control_plane.values() if self.serves(host)]
                return next((host for host in ready if f"{host.address}:" in listed), None)
        return None

    def listener(self, origin, address, port):
        """Return the host and the program that a connection leads to, or raise its OSError."""
        if port == 8443 and (host := self._behind(address)):
            return host, API
        if not (host := self.host_at(origin, address)):
            raise OSError(113, "No route to host")
        if not host.is_ready(_PORTS.get(port)):
            raise ConnectionRefusedError(111, "Connection refused")
        return host, _PORTS[port]

    def api_at(self, origin, url):
        """Return the host of the ready API server that a kubeconfig leads to."""
        parts = urlsplit(url)
        with contextlib.suppress(OSError):
            host, _program = self.listener(origin, parts.hostname, parts.port)
            same_ca = host.files.text(f"{PKI}/ca.crt") == origin.files.text(f"{PKI}/ca.crt")
            if self.serves(host) and same_ca and host.serves_name(parts.hostname):
                return host
        return None

    def _reached_by(self, host, program):
        server = host.is_ready(program) and self.api_at(host, host.processes[program].server)
        return self.store_of(server) if server else None

    def answer(self, host, program, method, target, body):
        """Return the status and the body of an HTTP answer."""
        path, _mark, query = target.partition("?")
        process = host.processes[program]
        if program == ETCD:
            store = self.store_of(host)
            return store.answer(process.member[1], path, query, body) if store else (503, {})
        if program != API or path in ("/metrics", "/version"):
            return api.of_component(program, process, path)
        if not self.serves(host):
            return 500, {"message": "[-]etcd failed"}
        if method in ("POST", "PATCH") and self.store_of(host).is_full:
            return 500, {"message": "etcdserver: mvcc: database space exceeded"}
        return self.api_on(host).answer(method, path, query, body)

    def judge_stop(self, host, program):
        """Lockstep, or what it has written, is about to end a process."""
        store = self.store_of(host)
        if self.may_stop_all or program not in (API, ETCD) or not store or len(store.voters()) < 3:
            return
        member = host.processes[ETCD].member[1]
        if program == ETCD and store.has_quorum() and not store.has_quorum(without=member):
            self.harm.append(f"The stop of etcd on {host} has cost its quorum.")
        others = [self.hosts[store.members[own]["name"]] for own in store.voters() - {member}]
        if self.serves(host) and (down := [other for other in others if not self.serves(other)]):
            self.harm.append(
                f"{program} on {host} was stopped while the API server on {down} was down."
            )

    def judge_removal(self, store, member):
        left = store.voters() - {member}
        if not self.may_stop_all and 2 * len(left & store.running().keys()) <= len(left):
            self.harm.append(
                f"The removal of {store.members[member]['name']} has cost etcd its quorum."
            )

    def _judge_keys(self):
        """Each API server must read all that is stored, and all that another would store now."""
        serving = list(filter(self.serves, self.control_plane.values()))
        for host in serving:
            store = self.store_of(host)
            needed = {tuple(secret["storedWith"]) for secret in store.all("secrets").values()}
            needed |= {
                other.processes[API].keys[0] for other in serving if self.store_of(other) is store
            }
            for prefix, _secret in needed - set(host.processes[API].keys):
                self.harm.append(
                    f"The API server on {host} cannot read Secrets that begin with '{prefix}'."
                )
