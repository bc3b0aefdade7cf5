"""A simulated cluster as an operator has it: hosts, an inventory, and playbooks to run."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import Plan
from support import PROJECT

from . import controllers
from .network import Killed, Network, name_of
from .playbook import Play
from .world import World

ENDPOINT = "192.0.2.100:8443"
SECRETS = ("default/first", "default/second")


@functools.cache
def controller_folder():
    """Each run of this process finds its controller's files here. In memory, they need no fsync."""
    folder = Path(
        tempfile.mkdtemp(prefix="lockstep-", dir="/dev/shm" if Path("/dev/shm").is_dir() else None)
    )
    atexit.register(shutil.rmtree, folder)
    return folder


def read_controller_files():
    return {path.name: path.read_bytes() for path in sorted(controller_folder().iterdir())}


def write_controller_files(files):
    for path in controller_folder().iterdir():
        path.unlink()
    for name, data in files.items():
        (controller_folder() / name).touch(0o600)
        (controller_folder() / name).write_bytes(data)


class Result(NamedTuple):
    ok: bool
    killed: bool
    # All that the run has printed.
    text: str
    # A run may carry one out, and then plan again.
    plans: list[Plan]
    sent: list

    @property
    def plan(self):
        return self.plans[-1] if self.plans else None

    @property
    def titles(self):
        return [summary.title for summary in self.plan.summaries]

    @property
    def requests(self):
        return [(host, name_of(packed)) for host, packed in self.sent]


class Cluster:
    """Hosts that are called cp* are the control plane. The variables have no prefix."""

    def __init__(self, world, hosts, variables):
        self.world = world
        self.hosts = list(hosts)
        self.variables = variables
        # By host, where one has its own.
        self.host_variables = {}

    @classmethod
    def of_fresh_hosts(cls, hosts, spare=(), **variables):
        usual = {
            "kubernetes_version": "1.32.3",
            "timeout": 120,
            "kubeconfig": str(controller_folder() / "admin.conf"),
            "backup_dir": str(controller_folder()),
            "backup_encrypt": False,
            "network_manifests": [str(PROJECT / "molecule/shared/network.yml")],
        }
        if "cp2" in (*hosts, *spare):
            usual |= {"control_plane_endpoint": ENDPOINT, "virtual_address": True}
        return cls(World([*hosts, *spare]), hosts, usual | variables)

    def copy(self):
        twin = Cluster(self.world.copy(), self.hosts, dict(self.variables))
        twin.host_variables = dict(self.host_variables)
        return twin

    def run(self, playbook, fault=None, check=False, **variables):
        write_controller_files(self.world.controller_files)
        network = Network(self.world, fault)
        play = Play(
            network,
            {name: self.host_variables.get(name, {}) for name in self.hosts},
            self.variables | variables,
            check,
        )
        try:
            # With the same names for its jobs and files, a run leaves the same state each time.
            with patch("secrets.token_hex", self.world.name):
                ok = play.run(playbook)
            killed = False
        except Killed:
            ok = False
            killed = True
        self.world.controller_files = read_controller_files()
        return Result(ok, killed, "\n".join(play.said), play.published, network.requests)

    def succeed(self, playbook, **variables):
        result = self.run(playbook, **variables)
        assert result.ok, result.text
        self.world.rest()
        return result

    @property
    def members(self):
        return [self.world.hosts[name] for name in self.hosts]

    @property
    def serving(self):
        return list(filter(self.world.serves, self.members))

    @property
    def store(self):
        return self.world.store_of(self.serving[0])

    def put_to_use(self):
        """Give it Secrets and a workload."""
        server = self.world.api_on(self.serving[0])
        controllers.add_workload(server)
        for key in SECRETS:
            server.save(
                "secrets",
                {"metadata": dict(zip(("namespace", "name"), key.split("/"), strict=True))},
            )
        self.world.rest()
