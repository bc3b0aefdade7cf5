"""Render a host's kubeadm file on the controller, and write it on the host."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from ..module_utils.features.preparation import KubeadmFiles
from ..module_utils.findings import Finding, Refusal, errors, refuse_errors
from ..module_utils.observe.facts import Identify, NodeFacts
from ..module_utils.observe.membership import MEMBER
from ..module_utils.outcome import Result, result_of
from ..plugin_utils.cluster import host_checks, protections
from ..plugin_utils.engine.hosts import succeeded
from ..plugin_utils.features.preparation import roles
from ..plugin_utils.features.preparation.target import PlannedHost, unchanged
from ..plugin_utils.glue.action import Action, Secrets
from ..plugin_utils.glue.planned import Planned
from ..plugin_utils.glue.reader import plain
from ..plugin_utils.glue.reader.origins import vaulted_texts
from ..plugin_utils.inventory import nodes, values
from ..plugin_utils.inventory.model import Identity
from ..plugin_utils.inventory.variables import PREFIX
from ..plugin_utils.model.config import INIT, JOIN
from ..plugin_utils.model.located import Located
from ..plugin_utils.model.secrets import conceal_finding
from ..plugin_utils.output.diff import has_secret, without_dropped_values
from ..plugin_utils.render.kubeadm import CONFIG_FILE, offline, render
from ..plugin_utils.render.settings import kubeadm_file

_PARSERS = {
    "join": values.boolean,
    "role": values.text,
    "dest": values.matching(
        lambda path: path.startswith("/") and not path.endswith("/"),
        "a file's absolute path",
        f"write it as in {CONFIG_FILE}",
    ),
    "node_name": values.node_name,
    "node_address": values.node_address,
    "root": values.folder,
}
Files = Mapping[str, str | None]


class ActionModule(Action):
    converges_host = True
    _VALID_ARGS = frozenset({"settings", *_PARSERS})

    @cached_property
    def _planned(self) -> PlannedHost:
        return self.store.load(PlannedHost, self.host.name) or PlannedHost()

    def _facts_for(self, dest: str) -> NodeFacts | None:
        """The host's identity and its present files, unless a plan has judged the run."""
        if self._planned.cluster_node:
            return None
        # A delegated task would ask another machine for this host's name and address.
        if self.delegate or not self.host.live:
            return None
        patches = [path for path in offline(self.cluster, self.host).files() if path != CONFIG_FILE]
        return self.ask(Identify(rendered=[dest, *patches]))

    @property
    def secrets(self) -> frozenset[str]:
        """Also what a filter has made of a vaulted value on its way into `settings`."""
        if (settings := self.options.get("settings")) is None:
            return super().secrets
        return super().secrets | vaulted_texts(self.source, settings, self.variables)

    def _found(self, facts: NodeFacts | None) -> tuple[Identity, str]:
        host = self.host
        cluster = self.cluster
        if cluster_node := self._planned.cluster_node:
            return cluster_node.identity, cluster_node.mode
        if not facts:
            return host.offline_identity, cluster.offline_mode(host)
        joined = facts.membership.state == MEMBER and facts.membership.record.mode in host.configs
        mode = facts.membership.record.mode if joined else cluster.offline_mode(host)
        return host_checks.identify(cluster, host, facts), mode

    def _refuse_errors(self, findings: list[Finding]) -> None:
        if errors(findings):
            refuse_errors(conceal_finding(finding, self.secrets) for finding in findings)

    def _write(self, root: str, files: Files, shipped: Mapping[str, str]) -> Result:
        wanted = KubeadmFiles(root, files, shipped)
        if self.runs_here:
            # A module's start would take many times as long as the writing.
            result = succeeded(result_of(partial(wanted.converge, self.controller), self.checking))
        else:
            result = self.converge_to(wanted)
        # Only a play that plans has asked the node which of its settings came from a vault.
        for entry in () if self.store.has(Secrets) else result.get("diff", ()):
            if entry["after_header"] not in shipped:
                entry["before"] = without_dropped_values(entry["before"], entry["after"])
        return result

    def _inventory_root(self) -> str:
        """A host with a scratch root is never changed live, unless the task itself says so."""
        source = self.reader(with_origins=False).host(self.variables).variables.get(f"{PREFIX}root")
        faults: list[Finding] = []
        root = values.folder(source, faults) if source and source.value is not None else "/"
        self._refuse_errors(faults)
        return str(root)

    def _from_settings(self, settings: Any, options: Mapping[str, Any], dest: str) -> Result:
        if isinstance(settings, Mapping):
            own = {name: options[name] for name in ("node_name", "node_address") if name in options}
            settings = {**settings, **own}
        try:
            text, found, shipped = kubeadm_file(
                settings, options.get("join", False), options.get("role")
            )
        except Refusal as refusal:
            self._refuse_errors(refusal.findings)
            raise
        findings = [conceal_finding(finding, self.secrets) for finding in found]
        root = options.get("root") or plain(settings.get("root")) or self._inventory_root()
        result = self._write(root, {dest: text}, {} if self.delegate else shipped)
        findings += [Finding(**finding) for finding in result["findings"]]
        self.show(findings)
        result |= {"findings": [finding.as_json() for finding in findings]}
        if self.has_no_log or not has_secret(text, self.secrets):
            return result | {"content": text}
        # -v and callbacks print a task's result, and the file's former secret is not known as one.
        for entry in result.get("diff", ()):
            if entry.get("before"):
                entry["before"] = "# Not shown: the former text may hold a secret.\n"
        return result

    def _from_inventory(self, options: Mapping[str, Any], dest: str) -> Result:
        if "role" in options:
            raise Refusal("`role` needs `settings`.", "leave it out: the host's groups decide")
        name = options.get("node_name")
        addresses = options.get("node_address")
        elsewhere = options.get("root", "/").strip("/")
        facts = None if name and addresses and elsewhere else self._facts_for(dest)
        found, mode = self._found(None if name and addresses else facts)
        if "join" in options:
            mode = JOIN if options["join"] else INIT
        if mode not in self.host.configs:
            raise Refusal(f"{self.host.name} is a worker, and cannot run init.", "leave out `join`")
        identity = replace(found, name=name or found.name, addresses=addresses or found.addresses)
        self.report(nodes.identities([(self.host, identity)], self.cluster.config))
        rendered = render(self.cluster, self.host, identity, mode)
        if facts and facts.rendered_texts and not elsewhere:
            # `kubeadm upgrade` and its phases read these files, so they must keep what the node has.
            before = protections.of_rendered(*facts.rendered_texts.values())
            after = protections.of_rendered(rendered.config, rendered.patch)
            removed = protections.removed(before, after, self.host.settings.allow)
            self.report(replace(finding, host=self.host.name) for finding in removed)
        files = dict(rendered.files())
        files = {dest: files.pop(CONFIG_FILE), **files}
        if self.delegate and "dest" in options:
            files = {dest: rendered.config}  # The patch's place is on this host, not on that one.
        if not ("root" in options or self.delegate) and roles.has_files(self._planned.facts, files):
            result = unchanged()
        else:
            # Where there is a plan, that brings them.
            planned = self.host.live and self.store.has(Planned) and "root" not in options
            shipped = {} if planned or self.delegate else self.host.shipped
            result = self._write(options.get("root", self.host.settings.root), files, shipped)
            self.show(Finding(**finding) for finding in result["findings"])
        # The roles run this task, and -v prints its result.
        if has_secret(rendered.config, self.secrets):
            return result
        return result | {"content": rendered.config}

    def act(self, settings: Any = None, **given: Any) -> Result:
        faults: list[Finding] = []
        options = {
            name: _PARSERS[name](Located(plain(value), (name,)), faults)
            for name, value in given.items()
            if value not in (None, "")
        }
        self._refuse_errors(faults)
        dest = options.get("dest", CONFIG_FILE)
        if settings is None:
            return self._from_inventory(options, dest) | {"dest": dest}
        return self._from_settings(settings, options, dest) | {"dest": dest}
