"""Changes of keys, against a model of what API servers and etcd do with them."""

import base64
from dataclasses import replace

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.facts import NodeFiles
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.inspection import Inspection
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.named import (
    NamedFile,
    NamedFiles,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.stored import StoredPrefixes
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import (
    disruptions,
    encryption,
    reading,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import Summary
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.keyring import PATH
from facts import member, site_of
from hypothesis import given, settings
from hypothesis import strategies as st
from support import found, inventory

API, PLANES, CLEAR = "kube-apiserver", ("cp1", "cp2", "cp3"), "identity"


def secret(name):
    return base64.b64encode(name.encode().ljust(32, b"!")).decode()


def file_of(*names, resources=("secrets",)):
    """A name that begins with c is a key of aescbc. After a slash stands another secret."""
    providers = [
        {CLEAR: {}}
        if name == CLEAR
        else {provider(name): {"keys": [{"name": name.split("/")[0], "secret": secret(name)}]}}
        for name in names
    ]
    return yaml.dump({"resources": [{"resources": list(resources), "providers": providers}]})


def provider(name):
    return "aescbc" if name.startswith("c") else "secretbox"


def names_in(text):
    if not text:
        return [CLEAR]
    providers = (
        entry for own in yaml.safe_load(text)["resources"][0]["providers"] for entry in own.items()
    )
    return [key["name"] for kind, own in providers for key in own.get("keys", [{"name": kind}])]


def prefix(name):
    return "" if name == CLEAR else f"k8s:enc:{provider(name)}:v1:{name}:"


def site(running, stored, keys=(), path=PATH, on_disk=None, resource="secrets"):
    """`running` has each API server's file: empty for none, and None if it is not known."""
    stated = [{"name": name.split("/")[0], "secret": secret(name)} for name in keys]
    model = inventory({n: {} for n in running}, control_plane_endpoint="lb", encryption_keys=stated)
    facts = {}
    for name, text in running.items():
        command = [API, *([] if text == "" else [f"--encryption-provider-config={path}"])]
        files = NodeFiles({API: yaml.dump({"spec": {"containers": [{"command": command}]}})})
        named = NamedFiles(
            {API: {path: NamedFile(path, path, "digest", on_disk or text)}}, loaded=text
        )
        facts[name] = member(model, name, files=files, named=named)
    return site_of(
        model,
        facts,
        inspection=Inspection(stored=StoredPrefixes({resource: sorted(map(prefix, stored))})),
    )


class World:
    """Any server may write at any moment, and every server must be able to read all that is stored."""

    def __init__(self, first):
        self.running, self.stored = dict.fromkeys(PLANES, first), {names_in(first)[0]}

    def restart(self, name, text):
        self.running[name] = text
        self.stored |= {names_in(own)[0] for own in self.running.values()}
        assert all(self.stored <= set(names_in(own)) for own in self.running.values()), self.running

    def acts(self, staging, keys):
        ordinary = staging.along if keys else dict.fromkeys(PLANES, "")
        for stage in (*staging.before, ordinary, *staging.after):
            if isinstance(stage, encryption.Rewrite):
                yield None, stage
            else:
                # A stage before the ordinary roll gives no API server a flag.
                own = ((n, text) for n, text in stage.items() if keys or self.running[n])
                yield from ((n, text) for n, text in own if text != self.running[n])

    def run(self, keys, killed_after=None):
        out = []
        staging = encryption.staging(site(self.running, self.stored, keys), out)
        if found(out) - {("protection-removed", "encryption")}:
            return False
        for number, (name, act) in enumerate(self.acts(staging, keys)):
            if number == killed_after:
                break
            if name:
                self.restart(name, act)
            else:
                self.stored = {own for own in self.stored if prefix(own) not in act.former} | {
                    act.key
                }
        return True


KEYS = st.lists(st.sampled_from("abd"), unique=True)


@settings(max_examples=40)
@given(
    st.sampled_from(["", file_of("a"), file_of("cbc", CLEAR)]),
    st.lists(st.tuples(KEYS, st.none() | st.integers(0, 9)), max_size=5),
    KEYS,
)
def test_no_sequence_of_inventories_and_kills_makes_a_secret_unreadable(first, runs, last):
    world = World(first)
    for keys, killed_after in runs:
        world.run(keys, killed_after)
    # There is always a way to the last inventory: with all keys, and then without the others.
    assert world.run([*last, *(name for name in "abd" if last and name not in last)])
    assert world.run(last)
    assert world.stored == {(last or [CLEAR])[0]}
    assert [names_in(text) for text in world.running.values()] == [[*last, CLEAR]] * 3


def test_a_run_that_is_killed_just_before_the_rewrite_is_finished():
    world = World("")
    world.run(["a"], killed_after=6)
    assert world.stored == {"a", CLEAR}
    world.run(["a"])
    assert world.stored == {"a"}


def test_the_stages_are_no_more_than_needed():
    def stages(running, stored, keys):
        made = encryption.staging(site(running, stored, keys), [])
        return [
            names_in(s["cp1"]) if isinstance(s, dict) else "rewrite"
            for s in (*made.before, made.along, *made.after)
            if s
        ]

    assert stages(dict.fromkeys(PLANES, ""), [CLEAR], "a") == [
        [CLEAR, "a"],
        ["a", CLEAR],
        "rewrite",
    ]
    assert stages({"cp1": ""}, [CLEAR], "a") == [["a", CLEAR], "rewrite"]
    assert stages(dict.fromkeys(PLANES, file_of("a", CLEAR)), ["a"], "a") == [["a", CLEAR]]
    assert stages(dict.fromkeys(PLANES, file_of("a", CLEAR)), ["a"], "") == [
        [CLEAR, "a"],
        "rewrite",
    ]


@pytest.mark.parametrize(
    ("running", "stored", "keys", "says"),
    [
        (file_of("a"), [], ["b"], "does not have it"),
        (file_of("b", "a"), ["a", "b"], ["b"], "does not have it"),
        (file_of("a"), ["a"], ["a/other"], "another secret"),
        (None, ["a"], ["b"], "does not have it"),
        (
            file_of("a", CLEAR, resources=["secrets", "configmaps"]),
            ["a"],
            ["a"],
            "writes configmaps",
        ),
    ],
)
def test_a_key_that_is_needed_cannot_leave_the_inventory(running, stored, keys, says):
    out = []
    encryption.staging(site(dict.fromkeys(PLANES, running), stored, keys), out)
    assert (found(out), says in out[0].message) == ({("change-unsafe", "a")}, True)


def test_nothing_is_dropped_while_etcd_cannot_be_read():
    out, known = [], site(dict.fromkeys(PLANES, file_of("b", "a")), ["b"], ["b"])
    encryption.staging(
        replace(known, inspection=Inspection(stored=StoredPrefixes(error="down"))), out
    )
    assert found(out) == {("unverified", "encryption")}


@pytest.mark.parametrize(
    ("running", "stored", "new", "says"),
    [
        (file_of("a"), ["a"], file_of("a", "b"), ""),
        (file_of("a", "b"), ["a"], file_of("b", "a"), ""),
        (file_of("b", "a"), ["b"], file_of("b"), ""),
        (None, ["a"], file_of("a", "b"), ""),
        (file_of("a"), ["a"], file_of("b", "a"), "second place"),
        (None, ["a"], file_of("b", "a"), "second place"),
        (file_of("b", "a"), ["a", "b"], file_of("b"), "keep a behind"),
        (file_of("b", "a"), ["a", "b"], file_of("b", "a/other"), "keep a behind"),
        (file_of("a", CLEAR), ["a", CLEAR], file_of("a"), "keep identity behind"),
        (file_of("a"), ["a"], file_of("a", CLEAR, resources=["*.*"]), "second place"),
        (file_of("a"), ["a"], file_of("a", resources=["configmaps"]), "keep a behind"),
    ],
)
def test_a_users_own_file_may_change_only_by_safe_steps(running, stored, new, says):
    own = site(dict.fromkeys(PLANES, running), stored, path="/k.yaml", on_disk=new)
    views = {name: reading.as_it_is(own.members[name]) for name in PLANES}
    fixes = [f.fix for f in encryption.of_own_file(own, views) if f.severity == "error"]
    assert any(says in fix for fix in fixes) if says else fixes == []
    assert encryption.question(own)


def test_an_etcd_that_cannot_be_read_stops_no_run_that_leaves_the_keys_alone():
    out, known = [], site(dict.fromkeys(PLANES, file_of("a", CLEAR)), ["a"], ["a"])
    encryption.staging(
        replace(known, inspection=Inspection(stored=StoredPrefixes(error="down"))), out
    )
    assert [finding.severity for finding in out] == ["warning"]


def test_a_file_that_was_touched_still_has_the_secret_that_must_stay():
    out, touched = [], site(dict.fromkeys(PLANES), ["a"], ["a/other"], on_disk=file_of("a"))
    encryption.staging(touched, out)
    assert found(out) == {("change-unsafe", "a")}


def test_a_users_own_file_does_not_begin_to_write_in_the_clear():
    def errors(running, new):
        own = site(dict.fromkeys(PLANES, running), ["a"], path="/k.yaml", on_disk=new)
        views = {name: reading.as_it_is(own.members[name]) for name in PLANES}
        return found(encryption.of_own_file(own, views))

    removal = ("protection-removed", "encryption")
    assert errors(file_of("a", CLEAR), file_of(CLEAR, "a")) == {removal}
    assert removal in errors(None, file_of(CLEAR, "a"))
    assert errors(file_of(CLEAR, "a"), file_of("a", CLEAR)) == set()


def test_no_api_server_restarts_with_an_edit_that_cannot_be_compared():
    own = site(dict.fromkeys(PLANES), ["a"], path="/k.yaml", on_disk=file_of("a/other"))
    assert found(encryption.unseen_edit(own, ["cp2"])) == {("unverified", "encryption-file")}
    assert found(encryption.unseen_edit(own, [])) == set()


@pytest.mark.parametrize(("component", "refused"), [("etcd", True), ("kube-scheduler", False)])
def test_nor_does_a_component_restart_that_can_take_the_api_server_with_it(component, refused):
    own = site(dict.fromkeys(PLANES), ["a"], path="/k.yaml", on_disk=file_of("a/other"))
    step = Summary("reconfigure", "", ["cp2"], [component])
    findings = found(disruptions.of_restarts(own, [step], {}))
    assert (("unverified", "encryption-file") in findings) == refused


def test_a_key_that_writes_does_not_leave_a_users_file_while_the_api_is_down():
    own = site({"cp1": file_of("a")}, [], path="/k.yaml", on_disk=file_of("b"))
    own.layout.offline = True
    views = {"cp1": reading.as_it_is(own.members["cp1"])}
    assert found(encryption.of_own_file(own, views)) == {("change-unsafe", "a")}
