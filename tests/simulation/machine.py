"""The product's `Machine`, on a simulated host."""

import contextlib
import json
import ssl

from ansible_collections.lockstep.kubeadm.plugins.module_utils.commands import Done
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.client import Api, Client
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.streams import Answer
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.processes import Process

from . import Unmodelled
from .commands import Commands
from .disk import Files, SimulatedTree
from .host import API, ETCD, KUBELET_CERTIFICATE, PKI, PROXY

_PACKAGE_KEY = b"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n-----END PGP PUBLIC KEY BLOCK-----\n"
_SERVED = {
    6443: f"{PKI}/apiserver.crt",
    2379: f"{PKI}/etcd/server.crt",
    2380: f"{PKI}/etcd/peer.crt",
}
# The flags of an answer with one address.
_DNS_ANSWER = bytes([0, 0, 0x81, 0x80, 0, 1, 0, 1])


class Died(BaseException):
    """The host has lost its power under the code that runs on it."""


class _Client(Client):
    def __init__(self, machine, access, timeout):
        Api.__init__(self, access)
        self.timeout = timeout
        self._machine = machine

    def __exit__(self, *_):
        pass

    def _once(self, method, path, body, deadline):
        machine = self._machine
        if method != "GET":
            machine.acting()
        address, port = self.access.address
        host, program = machine.world.listener(machine.host, address, port)
        if program == API and self.access.ca:
            trusted = host.files.text(f"{PKI}/ca.crt") == self.access.ca
            if not (trusted and host.serves_name(address)):
                raise ssl.SSLCertVerificationError("certificate verify failed")
        status, answer = machine.world.answer(host, program, method, path, json.loads(body or "{}"))
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        return Answer(status, {}, data, reusable=False)

    def lines(self, path):
        return [self._send("POST", path, b"{}", None).body]


class _Child:
    def __init__(self, clock, task):
        self._clock = clock
        self._task = task

    def wait(self, seconds):
        return self._task.outcome().code if self._clock.join(self._task, seconds) else None

    def errors(self):
        return self._task.outcome().err if self._task.done else ""


class VirtualTime(Machine):
    """The controller: its files and commands are real, and its clock is the world's."""

    def __init__(self, world):
        super().__init__()
        self.world = world
        self._pause = 0
        self._seen = None

    def now(self):
        return self.world.now

    def monotonic(self):
        return self.world.now

    def sleep(self, seconds):
        """While nothing happens, each pause is longer than asked for. That saves thousands of looks."""
        is_idle = self._seen == self.world.changes
        self._seen = self.world.changes
        self._pause = min(3 * self._pause, 30) if is_idle else 1
        self.world.clock.sleep(max(seconds, self._pause))

    def side_by_side(self, job, items, at_once=32):
        return self.world.clock.side_by_side(job, items, at_once)


class SimulatedMachine(VirtualTime):
    """One process on a host. It ends with the boot that it began in."""

    def __init__(self, host):
        super().__init__(host.world)
        self.host = host
        self.killed = False
        self._boot = host.boots

    def _insist_on_life(self):
        if self.killed or not self.host.up or self.host.boots != self._boot:
            raise Died

    def acting(self):
        """Every change passes here, and so may be the host's last."""
        self._insist_on_life()
        if self.host.fuse is not None:
            self.host.fuse -= 1
            if self.host.fuse < 0:
                self.host.power_off()
                raise Died

    def sleep(self, seconds):
        super().sleep(seconds)
        self._insist_on_life()

    @property
    def tree(self):
        self._insist_on_life()
        return SimulatedTree(self.host.files, self.acting)

    def under(self, root):
        if root != "/":
            raise Unmodelled("a scratch root")
        return self

    def tree_of(self, process):
        """The static pods have the host's files at the same paths."""
        if not process.argv[0].endswith(PROXY):
            return self.tree
        files = Files()
        own = self.host.processes[PROXY]
        path = process.argv[1].partition("=")[2]
        files.put(path, own.config)
        if own.outdated_at <= self.world.now:
            files.entries[path] = files.entries[path]._replace(changed=own.outdated_at)
        return SimulatedTree(files)

    @contextlib.contextmanager
    def _holding(self, locks):
        """A lock is the set of its holders."""
        holder = object()
        for lock in locks:
            lock.add(holder)
        try:
            yield
        finally:
            for lock in locks:
                lock.discard(holder)

    @contextlib.contextmanager
    def _lock(self, path, create=True):
        lock = self.host.locks.setdefault(path, set())
        with contextlib.ExitStack() as held:

            def try_to_lock():
                if lock:
                    return False
                held.enter_context(self._holding([lock]))
                return True

            yield lock, try_to_lock

    def _spawn(self, work, locks):
        held = contextlib.ExitStack()
        held.enter_context(self._holding(locks))

        def with_locks():
            with held:
                return work()

        return self.world.clock.spawn(with_locks)

    def which(self, program):
        return f"/usr/bin/{program}" if Commands(self).has(program) else None

    def attempt(self, *command, stdin="", env=None, timeout=900):
        self._insist_on_life()
        try:
            return Commands(self, stdin, env or {}).run(*command)
        except OSError as error:
            return Done(1, "", f"{command[0]}: {error}")

    @contextlib.contextmanager
    def start(self, *command, folder="/", locks=()):
        child = SimulatedMachine(self.host)
        try:
            yield _Child(self.world.clock, self._spawn(lambda: child.attempt(*command), locks))
        finally:
            child.killed = True

    def processes(self, program):
        self._insist_on_life()
        own = self.host.processes.get(program)
        return [Process(own.pid, str(own.pid), own.argv, own.started)] if own else []

    def signal(self, process, number):
        self.acting()
        for program, own in list(self.host.processes.items()):
            if own.pid == process.pid:
                self.host.end(program)

    def detach(self, work, lock):
        self._spawn(work, [lock])

    def side_by_side(self, job, items, at_once=32):
        """A node only reads side by side, so the order makes no difference."""
        return list(map(job, items))

    def hostname(self):
        return self.host.name

    def client(self, access, seconds=30):
        self._insist_on_life()
        return _Client(self, access, seconds)

    def download(self, request, proxies, seconds):
        return _PACKAGE_KEY

    def connect(self, address, port, seconds):
        if address.startswith("10."):  # A pod or a Service.
            if not self.host.is_ready(PROXY):
                raise TimeoutError("timed out")
        elif port not in getattr(self.world.host_at(self.host, address), "listening", ()):
            self.world.listener(self.host, address, port)

    def source_address(self, destination):
        if ":" in destination:
            raise OSError(101, "Network is unreachable")
        return self.host.address

    def exchange_datagram(self, address, port, question, seconds):
        return _DNS_ANSWER

    def served_certificate(self, address, port, pair, seconds):
        """The API server and etcd read their certificates anew by themselves."""
        host, program = self.world.listener(self.host, address, port)
        return host.files.text(_SERVED[port] if program in (API, ETCD) else KUBELET_CERTIFICATE)

    def listen(self, ports, ipv6, seconds):
        self.host.listening = set(ports)
        return []

    def stop_listening(self):
        self.host.listening = set()

    def inside_network(self, namespace):
        return contextlib.nullcontext()
