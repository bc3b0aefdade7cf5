"""Encrypted archives, as the programs age and tar judge them, and the archives of earlier releases."""

import contextlib
import io
import os
import pty
import random
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from functools import partial

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.lockstep.kubeadm.plugins.module_utils import archive
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.restore import replacement
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import pack, unpack
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import NodeFiles
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import STATIC_PODS
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import Plan
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.run import Run
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features import table as planners
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.backup import (
    age_password,
    planner,
    snapshot_file,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.backup import (
    archives as backups,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.restore.steps import Prepare
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model import keyring
from ansible_collections.lockstep.kubeadm.tools import binaries
from facts import answering, member, site_of
from support import PROJECT, found, inventory, read_tree, run

PASSWORD = b"open sesame"
ANSIBLE_VAULT = VaultLib([("default", VaultSecret(PASSWORD))])
VAULT = backups.Vault([b"another", PASSWORD], ANSIBLE_VAULT.decrypt)
INDEX = archive.Index("kubernetes", "sha256:ours", "https://lb:6443", "1.32.3", {}, {}, "/pki")
DATA = random.Random(1).randbytes(200_000)
RECIPIENT = "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"
# Made by the playbook's own step in release 0.1.0, of a real etcd. Their PEM files hold no keys.
RELEASED = sorted((PROJECT / "tests/cases/released/backups").iterdir())


@pytest.fixture(autouse=True)
def _age(monkeypatch):
    monkeypatch.setenv("PATH", f"{binaries.age()}:{os.environ['PATH']}")


def write_archive(target, data=DATA):
    archive.write(target, INDEX, {"etcd.db": io.BytesIO(data)})


def opened(path, identity=None, vault=VAULT):
    return backups.open_archive(backups.Source(str(path), identity and str(identity)), vault, None)


def new_key(folder, kind="age"):
    """The file of a private key, and its public key."""
    path = folder / f"{kind}-{len(list(folder.iterdir()))}"
    if kind == "age":
        run("age-keygen", "-o", path)
        return path, run("age-keygen", "-y", path).stdout.strip()
    run("ssh-keygen", "-t", kind, "-N", "", "-f", path)
    return path, path.with_suffix(".pub").read_text().strip()


def age_with_password(*words):
    """age reads a password only from a terminal."""
    ours, terminal = pty.openpty()
    command = ["setsid", "--ctty", "--wait", "age", *words]
    with subprocess.Popen(command, stdin=terminal, stderr=terminal) as process:
        os.close(terminal)
        # Reading fails once age has ended.
        with contextlib.suppress(OSError):
            while shown := os.read(ours, 1000):
                if b"passphrase" in shown:
                    os.write(ours, PASSWORD + b"\n")
    os.close(ours)
    assert process.returncode == 0


@pytest.fixture
def cheap(monkeypatch):
    monkeypatch.setattr(age_password, "_COST", 4)


def test_age_and_tar_open_an_archive_with_the_vault_password(tmp_path):
    path = backups.save(write_archive, tmp_path / "backups", password=PASSWORD)
    assert (path.name.endswith(".tar.gz.age"), path.stat().st_mode & 0o777) == (True, 0o600)
    age_with_password("-d", "-o", tmp_path / "clear", path)
    assert subprocess.check_output(["tar", "-xzOf", tmp_path / "clear", "etcd.db"]) == DATA


@pytest.mark.usefixtures("cheap")
@pytest.mark.parametrize("size", [0, 1, 65535, 65536, 65537, 131072])
def test_age_reads_a_last_chunk_of_any_size(tmp_path, size):
    with (tmp_path / "file").open("wb") as file:
        age_password.encrypt(io.BytesIO(DATA[:size]), file, PASSWORD)
    age_with_password("-d", "-o", tmp_path / "clear", tmp_path / "file")
    # age makes no file until it has a byte for it.
    assert read_tree(tmp_path).get("/clear", b"") == DATA[:size]


def test_an_archive_that_age_has_encrypted_is_opened(tmp_path):
    age_with_password("-p", "-o", tmp_path / "a.age", RELEASED[0])
    assert opened(tmp_path / "a.age").index == opened(RELEASED[0]).index


def test_each_recipient_opens_an_archive(tmp_path):
    keys = dict(new_key(tmp_path, kind) for kind in ("age", "ed25519", "rsa"))
    recipients = (
        inventory(backup_recipients=list(keys.values())).hosts["cp1"].settings.backup_recipients
    )
    path = backups.save(write_archive, tmp_path / "backups", recipients)
    for key in keys:
        assert (
            subprocess.check_output(f"age -d -i {key} {path} | tar -xzO etcd.db", shell=True)
            == DATA
        )
        assert opened(path, key).index.cluster == "kubernetes"


@pytest.mark.parametrize("kind", ["age", "ed25519"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n  " + data.replace(b"\n", b" \n  ").rstrip(),
        ANSIBLE_VAULT.encrypt,
    ],
)
def test_an_identity_as_people_save_it(tmp_path, kind, saved):
    key, recipient = new_key(tmp_path, kind)
    path = backups.save(write_archive, tmp_path / "backups", [recipient])
    key.write_bytes(saved(key.read_bytes()))
    assert opened(path, key).index.cluster == "kubernetes"


@pytest.mark.usefixtures("cheap")
def test_a_missing_or_wrong_key_is_named(tmp_path):
    key, recipient = new_key(tmp_path, "ed25519")
    other, _recipient = new_key(tmp_path)
    for_key = backups.save(write_archive, tmp_path / "one", [recipient])
    for_password = backups.save(write_archive, tmp_path / "two", password=b"forgotten")
    run("ssh-keygen", "-p", "-N", "a passphrase", "-f", key)
    for attempt, said in (
        (partial(opened, for_key), "add -e lockstep_backup_identity"),
        (partial(opened, for_key, other), "does not open it"),
        (partial(opened, for_key, key), "one with a passphrase"),
        (partial(opened, for_key, key.with_suffix(".pub")), "no private key"),
        (partial(opened, for_key, tmp_path / "none"), "none is not a file"),
        (partial(opened, for_password), "No vault password of this run"),
        (partial(opened, for_password, vault=None), "--vault-password-file"),
    ):
        with pytest.raises(Refusal, match=said):
            attempt()


@pytest.mark.usefixtures("cheap")
@pytest.mark.parametrize("to_recipient", [False, True])
def test_any_cut_or_changed_bit_is_refused(tmp_path, to_recipient):
    key, recipient = new_key(tmp_path)
    path = backups.save(write_archive, tmp_path / "b", [recipient] * to_recipient, PASSWORD)
    whole = path.read_bytes()
    payload = whole.index(b"\n", whole.index(b"\n--- ") + 1) + 17
    chance = random.Random(2)
    places = [*range(0, payload, 7), *chance.sample(range(len(whole)), 20), len(whole) - 1]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    cut = [whole[:at] for at in (*places, payload, payload + 65552)]
    for data in (*flipped, *cut, whole + b"\n"):
        path.write_bytes(data)
        with pytest.raises(Refusal):
            opened(path, key)


@pytest.mark.usefixtures("cheap")
@pytest.mark.parametrize("how", [{}, {"password": PASSWORD}, {"recipients": [RECIPIENT]}])
def test_a_backup_that_breaks_off_says_why_and_leaves_no_file(tmp_path, how):
    def fetch(target):
        target.write(DATA)
        raise Refusal("cp1 does not answer.")

    with pytest.raises(Refusal, match="cp1 does not answer"):
        backups.save(fetch, tmp_path, **how)
    with pytest.raises(Refusal, match="damaged"):
        backups.save(lambda target: target.write(DATA), tmp_path, **how)
    assert read_tree(tmp_path) == {}


@pytest.mark.usefixtures("cheap")
def test_an_archive_is_streamed_and_never_on_disk_in_the_clear(tmp_path):
    data = random.Random(3).randbytes(40 << 20)
    on_disk = []

    def fetch(target):
        write_archive(target, data)
        on_disk.extend(subprocess.check_output(["head", "-c18", p]) for p in tmp_path.iterdir())

    tracemalloc.start()
    opened(backups.save(fetch, tmp_path, password=PASSWORD))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (on_disk, peak < len(data) / 2) == ([b"age-encryption.org"], True)


def test_the_partial_file_of_a_killed_backup_is_deleted_by_a_later_one(tmp_path):
    for name in (".lockstep-old", ".lockstep-at-work", "notes"):
        (tmp_path / name).touch()
    for name in (".lockstep-old", "notes"):
        os.utime(tmp_path / name, (0, 0))
    path = backups.save(write_archive, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {".lockstep-at-work", "notes", path.name}


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.suffix)
def test_an_archive_of_an_earlier_release_reaches_the_nodes_whole(tmp_path, path):
    backup = opened(path)
    assert [key.name for key in backup.keyrings[keyring.PATH].keys()] == ["a", ""]  # noqa: SIM118
    stages = {host: replacement.Stage(backup.index, "/etcd", None, "") for host in ("cp1", "cp2")}

    def send(host, request):
        machine = Machine(str(tmp_path / host))
        tree = machine.tree
        request = unpack(pack(request))
        if isinstance(request, replacement.Stage):
            # etcd's image is only on real nodes.
            request._extract(tree, "/etcd.db")
            replacement.put_files(tree, request.index, "/kept")
        else:
            request.serve(machine)

    Prepare(backup, stages, {}).perform(Run(Plan("restore"), send, vault=VAULT))
    for host in stages:
        files = read_tree(tmp_path / host)
        assert files["/etc/kubernetes/pki/ca.key"] == b"-----BEGIN not a key\n"
        values = dict(snapshot_file.current_values(io.BytesIO(files["/etcd.db"])))
        assert values == {b"/registry/configmaps/default/kept": b"from 0.1.0"}


def backup_plan(has_vault_password=False, **variables):
    model = inventory({"cp1": {}}, **variables)
    pod = "spec: {containers: [{command: [program]}]}"
    facts = {"cp1": member(model, "cp1", files=NodeFiles(dict.fromkeys(STATIC_PODS, pod)))}
    site = site_of(model, facts)
    if has_vault_password:
        site = replace(site, play=replace(site.play, vault=VAULT))
    return planner.plan(site, answering())


@pytest.mark.parametrize("variables", [{}, {"backup_recipients": []}, {"backup_encrypt": True}])
def test_a_plain_archive_is_refused(variables):
    plan = backup_plan(**variables)
    assert (found(plan.findings), plan.steps) == ({("backup-unencrypted", "archive")}, [])
    assert found(inventory(allow=["backup-unencrypted"]).findings)


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"backup_encrypt": False, "has_vault_password": True}, "not encrypted"),
        ({"has_vault_password": True}, "vault's password"),
        (
            {"backup_recipients": RECIPIENT, "has_vault_password": True},
            "to lockstep_backup_recipients",
        ),
    ],
)
def test_the_plan_says_how_the_archive_is_protected(options, note):
    plan = backup_plan(**options)
    assert not found(plan.findings)
    assert note in plan.summaries[0].notes[0]


@pytest.mark.parametrize(
    "value",
    [
        "AGE-SECRET-KEY-1HIDDEN",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nHIDDEN",
        f"{RECIPIENT} {RECIPIENT}",
        7,
    ],
)
def test_what_is_no_public_key_is_refused_and_not_shown(value):
    findings = inventory(backup_recipients=[value]).findings
    assert found(findings) == {("variable-invalid", "lockstep_backup_recipients")}
    assert "HIDDEN" not in str(findings)


def test_a_mistyped_recipient_is_refused_in_the_plan():
    findings = backup_plan(backup_recipients=[RECIPIENT[:-1] + "q"]).findings
    assert found(findings) == {("variable-invalid", "lockstep_backup_recipients")}


@pytest.mark.usefixtures("cheap")
def test_only_recipients_need_pyrage(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrage", None)
    assert opened(backups.save(write_archive, tmp_path, password=PASSWORD)).index.cluster
    assert "pip install pyrage" in str(backup_plan(backup_recipients=[RECIPIENT]).findings)
    script = f"import sys, {planners.__name__}; print('pyrage' in sys.modules)"
    assert run(sys.executable, "-c", script).stdout == "False\n"
