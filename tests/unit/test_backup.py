"""Archives, and the plan of a restore for hosts that the lab cannot stage. The scenario lifetime has real ones."""

import base64
import hashlib
import io
import json
import random
import subprocess
import tarfile
import time
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils import archive
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features import backup
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.restore import replacement
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.certificates import (
    Certificates,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import NodeFiles
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import STATIC_PODS
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.named import (
    NamedFile,
    NamedFiles,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.backup import (
    archives as backups,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.restore import (
    planner,
    refusals,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.restore.site import (
    RestoreSite,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.restore.steps import (
    ReplaceData,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.shipping import (
    encryption_text,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model import keyring
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.config import ARGS
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling.steps import snapshot
from ansible_collections.lockstep.kubeadm.tools import pki
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from facts import answering, before_layout, fresh, member
from support import found, inventory, read_tree, write_tree

PKI, REFUSED = "/etc/kubernetes/pki", "restore-refused"
API = "kube-apiserver"
HOSTS = ("cp1", "cp2", "cp3", "w1")
INDEX = archive.Index(
    "kubernetes", "sha256:ours", "https://lb:6443", "1.32.3", {"cp1": "192.0.2.13"}, {}, PKI,
    made=1_800_000_000, files={f"{PKI}/ca.key": 0o600},
)  # fmt: skip
MEMBERS = {f"files{PKI}/ca.key": b"key", "etcd.db": random.Random(1).randbytes(3000)}


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def packed(index=INDEX, members=MEMBERS):
    target = io.BytesIO()
    archive.write(target, index, {name: io.BytesIO(data) for name, data in members.items()})
    return target.getvalue()


def repacked(change):
    with tarfile.open(fileobj=io.BytesIO(packed())) as tar:
        members = {entry.name: tar.extractfile(entry).read() for entry in tar}
    index = json.loads(members["backup.json"])
    change(index, members)
    with tarfile.open(fileobj=(target := io.BytesIO()), mode="w:gz") as tar:
        for name, data in (members | {"backup.json": json.dumps(index).encode()}).items():
            (entry := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return target.getvalue()


def test_tar_reads_an_archive(tmp_path):
    subprocess.run(["tar", "-xz", "-C", tmp_path], input=packed(), check=True)
    files = read_tree(tmp_path)
    digests = json.loads(files.pop("/backup.json"))["digests"]
    assert files == {f"/{name}": data for name, data in MEMBERS.items()}
    assert digests == {name: hashlib.sha256(data).hexdigest() for name, data in MEMBERS.items()}


def test_an_archive_is_refused_wherever_it_is_cut():
    whole = packed()
    for size in (*range(0, len(whole), 37), *range(len(whole) - 12, len(whole))):
        with pytest.raises(Refusal):
            archive.verify(io.BytesIO(whole[:size]))


def test_a_flipped_bit_is_refused_or_changes_nothing():
    whole, chance, refused = packed(), random.Random(2), 0
    index = archive.verify(io.BytesIO(whole))
    for _ in range(400):
        data = bytearray(whole)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        try:
            assert archive.verify(io.BytesIO(data)) == index
        except Refusal:
            refused += 1
    assert refused > 380


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index, members: index.update(format=2), "from a newer Lockstep"),
        (lambda index, members: index.pop("format"), "not a backup"),
        (lambda index, members: index.pop("server"), "backup.json is damaged"),
        (lambda index, members: index.update(server=None), "backup.json is damaged"),
        (lambda index, members: index.update(files=["a"]), "backup.json is damaged"),
        (
            lambda index, members: index["files"].update({"/etc/../root/x": 0}),
            "backup.json is damaged",
        ),
        (lambda index, members: members.pop("etcd.db"), "etcd.db is missing"),
        (lambda index, members: members.update({"etcd.db": b"other"}), "not as it was saved"),
        (lambda index, members: members.update({"files/root/x": b""}), "files/root/x"),
    ],
)
def test_what_is_not_as_it_was_saved(change, cause):
    with pytest.raises(Refusal, match=cause):
        archive.verify(io.BytesIO(repacked(change)))


def test_pruning_leaves_other_clusters_and_other_names(tmp_path):
    ours = [
        f"kubernetes-ours-2027010{day}T000000Z.tar.gz{('', '.vault', '.age')[day % 3]}"
        for day in range(1, 6)
    ]
    others = ["kubernetes-else-20260101T000000Z.tar.gz", f"{ours[0]}.keep", "notes"]
    write_tree(tmp_path, dict.fromkeys([*ours, *others], ""))
    # The newest stays even if its host's clock was behind.
    backups.prune(tmp_path / ours[1], INDEX, 3)
    assert {path.name for path in tmp_path.iterdir()} == {ours[1], *ours[3:], *others}


def test_files_that_other_files_name_are_packed_and_a_nodes_own_are_not(tmp_path):
    files = dict.fromkeys(
        (f"{PKI}/{n}" for n in ("ca.crt", "ca.key", "sa.key", "apiserver.key")), "-----BEGIN "
    )
    files |= {
        "/srv/api/admission.yaml": "path: /etc/api/hook.conf\nurls: [/healthz, /etc/shadow]\n",
        "/srv/api/hook.conf": "client-key: /etc/api/hook.key\nloop: /etc/api/admission.yaml",
        "/srv/api/hook.key": b"\xff\x00",
        "/srv/api/unnamed": "",
        "/etc/shadow": "",
        "/patches/ours.yaml": "",
        "/patches/etcd.yaml": "",
    }
    request = backup.Pack(
        "run", INDEX, False, ["/etc/api/admission.yaml", f"{PKI}/apiserver.key"],
        {"/etc/api": "/srv/api", PKI: PKI}, ["/etc/api/hook.key"], "/patches", "ours.yaml",
    )  # fmt: skip
    request.serve(Machine(str(write_tree(tmp_path, files))))
    path = tmp_path / "var/lib/lockstep/backup/run/archive"
    index, keys = archive.verify(io.BytesIO(path.read_bytes()))
    assert set(files) - set(index.files) == {
        f"{PKI}/apiserver.key",
        "/srv/api/unnamed",
        "/etc/shadow",
        "/patches/ours.yaml",
    }
    assert keys == {"/srv/api/hook.key": b"\xff\x00"}
    assert {
        name: data.read() for name, data in archive.contents(io.BytesIO(Path(path).read_bytes()))
    }["files/srv/api/hook.key"] == b"\xff\x00"


def test_keys_are_replaced_and_kept_and_other_files_only_filled_in(tmp_path):
    saved = {"/key": b"old", "/same-key": b"same", "/policy": b"old", "/missing": b"old"}
    index = replace(INDEX, files=dict.fromkeys(saved, 0o600), keys=["/key", "/same-key"])
    data = packed(index, {f"files{path}": text for path, text in saved.items()})
    write_tree(
        tmp_path,
        {
            "/var/lib/lockstep/restore/archive": data,
            "/key": "new",
            "/same-key": "same",
            "/policy": "new",
        },
    )
    for _again in range(2):
        replacement.put_files(Tree(str(tmp_path)), index, "/kept")
    after = {
        path: text for path, text in read_tree(tmp_path).items() if not path.startswith("/var")
    }
    assert after == saved | {"/policy": b"new", "/kept/files/key": b"new"}


def planned(new=(), index=INDEX, facts=None, listening=None, limit=HOSTS, **more):
    """`opened` and `api_server` change the archive and that manifest."""
    changes = more.pop("opened", {})
    api_server = more.pop("api_server", "")
    settings = {"control_plane_endpoint": "lb", "confirm": "lb:6443"} | more
    model = inventory({name: {} for name in HOSTS}, **settings)
    pod = yaml.dump({"spec": {"containers": [{"command": ["etcd", "--name=first"]}]}})
    files = NodeFiles(dict.fromkeys(STATIC_PODS, pod))
    seen = {
        name: fresh(name) if name in new else member(model, name, files=files) for name in HOSTS
    }
    seen |= {name: change(seen[name]) for name, change in (facts or {}).items()}
    recorded = member(inventory(control_plane_endpoint="lb"), "cp1").membership.record.settings
    index = replace(
        index, settings=recorded | index.settings, digests=index.digests or {"etcd.db": "0"}
    )
    opened = backups.Opened(backups.Source("a.tar.gz"), index, **changes)
    site = before_layout(model, seen, limit)
    layout = refusals.lay_out(opened, model.cluster, model.hosts, seen, limit)
    answers = {
        replacement.ReadManifests: lambda host, _question: {
            "etcd": pod if host == "cp1" else "",
            API: api_server,
        },
        replacement.FindListening: listening or {},
    }
    site = RestoreSite(**vars(site) | {"layout": layout}, archive=opened)
    return planner.plan(site, answering(answers))


def with_membership(**changes):
    return lambda facts: replace(facts, membership=replace(facts.membership, **changes))


def expired(facts):
    pems = {f"{PKI}/apiserver.crt": pki.issue("CN=apiserver", days=1).pem}
    return replace(facts, certificates=Certificates(PKI, pems), time=time.time() + 2 * 86400)


def test_a_survivor_and_two_fresh_hosts_become_one_etcd():
    plan = planned(new=("cp2", "cp3"))
    assert not found(plan.findings)
    prepare, stop = plan.steps[:2]
    assert (list(prepare.rebuilds), stop.hosts) == (["cp2", "cp3"], ["cp1"])
    clusters = {stage.member.cluster for stage in prepare.stages.values()}
    assert clusters == {
        "first=https://192.0.2.13:2380,cp2=https://192.0.2.23:2380,cp3=https://192.0.2.33:2380"
    }
    assert len({(s.member.token, s.member.revision) for s in prepare.stages.values()}) == 1


def test_data_of_two_ages_is_never_started():
    assert planned().steps[1].way_back
    assert not planned(facts={"cp2": with_membership(restoring=True)}).steps[1].way_back


@pytest.mark.parametrize(
    ("options", "code", "subject"),
    [
        (
            {"new": HOSTS[:3], "facts": {"w1": with_membership(fingerprint="sha256:else")}},
            REFUSED,
            "cluster",
        ),
        ({"new": HOSTS, "cluster_ca": "sha256:" + "1" * 64}, REFUSED, "cluster"),
        ({"facts": {"cp2": with_membership(fingerprint=None, state="foreign")}}, REFUSED, "cp2"),
        ({"index": replace(INDEX, version="1.33.0")}, REFUSED, "version"),
        ({"index": replace(INDEX, version="1.30.9")}, REFUSED, "version"),
        ({"index": replace(INDEX, stacked=False)}, REFUSED, "etcd"),
        ({"index": replace(INDEX, digests={"files/a": ""})}, REFUSED, "etcd"),
        ({"control_plane_endpoint": "other"}, REFUSED, "endpoint"),
        ({"new": ["cp3"], "index": replace(INDEX, files={})}, REFUSED, "ca"),
        (
            {"new": ["cp3"], "service_subnet": "10.97.0.0/16"},
            "change-refused",
            "networking.serviceSubnet",
        ),
        ({"listening": {"https://192.0.2.93:2390": "cp9"}}, REFUSED, "cp9"),
        ({"confirm": None}, REFUSED, "confirm"),
        ({"confirm": "other:6443"}, REFUSED, "confirm"),
        ({"limit": ["cp1", "cp2", "w1"]}, REFUSED, "cp3"),
        ({"facts": {"cp2": expired}}, REFUSED, "cp2"),
    ],
)
def test_what_a_restore_refuses(options, code, subject):
    assert found(planned(**options).findings) == {(code, subject)}


def test_a_backup_from_before_an_upgrade_is_taken_with_a_warning():
    plan = planned(index=replace(INDEX, version="1.31.4"))
    assert (found(plan.findings), found(plan.findings, "warning")) == (
        set(),
        {("version-skew", "backup")},
    )


def test_snapshots_can_be_switched_off_but_not_beside_a_timer():
    assert [len(snapshot(inventory(etcd_snapshots=n).hosts["cp1"])) for n in (0, 1)] == [0, 1]
    findings = inventory(etcd_snapshots=0, backup_seconds=60).findings
    assert found(findings) == {("variable-conflict", "lockstep_backup_seconds")}


def test_other_members_are_sought_on_the_ports_of_the_inventory_and_of_the_backup():
    then = {ARGS: {"etcd": {"initial-advertise-peer-urls": ["https://[2001:db8::1]:2391"]}}}
    index = replace(INDEX, control_plane={"cp9": "192.0.2.93"}, settings=then)
    now = {"etcd": {"listen-peer-urls": "https://0.0.0.0:2390"}}
    asked = []
    planned(index=index, extra_args=now, listening=lambda _host, search: asked.append(search) or {})
    (search,) = asked
    assert (search.addresses, search.ports) == ({"cp9": "192.0.2.93"}, [2380, 2390, 2391])


def test_a_member_that_is_restored_may_listen():
    listening = {"https://10.9.9.9:2390": "first", "https://192.0.2.23:2380": "renamed"}
    assert not found(planned(listening=listening).findings)


def test_a_node_whose_name_a_fresh_host_has_taken_must_not_listen():
    index = replace(INDEX, control_plane={"cp2": "192.0.2.99"})
    plan = planned(new=["cp2"], index=index, listening={"https://192.0.2.99:2380": "cp2"})
    assert found(plan.findings) == {(REFUSED, "cp2")}


def key(name, letter, provider="secretbox"):
    return keyring.Key(provider, name, base64.b64encode(letter.encode() * 32).decode())


OLD, NEW, CBC = key("old", "o"), key("new", "n"), key("cbc", "c", "aescbc")
IDENTITY, OWN_FILE = keyring.IDENTITY, "/srv/keys.yaml"


def stated(*keys):
    return [{"name": key.name, "secret": key.secret} for key in keys]


def archive_with(*keys, path=keyring.PATH):
    return {"keyrings": {path: keyring.read(encryption_text(keys))}}


def snapshot_with(key, resource="secrets"):
    value = b""
    if key != IDENTITY:
        cipher = Cipher(algorithms.AES(base64.b64decode(key.secret)), modes.CBC(bytes(16)))
        value = key.prefix.encode() + bytes(16) + cipher.encryptor().update(b"k8s\0" + bytes(12))
    return {"samples": [backups.Sample(resource, key.prefix, b"/registry/a", value)]}


def nodes_with(*keys, path=keyring.PATH, only=HOSTS[:3], others=()):
    """The options for API servers that read these keys. Hosts that are not in `only` have `others`."""
    pod = {
        "containers": [
            {
                "command": [API, f"--encryption-provider-config={path}"],
                "volumeMounts": [{"name": "keys", "mountPath": path}],
            }
        ],
        "volumes": [{"name": "keys", "hostPath": {"path": path}}],
    }

    def having(own):
        file = NamedFile(path, path, text=encryption_text(own) if own else None)
        return lambda facts: replace(facts, named=NamedFiles({API: {path: file}}))

    facts = {name: having(keys if name in only else others) for name in HOSTS[:3]}
    return {"api_server": yaml.dump({"spec": pod}), "facts": facts}


@pytest.mark.parametrize(
    ("opened", "options", "said"),
    [
        (snapshot_with(CBC), nodes_with(NEW, IDENTITY), "add cbc to the end of lockstep_encryption_keys"),
        (snapshot_with(CBC), nodes_with(key("cbc", "x", "aescbc"), path=OWN_FILE), "another secret"),
        (snapshot_with(CBC), nodes_with(CBC, path=OWN_FILE, only=["cp1"], others=[NEW]), "add cbc to /srv/keys.yaml"),
        (snapshot_with(CBC, "configmaps"), nodes_with(CBC, IDENTITY), "configmaps that are stored with the key cbc"),
        (snapshot_with(IDENTITY), nodes_with(NEW, path=OWN_FILE), "add `identity: {}`"),
        (snapshot_with(IDENTITY), nodes_with(path=OWN_FILE), "cannot be read as an encryption file"),
        (snapshot_with(CBC), {}, "run site before the restore"),
        (archive_with(OLD, IDENTITY), {}, "as it is in the archive's files/etc/kubernetes/lockstep/encryption.yaml"),
        (archive_with(OLD, IDENTITY), {"new": HOSTS[:3]}, "put old into lockstep_encryption_keys"),
        (archive_with(OLD, IDENTITY), nodes_with(NEW, IDENTITY, path=OWN_FILE), "add old to /srv/keys.yaml"),
        ({}, nodes_with(NEW, path=OWN_FILE), "stored in the clear"),
    ],
)  # fmt: skip
def test_data_that_the_api_servers_could_not_read_is_refused(opened, options, said):
    findings = planned(opened=opened, **options).findings
    assert found(findings) == {(REFUSED, "encryption")}
    assert said in "\n".join(map(str, findings))


@pytest.mark.parametrize(
    ("opened", "options", "written"),
    [
        (snapshot_with(CBC), nodes_with(NEW, CBC, IDENTITY), None),
        (snapshot_with(IDENTITY, "configmaps"), nodes_with(NEW, path=OWN_FILE), None),
        (archive_with(OLD, IDENTITY), nodes_with(NEW, IDENTITY), None),
        (archive_with(OLD, IDENTITY), {"new": HOSTS[:3], "encryption_keys": stated(NEW)}, None),
        (snapshot_with(IDENTITY), nodes_with() | {"encryption_keys": stated(NEW)}, (NEW, IDENTITY)),
        (
            archive_with(CBC, path=OWN_FILE),
            nodes_with(NEW, IDENTITY) | {"encryption_keys": stated(NEW)},
            (NEW, CBC, IDENTITY),
        ),
    ],
)
def test_the_encryption_file_is_written_only_if_the_data_needs_it(opened, options, written):
    plan = planned(opened=opened, **options)
    assert not found(plan.findings)
    (step,) = (step for step in plan.steps if isinstance(step, ReplaceData))
    expected = {keyring.PATH: encryption_text(written)} if written else {}
    assert [request.keys for request in step.requests.values()] == [expected] * 3
