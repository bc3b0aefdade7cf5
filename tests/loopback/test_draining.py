"""When a real API server that is shutting down is killed, and when it is left alone."""

import contextlib
import signal
import subprocess

from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.draining import DrainingApiServer
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from control_plane import until


class OneServer(Machine):
    """A node with this API server only, whose clock the test moves."""

    def __init__(self, server):
        super().__init__()
        self.pid = server.process.pid
        self.seconds = 0
        self.signals = []

    def processes(self, program):
        return [process for process in super().processes(program) if process.pid == self.pid]

    def monotonic(self):
        return self.seconds

    def signal(self, process, number):
        self.signals.append(number)
        super().signal(process, number)

    def look(self, draining, *moments):
        for moment in moments:
            self.seconds = moment
            draining.end_if_drained()
        return self.signals


@contextlib.contextmanager
def watched(server):
    command = [server.plane.programs / "kubectl", "--kubeconfig", server.admin, "get", "--raw"]
    with subprocess.Popen(
        [*command, "/api/v1/namespaces?watch=1"], stdout=subprocess.PIPE
    ) as watch:
        try:
            assert watch.stdout.readline()
            yield
        finally:
            watch.kill()


def await_closed_port(server):
    until(
        lambda: "refused" in server.kubectl("get", "--raw", "/livez", check=False).stderr,
        "the port",
    )


def test_it_is_killed_five_seconds_after_its_port_has_closed(plane):
    server = plane.api_server("delayed", "--shutdown-delay-duration=5s").wait()
    machine = OneServer(server)
    draining = DrainingApiServer(machine)
    with watched(server):
        assert machine.look(draining, 0, 100) == []
        server.process.terminate()
        # It serves through its shutdown delay.
        assert machine.look(draining, 200, 300) == []
        await_closed_port(server)
        # To one that has not seen the port open, it could be a server that starts.
        assert machine.look(DrainingApiServer(machine), 350, 360) == []
        assert machine.look(draining, 400, 404) == []
        assert machine.look(draining, 405) == [signal.SIGKILL]
        assert server.process.wait(60) == -signal.SIGKILL


def test_one_that_may_have_audit_events_left_is_not(plane):
    server = plane.api_server("batching", "--audit-log-mode=batch").wait()
    machine = OneServer(server)
    draining = DrainingApiServer(machine)
    with watched(server):
        server.process.terminate()
        await_closed_port(server)
        assert machine.processes("kube-apiserver")
        assert machine.look(draining, 0, 100) == []
