"""The checks of the pytest plugin. They read the running system and change nothing."""

import json
import shlex
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import pytest
import testinfra
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import (
    Finding,
    accept,
    errors,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import keys, knowledge

# pytest imports this file by its path, where relative imports do not work.
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import membership, metrics
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory import probes
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.kernel import Sysctl
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import (
    Host,
    Identity,
    Inventory,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.config import (
    INIT,
    JOIN,
    KUBELET,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.verify.plugin import INVENTORY

# Runs on a node. The components' loopback ports take the admin's client certificate.
_FETCH = """
import base64, re, ssl, sys, tempfile, urllib.request as web
context = ssl._create_unverified_context()
if sys.argv[1].startswith("https"):
    with tempfile.NamedTemporaryFile() as pair:
        for data in re.findall(r"client-.*-data: (.*)", open("/etc/kubernetes/admin.conf").read()):
            pair.write(base64.b64decode(data))
        pair.flush()
        context.load_cert_chain(pair.name)
for line in web.build_opener(web.ProxyHandler({}), web.HTTPSHandler(context=context)).open(sys.argv[1], timeout=60):
    if line.startswith(b"kubernetes_feature_enabled"):
        print(line.decode(), end="")
"""


class Machine:
    """A host of the inventory, reached with testinfra."""

    def __init__(self, config: pytest.Config, host: Host) -> None:
        self.host = host
        source = config.option.lockstep_inventory
        self._testinfra = testinfra.get_host(
            f"ansible://{host.name}",
            ansible_inventory=source,
            force_ansible=config.option.force_ansible,
        )
        self._sudo: str | None = None
        self._info: dict[str, Any] = {}

    def run(self, *words: str) -> str:
        """As root."""
        if self._sudo is None:
            self._sudo = "" if self._testinfra.check_output("id -u") == "0" else "sudo -n "
        return str(self._testinfra.check_output(self._sudo + shlex.join(words)))

    def info(self) -> dict[str, Any]:
        if not self._info:
            wanted = self.host.kernel.as_arguments()
            arguments = {
                "sysctls": wanted["sysctls"],
                "modules": wanted["modules"],
                "root": self.host["root"],
            }
            # Ansible would take braces in a value for a template, unless it is marked unsafe.
            for key, value in wanted["sysctls"].items():
                if isinstance(value, str) and "{" in value:
                    wanted["sysctls"][key] = {"__ansible_unsafe": value}
            text = json.dumps(arguments)
            self._info = self._testinfra.ansible(
                "lockstep.kubeadm.kernel_info", text, become=self.host.live
            )
            assert "sysctls" in self._info, self._info.get("msg")
        return self._info

    def identity(self) -> tuple[Identity, str]:
        record = json.loads(self.run("cat", membership.RECORD))
        node = record["settings"]["node"]
        return Identity(node["name"], tuple(node["address"])), record[
            "mode"
        ] if self.host.control_plane else JOIN


@pytest.fixture(scope="module")
def reach(pytestconfig: pytest.Config) -> Callable[[str], Machine]:
    return cache(lambda name: Machine(pytestconfig, pytestconfig.stash[INVENTORY].hosts[name]))


@pytest.fixture
def api(pytestconfig: pytest.Config, reach: Callable[[str], Machine]) -> Callable[[str], str]:
    first = reach(pytestconfig.stash[INVENTORY].cluster.control_plane[0])
    return lambda path: first.run(
        "kubectl", "--kubeconfig", membership.ADMIN_CONF, "get", "--raw", path
    )


def _cases(inventory: Inventory, test: str) -> Iterator[tuple[str, Any]]:
    for host in inventory.hosts.values():
        node = bool(inventory.cluster and host.in_cluster and host.live)
        subjects: dict[str, Any] = {
            "sysctl": host.kernel.sysctls,
            "module": host.kernel.modules,
            "swap": ["swap"] * (host.kernel.swap == "disabled"),
            "node": ["node"] * node,
            "gates": [
                c
                for c in host.configs[INIT if host.control_plane else JOIN].components
                if host.control_plane or c in (KUBELET, "kube-proxy")
            ]
            if node
            else [],
        }
        if host.live or not test.endswith("_now"):
            yield from ((host.name, subject) for subject in subjects[test.split("_")[2]])


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    cases = list(_cases(metafunc.config.stash[INVENTORY], metafunc.function.__name__))
    metafunc.parametrize(
        ("name", "subject"), cases, ids=[f"{name}-{getattr(s, 'key', s)}" for name, s in cases]
    )


Reach = Callable[[str], Machine]


def test_kernel_sysctl_now(reach: Reach, name: str, subject: Sysctl) -> None:
    found = reach(name).run("cat", f"/proc/sys/{keys.to_path(subject.key)}")
    assert knowledge.satisfies(found, subject.value, subject.minimum), (
        f"{subject.key} is {found}, not {subject}"
    )


def test_kernel_sysctl_after_boot(reach: Reach, name: str, subject: Sysctl) -> None:
    machine = reach(name)
    found = [
        Finding(**f)
        for f in machine.info()["findings"]
        if f["subject"] == subject.key and f["code"] != "drift"
    ]
    faults = errors(accept(found, machine.host["allow"]))
    assert not faults, "\n".join(map(str, faults))


def test_kernel_module_now_and_after_boot(reach: Reach, name: str, subject: str) -> None:
    found = next(module for module in reach(name).info()["modules"] if module["name"] == subject)
    assert found["live"] or not reach(name).host.live, f"{subject} is not loaded"
    assert found["next_boot"], f"{subject} will not be loaded at boot"


def test_kernel_swap_off_now(reach: Reach, name: str, subject: str) -> None:
    assert reach(name).run("cat", "/proc/swaps").splitlines()[1:] == []


def test_kernel_swap_off_after_boot(reach: Reach, name: str, subject: str) -> None:
    assert reach(name).info()["swap"]["next_boot"] == []


def test_cluster_node_ready(
    reach: Reach, api: Callable[[str], str], name: str, subject: str
) -> None:
    node = json.loads(api(f"/api/v1/nodes/{reach(name).identity()[0].name}"))
    ready = next(
        condition for condition in node["status"]["conditions"] if condition["type"] == "Ready"
    )
    assert ready["status"] == "True", ready.get("message")


def test_cluster_gates_running(
    reach: Reach, api: Callable[[str], str], name: str, subject: str
) -> None:
    machine = reach(name)
    identity, mode = machine.identity()
    if subject == KUBELET:
        text = api(probes.kubelet(name, identity)["url"])
    else:
        url = next(
            p["url"]
            for p in probes.local(machine.host, identity, mode)
            if p["component"] == subject
        )
        text = machine.run("python3", "-c", _FETCH, url)
    running, wanted = metrics.parse_gates(text), machine.host.configs[mode].gates(subject)
    assert running, f"{subject} shows no gates"
    assert {gate: running.get(gate) for gate in wanted} == wanted
