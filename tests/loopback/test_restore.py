"""Snapshots of a real etcd, with what real API servers have encrypted in them."""

import base64
import json
import os
import shutil
import socket
import sys
from functools import partial
from pathlib import Path

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils import archive
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import snapshot_timer
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features import backup
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.restore import (
    rebuild,
    replacement,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.admin import Admin
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import SNAPSHOTS, Etcd
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.urls import fault_of
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.certificates import (
    Certificates,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    ADMIN_CONF,
    CA,
    manifest,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.backup import (
    archives as backups,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.backup import snapshot_file
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.restore import (
    keys,
    snapshots,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model import keyring
from ansible_collections.lockstep.kubeadm.tools import binaries
from control_plane import free_port, until
from facts import member
from support import inventory, run, write_tree

SECRETS = "/api/v1/namespaces/default/secrets"
# Each resource has another provider.
PROVIDERS = {"secrets": "secretbox", "serviceaccounts": "aescbc", "podtemplates": "aesgcm"}


def encryption_file(letter="a", **letters):
    entries = []
    for resource, provider in PROVIDERS.items():
        secret = base64.b64encode(letters.get(resource, letter).encode() * 32).decode()
        providers = [{provider: {"keys": [{"name": "one", "secret": secret}]}}, {"identity": {}}]
        entries.append({"resources": [resource], "providers": providers})
    return json.dumps(keyring.document([]) | {"resources": entries})


@pytest.fixture(scope="module")
def server(plane):
    (plane.folder / "keys.json").write_text(encryption_file())
    flags = (f"--encryption-provider-config={plane.folder}/keys.json", "--watch-cache=false")
    started = plane.api_server("keyed", *flags).wait()
    started.kubectl("create", "secret", "generic", "kept", "--from-literal=a=b")
    started.kubectl("create", "serviceaccount", "kept")
    template = {"spec": {"containers": [{"name": "a", "image": "a"}]}}
    started.create(
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}, "template": template}
    )
    for namespace, ca in (("kube-system", "OUR CA"), ("default", "A CA THAT WE MANAGE")):
        started.kubectl(
            "create",
            "configmap",
            "kube-root-ca.crt",
            f"-n{namespace}",
            f"--from-literal=ca.crt={ca}",
        )
    return started


@pytest.fixture
def machine(server, plane, tmp_path):
    files = {
        ADMIN_CONF: server.admin_conf(),
        manifest("kube-apiserver"): f"- --etcd-servers={plane.etcd}\n",
    }
    return Machine(str(write_tree(tmp_path, files)))


def opened(path, ca="OUR CA"):
    model = inventory()
    facts = {"cp1": member(model, "cp1", certificates=Certificates("/pki", {CA: ca}))}
    open_snapshot = partial(snapshots.as_archive, model.cluster, facts)
    return backups.open_archive(backups.Source(str(path)), None, open_snapshot)


def test_a_snapshot_is_read_as_etcd_serves_it(machine):
    api = Admin(machine)
    for number in range(60):
        data = {"a": base64.b64encode(os.urandom(number * 300)).decode()}
        api.write("POST", SECRETS, {"metadata": {"name": f"s{number}"}, "data": data})
    for number in range(0, 60, 3):
        api.delete(f"{SECRETS}/s{number}")
        api.write("PATCH", f"{SECRETS}/s{number + 1}", {"data": {"b": "Yg=="}})
    api.write("POST", SECRETS, {"metadata": {"name": "s0"}})
    etcd = Etcd(machine)
    with machine.tree.open(etcd.snapshot(1)) as file:
        read = [pair for pair in snapshot_file.current_values(file) if b"/secrets/" in pair[0]]
    served = [
        (f"/registry/secrets/{path}".encode(), value) for path, value in etcd.values("secrets/")
    ]
    assert sorted(read) == served
    assert len(served) == 42


def test_a_key_is_known_by_its_secret_and_not_by_its_name(machine):
    snapshot = opened(machine.tree.real(Etcd(machine).snapshot(1)))

    def unreadable(ring):
        return {need.resource for need in keys.unmet_needs(snapshot, ring)}

    assert unreadable(keyring.read(encryption_file())) == set()
    assert unreadable(keyring.Keyring()) == set(PROVIDERS)
    for resource in PROVIDERS:
        assert unreadable(keyring.read(encryption_file(**{resource: "b"}))) == {resource}


def test_a_snapshot_is_sent_as_an_archive_if_it_is_whole_and_ours(machine):
    path = Path(machine.tree.real(Etcd(machine).snapshot(1)))
    snapshot = opened(path)
    with snapshot.stream(None) as stream:
        assert archive.verify(stream)[0] == snapshot.index
    with pytest.raises(Refusal, match="another's"):
        opened(path, "A CA THAT WE MANAGE")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(Refusal, match="cut short"):
        opened(path)


def test_an_upgrades_snapshot_outlasts_the_timer_and_later_runs(machine, tmp_path):
    way_back = Path(machine.tree.real(backup.SaveUpgradeSnapshot("1.33.4").serve(machine)))
    assert opened(way_back).index.made == pytest.approx(way_back.stat().st_mtime, abs=10)
    # As if it were the oldest.
    way_back = way_back.rename(
        way_back.with_name("etcd-20200101T000000Z" + way_back.name.partition("Z")[2])
    )
    shutil.copy(way_back, way_back.with_name("etcd-20210101T000000Z.db"))

    (tmp_path / "timer.pyz").write_bytes(snapshot_timer.program())
    script = "from lockstep.kube.etcd import *; print(Etcd(Machine(sys.argv[1])).snapshot(1))"
    with_program = f"import sys; sys.path.insert(0, '{tmp_path}/timer.pyz'); {script}"
    timers = Path(run(sys.executable, "-I", "-c", with_program, machine.tree.root).stdout.strip())
    second_attempt = Path(machine.tree.real(backup.SaveUpgradeSnapshot("1.33.4").serve(machine)))
    assert set(machine.tree.names(SNAPSHOTS)) == {way_back.name, timers.name, second_attempt.name}

    for version in ("1.33.5", "1.34.3"):
        backup.SaveUpgradeSnapshot(version).serve(machine)
    assert way_back.exists()
    backup.SaveUpgradeSnapshot("1.35.0").serve(machine)
    assert (way_back.exists(), second_attempt.exists()) == (False, False)


def test_a_member_is_found_on_any_port(plane, tmp_path):
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    plane.start(
        "live", binaries.etcd(), "--name=live", f"--data-dir={tmp_path}/data",
        f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=live={peers}", f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
    )  # fmt: skip
    until(lambda: not fault_of(Machine(), f"{clients}/health"), "etcd")
    with socket.create_server(("127.0.0.1", 0)) as left_out:
        url = f"https://127.0.0.1:{left_out.getsockname()[1]}"
        files = {
            manifest("kube-apiserver"): f"- --etcd-servers={clients}\n",
            manifest("etcd"): f"- --initial-advertise-peer-urls={url}\n",
        }
        machine = Machine(str(write_tree(tmp_path, files)))
        search = replacement.FindListening({"cp9": "127.0.0.1"}, [])
        assert search.serve(machine) == {url: "cp9", peers: "live"}


def test_secrets_of_the_largest_size_are_read(machine):
    api = Admin(machine)
    data = {"a": base64.b64encode(bytes(1 << 20)).decode()}
    for number in range(100):
        api.write("POST", SECRETS, {"metadata": {"name": f"large{number}"}, "data": data})
    rebuild.read_secrets(api)

    # One that the API server has no key for, before all the others.
    damaged = {"key": b"/registry/secrets/a/a", "value": b"k8s:enc:secretbox:v1:lost:"}
    Etcd(machine)._call(
        "kv/put", **{name: base64.b64encode(v).decode() for name, v in damaged.items()}
    )
    with pytest.raises(Refusal, match=r"cannot be read.*secrets/a/a"):
        rebuild.read_secrets(api)
