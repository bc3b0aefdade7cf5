"""A cluster in scratch roots, whose files real kubeadm has written."""

import json
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import Mock, patch

from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import shipped
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job import restarts
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.configmaps import ConfigMaps
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import EtcdMember
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import installed, survey
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import node_files
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.inspection import Inspection
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    RECORD,
    read_record,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import (
    Instance,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    ApiNode,
    EtcdState,
    Overview,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.stored import StoredPrefixes
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import Plan
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.settings.steps import (
    UpdateConfigMaps,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.site import (
    planner,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory import file_search
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import Identity
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model import keyring
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.output import plan as views
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render.kubeadm import (
    PATCH_FOLDER,
    render,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling.restart_batch import (
    RestartBatch,
)
from ansible_collections.lockstep.kubeadm.tools import pki
from facts import answering, fresh, member, site_of
from support import found, inventory, write_tree

API, GATE = "kube-apiserver", "InPlacePodVerticalScaling"
MANIFEST, FLAGS = installed.PATHS[API], installed.KUBELET_FLAGS
UNIT = f"[Service]\nEnvironmentFile=-{FLAGS}\nEnvironmentFile=-/etc/default/kubelet\n"


CA = pki.issue("CN=kubernetes")
PKI = {
    "ca.crt": CA.pem,
    "ca.key": CA.key,
    "front-proxy-ca.crt": CA.pem,
    "sa.key": CA.key,
    "sa.pub": CA.pem,
}


class Result(NamedTuple):
    plan: Plan
    secrets: frozenset

    @property
    def findings(self):
        return self.plan.findings

    @property
    def restarts(self):
        return [step for step in self.plan.steps if isinstance(step, RestartBatch)]

    @property
    def steps(self):
        return [step.describe().title.removeprefix("Restart ") for step in self.restarts]

    @property
    def configmaps(self):
        return next((s.texts for s in self.plan.steps if isinstance(s, UpdateConfigMaps)), {})

    @property
    def changing(self):
        return bool(self.restarts or self.configmaps)

    @property
    def shown(self):
        return json.dumps(
            [views.as_json(self.plan, self.secrets), views.as_diff(self.plan, self.secrets)]
        )


class Cluster:
    """Scratch roots with what `kubeadm init` makes of the rendered file, and the ConfigMaps to match."""

    def __init__(self, folder, hosts=None, adopted=False, **variables):
        self.folder, self.hosts, self.variables = folder, hosts or {"cp1": {}, "w1": {}}, variables
        model, self.facts, self.kubelets = inventory(self.hosts, **variables), {}, {}
        # The encryption files that API servers run with, and the prefixes in etcd.
        self.loaded, self.stored, configs = {}, {}, {}
        for name, host in model.hosts.items():
            self.facts[name] = facts = member(model, name)
            as_first = host if host.control_plane else model.hosts["cp1"]
            configs[name] = render(
                model.cluster, as_first, Identity(name, tuple(facts.addresses)), "init"
            ).config
            files = survey.generate(
                Machine(),
                configs[name],
                {},
                list(installed.PATHS) if host.control_plane else ["kubelet"],
            )
            record = replace(
                facts.membership.record, adopted=adopted, written={} if adopted else files
            )
            flags = "".join(
                f" --{k}={v[0]}" for k, v in host.configs["join"].args("kubelet").items()
            )
            self.write(name, {f"/etc/kubernetes/pki/{file}": pem for file, pem in PKI.items()})
            self.write(name, {
                **{installed.PATHS[component]: text for component, text in files.items()},
                FLAGS: f'KUBELET_KUBEADM_ARGS="--node-ip={facts.addresses[0]}{flags}"\n',
                "/usr/lib/systemd/system/kubelet.service": UNIT,
                RECORD: record.text(),
            })  # fmt: skip
            shipped.write(self.tree(name), host.shipped)
        self.maps = survey.generate_shared(Machine(), configs["cp1"], proxy=True)
        self.view = Overview(
            nodes={n: ApiNode(f.addresses, n.startswith("cp")) for n, f in self.facts.items()},
            configmaps=ConfigMaps(self.maps),
            etcd=EtcdState(True, [EtcdMember(name) for name in model.cluster.control_plane]),
        )

    def machine(self, name):
        return Machine(str(self.folder / name))

    def tree(self, name):
        return self.machine(name).tree

    def write(self, name, files):
        write_tree(self.folder / name, files)

    def edit(self, name, path, old, new):
        text = self.tree(name).read(path)
        assert old in text
        self.write(name, {path: text.replace(old, new, 1)})

    def runs(self, name, component, **process):
        self.facts[name].processes[component] = Instance("", component, **process)

    def _facts(self, host, down, offline):
        name, tree = host.name, self.tree(host.name)
        named = file_search.of(host).observe(self.machine(name), keep=False)
        if name not in self.facts:
            return fresh(name, named=named)
        facts = self.facts[name]
        return replace(
            facts,
            membership=replace(facts.membership, record=read_record(tree)),
            files=node_files(self.machine(name), PATCH_FOLDER),
            named=replace(named, loaded=self.loaded.get(name, tree.read(keyring.PATH))),
            cluster=Overview("refused") if offline else self.view,
            api_fault="down" if name in down else "",
        )

    def plan(
        self, hosts=None, limit=None, down=(), offline=False, refusal="", vaulted=(), **changes
    ):
        model = inventory(hosts or self.hosts, **self.variables | changes)
        model = replace(model, cluster=replace(model.cluster, secrets=frozenset(vaulted)))
        assert not found(model.findings)
        facts = {name: self._facts(host, down, offline) for name, host in model.hosts.items()}
        inspection = Inspection(self.kubelets, refusal, stored=StoredPrefixes(self.stored))
        site = site_of(model, facts, limit, inspection=inspection)
        kubeadm = answering({survey.GenerateFiles: self._survey})
        return Result(planner.plan(site, replace(kubeadm, may_keep=True)), site.secrets())

    def _survey(self, name, question):
        made = question.serve(self.machine(name))
        assert not made.error
        return made

    def carry_out(self, result, steps=None, fault=""):
        """The nodes' own jobs. The ConfigMaps follow only the whole."""
        for step in result.restarts[:steps]:
            for name, request in step.jobs.items():
                settle = Mock(side_effect=Refusal(fault) if fault else None)
                with patch.multiple(restarts, restart=Mock(), settle=settle):
                    ended = request.serve(self.machine(name))
                assert ended.state == ("stuck" if fault else "done")
        if steps is None:
            self.maps.update({name: texts.after for name, texts in result.configmaps.items()})
