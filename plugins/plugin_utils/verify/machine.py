"""A host of the inventory as tests see it: the value of the fixtures `lockstep_host` and `lockstep_node`."""

import base64
import json
import os
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import pytest
import testinfra

from ...module_utils.observe import membership, samples
from ..api import Sysctl
from ..cluster import resolver
from ..inventory import probes
from ..inventory.model import Cluster, Identity, Inventory
from ..model.config import JOIN, KUBELET
from ..render import kubeadm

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
# So that `ansible` prints one result as JSON, whatever the user's configuration says.
_PLAIN_OUTPUT = {
    "ANSIBLE_CALLBACK_RESULT_FORMAT": "json",
    "ANSIBLE_FORCE_COLOR": "0",
    "ANSIBLE_LOAD_CALLBACK_PLUGINS": "0",
    "ANSIBLE_VERBOSITY": "0",
}


class Machine:
    """It reads the host, under its `lockstep_root` if it has one, and changes nothing."""

    def __init__(
        self,
        config: pytest.Config,
        inventory: Inventory,
        name: str,
        reach: Callable[[str], "Machine"],
    ) -> None:
        self.name = name
        self.host = inventory.hosts[name]
        self._inventory = inventory
        self._reach = reach
        self._options = config.option
        # testinfra knows nothing of --lockstep-extra-vars, which may have made the host a folder.
        self._is_folder = not self.host.live and self.host.raw.connection == "local"
        # testinfra's own host, for all that it offers.
        self.testinfra = testinfra.get_host(
            "local://" if self._is_folder else f"ansible://{name}",
            ansible_inventory=config.option.lockstep_inventory,
            force_ansible=config.option.force_ansible,
        )

    def _module(self, name: str, **arguments: Any) -> dict[str, Any]:
        """The result of one of our modules, in check mode."""
        command = [
            "ansible",
            self.name,
            "--check",
            f"--inventory={self._options.lockstep_inventory}",
        ]
        command += [f"--module-name=lockstep.kubeadm.{name}"]
        command += [f"--args={json.dumps(arguments)}"] if arguments else []
        command += [f"--extra-vars={given}" for given in self._options.lockstep_extra_vars]
        command += ["--become"] if self.host.live else []
        done = subprocess.run(
            command,
            input="",
            capture_output=True,
            text=True,
            check=False,
            env=os.environ | _PLAIN_OUTPUT,
        )
        _, answered, text = done.stdout.partition(" => ")
        if done.returncode or not answered:
            pytest.fail(f"{name} failed on {self.name}:\n{done.stdout}{done.stderr}", pytrace=False)
        result: dict[str, Any] = json.JSONDecoder().raw_decode(text)[0]
        return result

    def _kernel_info(self, **arguments: Any) -> dict[str, Any]:
        return self._module("kernel_info", root=self.host.settings.root, **arguments)

    def pending_kernel_changes(self) -> list[str]:
        """What the kernel role would change, in words."""
        return list(self._module("kernel")["changes"])

    @cached_property
    def _sudo(self) -> str:
        return "" if self._is_folder or self.testinfra.check_output("id -u") == "0" else "sudo -n "

    def run(self, *words: str) -> str:
        """A command's output, as root. One that fails fails the test."""
        return str(self.testinfra.check_output(self._sudo + shlex.join(words)))

    def read(self, path: str) -> str:
        """A file's text. One that is missing fails the test."""
        encoded = self.run("base64", self.host.settings.root.rstrip("/") + path)
        return base64.b64decode(encoded).decode(errors="replace")

    def sysctl(self, key: str) -> Sysctl:
        """Any key, now and after the next boot."""
        return Sysctl.from_json(self._kernel_info(keys=[key])["sysctls"][0])

    @cached_property
    def kernel_report(self) -> dict[str, Any]:
        """What the module kernel_info says of the inventory's settings."""
        wanted = self.host.kernel.as_arguments()
        # Ansible would take braces in a value for a template, unless it is marked unsafe.
        sysctls = {
            key: {"__ansible_unsafe": value} if isinstance(value, str) and "{" in value else value
            for key, value in wanted["sysctls"].items()
        }
        return self._kernel_info(sysctls=sysctls, modules=wanted["modules"])

    @property
    def _cluster(self) -> Cluster:
        if not (self._inventory.cluster and self.host.in_cluster):
            pytest.fail(f"{self.name} is not a node of a cluster.")
        return self._inventory.cluster

    @cached_property
    def _joined(self) -> tuple[Identity, str]:
        if not self.host.live:
            return self.host.offline_identity, self._cluster.offline_mode(self.host)
        record = json.loads(self.read(membership.RECORD))
        node = record["settings"]["node"]
        mode = record["mode"] if self.host.control_plane else JOIN
        return Identity(node["name"], tuple(node["address"])), mode

    @property
    def node_name(self) -> str:
        return self._joined[0].name

    def expected_files(self) -> dict[str, str]:
        """The kubeadm file and the patch that the inventory gives this node, by path."""
        identity, mode = self._joined
        rendered = kubeadm.render(self._cluster, self.host, identity, mode)
        if self.host.live:
            # The host decides this one field, and not the inventory.
            path = f"{rendered.patch_folder}/{kubeadm.PATCH_NAME}"
            own = resolver.named_in(self.run("sh", "-c", 'cat "$0" 2>/dev/null; true', path))
            rendered = kubeadm.render(
                self._cluster, self.host, replace(identity, resolver=own), mode
            )
        files = rendered.files()
        return {path: text for path, text in files.items() if text is not None}

    def api(self, path: str) -> str:
        """What the API server answers to a GET, asked on the first control-plane node."""
        first = self._reach(self._cluster.control_plane[0])
        return first.run("kubectl", "--kubeconfig", membership.ADMIN_CONF, "get", "--raw", path)

    def expected_gates(self, component: str) -> dict[str, bool]:
        return self.host.configs[self._joined[1]].gates(component)

    def running_gates(self, component: str) -> dict[str, bool]:
        """Every gate, as this node's process of the component reports it."""
        identity, mode = self._joined
        if component == KUBELET:
            return samples.gates(self.api(probes.kubelet(self.name, identity)["url"]).encode())
        urls = {p["component"]: p["url"] for p in probes.local(self.host, identity, mode)}
        if component not in urls:
            pytest.fail(f"{self.name} does not run {component}.")
        return samples.gates(self.run("python3", "-c", _FETCH, urls[component]).encode())
