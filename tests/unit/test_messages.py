"""What travels between the controller and a node, and how a process's flags are read."""

import importlib
import sys

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils import serving
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply.shipped import RemoveShipped
from ansible_collections.lockstep.kubeadm.plugins.module_utils.commands import parse_flags
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.actions import (
    Action,
    Job,
    WriteFile,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import (
    Command,
    Message,
    Question,
    Request,
    pack,
    unpack,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.output import diff
from hypothesis import given
from hypothesis import strategies as st
from support import PROJECT, run, write_tree

TEXTS = st.binary().map(lambda data: data.decode("utf-8", "surrogateescape"))


@given(TEXTS, st.none() | TEXTS)
def test_any_file_arrives_as_it_was(before, after):
    job = Job("{{ id }}", [WriteFile("/path", before, after)], [], [], 1, 0)
    assert (unpack(pack(job)), "{" in pack(job)) == (job, False)


def below(kind):
    return [each for child in kind.__subclasses__() for each in (child, *below(child))]


def every(kind):
    for path in (PROJECT / "plugins/module_utils").glob("*/*.py"):
        importlib.import_module(f"{serving.__package__}.{path.parent.name}.{path.stem}")
    return below(kind)


def test_no_two_messages_share_a_name():
    names = [kind.__name__ for kind in every(Message)]
    assert "Rehearse" in names
    assert len(names) == len(set(names))


def loaded_by(script):
    done = run(sys.executable, "-c", f"import sys\n{script}\nprint(*sys.modules)")
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_a_node_imports_only_what_a_request_needs():
    node = serving.__package__
    request = pack(Job("id", [], [], [], 1, 0))
    loaded = loaded_by(f"from {node} import messages, serving\nmessages.unpack({request!r})")
    assert (Job.__module__ in loaded, f"{node}.features.restore" in loaded) == (True, False)


def test_every_request_says_whether_it_changes_anything():
    requests = {kind for kind in every(Request) if serving.__package__ in kind.__module__}
    assert requests - {*every(Question), *every(Command)} == {Question, Command}
    assert not set(every(Question)) & set(every(Command))


def test_a_node_refuses_a_command_in_check_mode(tmp_path):
    write_tree(tmp_path, {"/file": "text"})
    command = pack(RemoveShipped(["/file"]))
    result = unpack(serving.reply(Machine(str(tmp_path)), command, check=True))
    assert result["msg"] == "Check mode must not send RemoveShipped."
    assert (tmp_path / "file").exists()


def test_a_journal_can_have_any_action():
    script = f"""from {serving.__package__}.job import journal
try:
    journal._decoded('{{"lockstep:type": "unknown"}}')
except KeyError:
    pass"""
    ours = {kind.__module__ for kind in every(Action) if serving.__package__ in kind.__module__}
    assert ours <= loaded_by(script)


@pytest.mark.parametrize(
    ("words", "flags"),
    [
        ("--oom-score-adj -999 --v 2", {"oom-score-adj": ["-999"], "v": ["2"]}),
        ("--event-ttl -1s --a --b -.5", {"event-ttl": ["-1s"], "a": ["true"], "b": ["-.5"]}),
        ("--a -v 2 --b=-1", {"a": ["true"], "v": ["2"], "b": ["-1"]}),
    ],
)
def test_a_negative_number_is_a_value(words, flags):
    assert parse_flags(words.split()) == flags


@given(
    st.text(
        st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from("\n'\" :#"), max_size=120
    ),
    st.sampled_from([None, '"', "'", "|"]),
)
def test_however_yaml_writes_a_secret_the_diff_does_not_show_it(middle, style):
    secret = f"tiger{middle}lily"
    pod = {
        "é": "😀",
        "command": [f"--a={secret}"],
        "env": [{"name": "KEY", "value": f"wolf{middle}bane"}],
        "z": "end",
    }
    shown = diff.shown(
        yaml.safe_dump(pod, default_style=style, allow_unicode=True),
        frozenset([secret]),
        is_yaml=True,
    )
    assert [
        word for word in ("tiger", "lily", "wolf", "bane", "KEY", "--a=", "end") if word in shown
    ] == ["KEY", "--a=", "end"]
