"""The one way from node code to the world: files, commands, processes, the clock and the network.

Whatever can wait has a deadline. The tests' simulated machine is the only other implementation.
"""

from __future__ import annotations

import contextlib
import contextvars
import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import IO, TYPE_CHECKING, TypeVar

from . import processes
from .commands import Done
from .files import Tree
from .findings import Refusal
from .processes import Process

if TYPE_CHECKING:
    from urllib.request import Request

    from .kube.client import Access, Client

# sudo's secure_path leaves some of these out.
_FOLDERS = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"
# The exit codes of a command that took too long, and of one that is not there.
TIMED_OUT = 124
NOT_FOUND = 127
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def environment(more: Mapping[str, str] | None = None) -> dict[str, str]:
    """English messages and no proxy: kubeadm would copy one into the API server's manifest."""
    inherited = {
        k: v
        for k, v in os.environ.items()
        if not k.lower().endswith("_proxy") and k != "KUBECONFIG"
    }
    return {
        **inherited,
        "LC_ALL": "C",
        "PATH": f"{os.environ.get('PATH', '/usr/bin')}:{_FOLDERS}",
        **(more or {}),
    }


class Child:
    """A command that runs while its caller watches."""

    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        self._process = process
        self._log = log

    def wait(self, seconds: float) -> int | None:
        """Return its exit code, or None if it still runs after that time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def errors(self) -> str:
        """Return its standard error so far."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode("utf-8", "replace")


class Machine:
    """The host that this process runs on. With another root than /, only the files are elsewhere."""

    def __init__(self, root: str = "/") -> None:
        self._root = root

    # Files

    @property
    def tree(self) -> Tree:
        """Its files, with nothing staged."""
        return Tree(self._root)

    def under(self, root: str) -> Machine:
        """Return the machine for a task's `root` option."""
        return self if root == "/" else Machine(os.path.expanduser(root))

    def tree_of(self, process: Process) -> Tree:
        """The files as a process sees them, in its container."""
        tree = Tree()
        # This is no ordinary link, and must not be resolved.
        tree.root = f"/proc/{process.pid}/root"
        return tree

    @contextlib.contextmanager
    def _lock(self, path: str, create: bool = True) -> Iterator[tuple[int, Callable[[], bool]]]:
        """Yield a descriptor, and a function that tries once to lock it."""
        tree = self.tree
        flags = os.O_CREAT if create and not tree.is_folder(path) else 0
        descriptor = os.open(tree.real(path), os.O_RDONLY | flags, 0o600)

        def try_to_lock() -> bool:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        try:
            yield descriptor, try_to_lock
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def locked(self, path: str, seconds: float, holder: str) -> Iterator[int]:
        """Hold the lock of a file or folder. `holder` says who else may have it.

        It yields the lock for `start` and `detach`. It lasts while any process holds it.
        """
        self.tree.make_folder(os.path.dirname(path))
        with self._lock(path) as (lock, try_to_lock):
            if self.wait_for(lambda: not try_to_lock(), seconds, pause=0.01):
                late = f"has not ended in {seconds:.0f} s" if seconds else "is still at work"
                fix = f"wait for it, or end the process that has {path} open, and run again"
                raise Refusal(f"{holder} {late}.", fix)
            yield lock

    def is_locked(self, path: str) -> bool:
        with (
            contextlib.suppress(FileNotFoundError),
            self._lock(path, create=False) as (_, try_to_lock),
        ):
            return not try_to_lock()
        return False

    # Commands

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=environment()["PATH"])

    def attempt(
        self,
        *command: str,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        timeout: float = 900,
    ) -> Done:
        """Run a command, and report any failure in the result."""
        try:
            done = subprocess.run(
                command, input=stdin, capture_output=True, encoding="utf-8", errors="replace",
                env=environment(env), timeout=timeout, check=False,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return Done(TIMED_OUT, "", f"{command[0]} did not end within {timeout:.0f} s")
        except OSError as error:
            return Done(NOT_FOUND, "", f"{command[0]}: {error.strerror}")
        return Done(done.returncode, done.stdout, done.stderr)

    def run(self, *command: str, fix: str = "") -> str:
        """Run a command that must succeed, and return its output."""
        done = self.attempt(*command)
        if done.code:
            raise Refusal(f"`{' '.join(command)}` failed: {done.text}", fix)
        return done.out

    @contextlib.contextmanager
    def start(self, *command: str, folder: str = "/", locks: Sequence[int] = ()) -> Iterator[Child]:
        """Start a command, and kill it on leaving. It holds `locks` too, in case it outlives us."""
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log,
                cwd=self.tree.real(folder), env=environment(), pass_fds=locks,
            )  # fmt: skip
            try:
                yield Child(process, log)
            finally:
                process.kill()
                process.wait()

    def is_enabled(self, unit: str) -> bool:
        return self.attempt("systemctl", "is-enabled", unit).out.strip() == "enabled"

    def is_active(self, unit: str) -> bool:
        return not self.attempt("systemctl", "is-active", unit).code

    # Processes

    def processes(self, program: str) -> list[Process]:
        """The node's own processes of a program, the oldest first."""
        return processes.find(program)

    def signal(self, process: Process, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)

    def detach(self, work: Callable[[], None], lock: int) -> None:
        """Do the work in a process that holds the lock, and outlives Ansible's connection."""
        if child := os.fork():
            os.waitpid(child, 0)
            return
        try:
            os.setsid()
            if not os.fork():
                os.chdir("/")
                for stream in (0, 1, 2):
                    os.dup2(os.open(os.devnull, os.O_RDWR), stream)
                os.closerange(3, lock)
                os.closerange(lock + 1, 1024)
                work()
        finally:
            os._exit(0)

    def side_by_side(
        self, job: Callable[[_Item], _Result], items: Iterable[_Item], at_once: int = 32
    ) -> list[_Result]:
        """Return the job's result for each item. An exception is raised once all have had their turn."""
        with ThreadPoolExecutor(at_once) as pool:
            started = [pool.submit(contextvars.copy_context().run, job, item) for item in items]
        return [future.result() for future in started]

    # The clock

    def now(self) -> float:
        """Seconds since 1970."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def wait_for(
        self, faults: Callable[[], _Result], seconds: float, pause: float = 0.5
    ) -> _Result:
        """Ask until there are no faults or the time is over, and return the last answer."""
        deadline = self.monotonic() + seconds
        while (found := faults()) and self.monotonic() < deadline:
            self.sleep(pause)
        return found

    # The network. A fault is an OSError, or from a client an ApiError.
    # TLS is slow to load, and a task that only sets the kernel up needs none.

    def hostname(self) -> str:
        return socket.gethostname()

    def client(self, access: Access, seconds: float = 30) -> Client:
        """Return a client of an API server, a component or etcd. Each request has that long."""
        from .kube.client import Client

        return Client(access, seconds)

    def download(
        self, request: Request, proxies: Mapping[str, str] | None, seconds: float
    ) -> bytes:
        """Return the first MiB. With None, the proxies are those of the environment."""
        import urllib.request

        handler = urllib.request.ProxyHandler(None if proxies is None else dict(proxies))
        with urllib.request.build_opener(handler).open(request, timeout=seconds) as response:
            return bytes(response.read(1 << 20))

    def connect(self, address: str, port: int, seconds: float) -> None:
        """Open a TCP connection, and close it."""
        socket.create_connection((address, port), seconds).close()

    def source_address(self, destination: str) -> str:
        """Return the own address from which it would reach another."""
        from . import sockets

        return sockets.source_address(destination)

    def exchange_datagram(self, address: str, port: int, question: bytes, seconds: float) -> bytes:
        from . import sockets

        return sockets.exchange_datagram(address, port, question, seconds)

    def served_certificate(self, address: str, port: int, pair: str, seconds: float) -> str:
        """Return the PEM that a port shows to a client with this certificate and key."""
        from . import sockets

        return sockets.served_certificate(address, port, pair, seconds)

    def listen(self, ports: Sequence[int], ipv6: bool, seconds: float) -> list[int]:
        """Accept connections for that long, and return the ports that another program holds."""
        from . import sockets

        return sockets.listen(ports, ipv6, seconds)

    def stop_listening(self) -> None:
        from . import sockets

        sockets.stop_listening()

    def inside_network(self, namespace: str) -> AbstractContextManager[None]:
        """Use a pod's network, which is given by the path of its namespace."""
        from . import sockets

        return sockets.inside(namespace)
