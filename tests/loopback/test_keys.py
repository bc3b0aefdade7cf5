"""Stored keys, tokens and charts, against real API servers, etcd and helm."""

import base64
import json
import os
from dataclasses import replace

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils import processes
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import guards
from ansible_collections.lockstep.kubeadm.plugins.module_utils.commands import parse_flags
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.encryption import (
    RewriteSecrets,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.network.charts import (
    InstallChart,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube import etcd, lock
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.admin import Admin
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import (
    named,
    tokens,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    ADMIN_CONF,
    manifest,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.observed import Instance
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.stored import ReadStored
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import credentials, manifests
from ansible_collections.lockstep.kubeadm.tools import binaries
from support import found, inventory, run, write_tree

API, PREFIX = "kube-apiserver", "k8s:enc:secretbox:v1:a:"
KEY = {"name": "a", "secret": base64.b64encode(b"a" * 32).decode()}
DAEMON_SET = """apiVersion: apps/v1
kind: DaemonSet
metadata: {name: net, annotations: {own: "{{ .Values.own }} {{ randAlpha 9 }}"}}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}
"""


@pytest.fixture(scope="module")
def servers(plane):
    """One that stores in the clear, and one with a key and another issuer that it also accepts."""
    (text,) = inventory(encryption_keys=[KEY]).hosts["cp1"].shipped.values()
    (plane.folder / "keys.yaml").write_text(text)
    flags = (
        f"--encryption-provider-config={plane.folder}/keys.yaml",
        "--service-account_issuer=other",
    )
    started = plane.api_server("clear"), plane.api_server("keyed", *flags)
    return [server.wait() for server in started]


@pytest.fixture
def machine(servers, plane, tmp_path):
    files = {ADMIN_CONF: servers[1].admin_conf(), manifest(API): f"- --etcd-servers={plane.etcd}\n"}
    return Machine(str(write_tree(tmp_path, files)))


def test_secrets_are_rewritten_until_etcd_has_none_in_the_clear(
    servers, machine, plane, monkeypatch
):
    monkeypatch.setattr(etcd, "_PAGE", 2)
    secrets = [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": f"s{n}"}, "immutable": True}
        for n in range(5)
    ]
    servers[0].create(*secrets[:4])
    servers[1].create(secrets[4])
    assert ReadStored(False, PREFIX).serve(machine).prefixes == {"secrets": ["", PREFIX]}
    leader = guards.Leader(
        "cp1", {}, lock.Claim("a", lock.observe(machine, Admin(machine)).version, 60), 10
    )
    assert RewriteSecrets(leader, [""]).serve(machine) == 4
    raw = run(
        binaries.etcd().with_name("etcdctl"),
        f"--endpoints={plane.etcd}",
        "get",
        "/registry/secrets/",
        "--prefix",
        "-wjson",
    )
    assert [base64.b64decode(e["value"])[: len(PREFIX)] for e in json.loads(raw.stdout)["kvs"]] == [
        PREFIX.encode()
    ] * 5
    assert etcd.Etcd(machine).all_begin_with("secrets/", PREFIX)
    assert not etcd.Etcd(machine).all_begin_with("secrets/", "k8s:enc:secretbox:v1:b:")
    assert (
        ReadStored(True).serve(machine).prefixes.items()
        >= {"secrets": [PREFIX], "namespaces": [""]}.items()
    )
    with pytest.raises(Refusal, match="5 of the Secrets could not be rewritten"):
        RewriteSecrets(leader, [PREFIX]).serve(machine)


def test_a_token_is_tried_on_each_server_and_keys_have_the_servers_own_ids(servers, machine, plane):
    assert tokens.TakeToken().serve(machine) == ""
    servers[0].kubectl("-nkube-system", "create", "serviceaccount", "default")
    urls, token = {server.name: server.url for server in servers}, tokens.TakeToken().serve(machine)
    assert tokens.TryToken(token, urls).serve(machine) == {"clear": 200, "keyed": 200}
    file = named.NamedFile("", text=(plane.folder / "serving.key").read_text())
    assert [keys.signs for keys in tokens.keys_of(machine, urls).values()] == [
        *credentials._key_ids([file])
    ] * 2


def test_what_a_server_has_loaded_is_known_after_its_file_has_changed(
    servers, machine, plane, monkeypatch
):
    (process,) = [p for p in processes.find(API) if p.pid == servers[1].process.pid]
    monkeypatch.setattr(processes, "find", lambda program: [process])
    file_search, file = named.FileSearch({API: {}}, {API: {}}), plane.folder / "keys.yaml"
    first = file.read_text()
    assert parse_flags(process.argv)["service-account-issuer"] == ["test", "other"]
    assert (
        named.newer_files(machine, API, process),
        file_search.observe(machine, keep=True).loaded,
    ) == ([], first)
    write_tree(machine.tree.root, {"elsewhere/keys.yaml": "other"})
    moved = named.FileSearch({API: {}}, {API: {str(file): "/elsewhere/keys.yaml"}}).observe(
        machine, False
    )
    assert moved.with_moved({API: Instance("", API)})[API].newer_files == [str(file)]
    # As a copy that keeps its old time.
    file.write_text("changed")
    os.utime(file, (0, 0))
    seen = file_search.observe(machine, keep=True)
    assert (named.newer_files(Machine(), API, process), seen.loaded) == ([str(file)], first)
    assert (
        seen.files[API][str(file)].text,
        seen.files[API][str(plane.folder / "serving.key")].text,
    ) == ("changed", None)
    assert {own.text for own in file_search.audit(machine).files[API].values()} == {None}
    assert file_search.observe(Machine(str(plane.folder)), keep=False).loaded is None


def test_a_chart_is_pending_until_its_release_has_these_inputs(
    servers, machine, tmp_path, monkeypatch
):
    write_tree(
        tmp_path / "net",
        {"Chart.yaml": "apiVersion: v2\nname: net\nversion: 1.0.0", "templates/a.yaml": DAEMON_SET},
    )
    api, path = Admin(machine), os.environ["PATH"]

    def loaded(own, chart=f"{tmp_path}/net"):
        model, out = (
            inventory(
                network_charts=[
                    {"name": "net", "chart": chart, "namespace": "net", "values": {"own": own}}
                ]
            ),
            [],
        )
        return manifests.load(model.cluster, model.hosts["cp1"], out), out

    monkeypatch.setenv("PATH", f"{binaries.helm().parent}:{path}")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert found(loaded("a", f"{tmp_path}/absent")[1]) == {("network-plugin", "net")}
    (first,), (same,), (other,) = (loaded(own)[0] for own in ("a", "a", "{{ b }}"))
    assert first.differences(machine, api) == ["net/net"]
    request = InstallChart(first.chart, 60, machine.tree.real(ADMIN_CONF))
    assert request.serve(machine)
    assert (same.differences(machine, api), other.differences(machine, api)) == (None, [])
    replace(request, chart=other.chart).serve(machine)
    assert api.get(first.workloads[0].path)["metadata"]["annotations"]["own"].startswith("{{ b }} ")
    assert (
        run(
            "helm",
            "upgrade",
            "net",
            tmp_path / "net",
            "-nnet",
            "--reuse-values",
            f"--kubeconfig={request.kubeconfig}",
        ).returncode
        == 0
    )
    assert other.differences(machine, api) == []
