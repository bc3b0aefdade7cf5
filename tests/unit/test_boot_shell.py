"""The shell reader, against a real shell and against texts that are made to slow it down."""

import subprocess

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import info
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel.boot import scripts, syntax
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel.boot.events import ANY
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import write_tree

MARKS = [*"\n ;&|(){}'\"`\\=<>#$*\r\x0b", "$(", "${", "$((", "$'", "<(", "<<E", "<<<", "\nE\n", "[[ ", " ]]", "a=", "$a", "cd ", "case ", " in ", ";;", "esac", "for ", "while true", "function ", "done", "eval ", "sh -c ", "flock ", "xargs ", "sysctl ", "-w ", "-p ", "-r ", "vm.swappiness=5"]  # fmt: skip


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(MARKS), max_size=30).map("".join))
def test_any_text_gives_events_on_its_own_lines(tmp_path_factory, text):
    reader = scripts.Scripts(Tree(str(tmp_path_factory.getbasetemp() / "empty")))
    for event in reader.text(text, scripts.Call("/opt/a")):
        assert event.line is None or 1 <= event.line <= text.count("\n") + 1


@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        ('echo "', "$(date)", ""),
        ("echo ", "$(", ""),
        ("echo ", '"$(', ""),
        ("a=x\n", "a=$a$a\n", "$a"),
        ("", "eval ", "$a"),
        ("", "if a; then ", ""),
        ("sysctl -w ", "{a,b}", "$a"),
    ],
)
def test_a_text_that_took_exponential_time_ends_in_a_doubt(tmp_path, start, unit, end):
    write_tree(tmp_path, {"/etc/rc.local": f"#!/bin/sh\n{start}{unit * 2000}{end}\n$TUNE"})
    assert info.ask(["vm.swappiness"], str(tmp_path)).predictions[0].doubts


PART = st.sampled_from(
    ["a", "\\ ", "\\$", "'b $x\"'", '"c \\" \\n $x"', '"${x}"', "''", '"#;"', "\\\n"]
)


@given(st.lists(PART, min_size=1, max_size=6).map("".join))
def test_a_word_reads_as_a_real_shell_reads_it(word):
    text = f"printf %s a{word}"
    real = subprocess.run(
        ["sh", "-c", f"x='1 2'; {text}"], capture_output=True, text=True, check=True
    )
    assert syntax.expand(syntax.split(text)[0].words[2], {"x": "1 2"}) == real.stdout


def compound(inner):
    forms = [
        "{}\n{}", "{{ {}\n}} && {{ {}\n}}", "{{ {}\n}} || {{ {}\n}}", "( {}\n); {}", "if {}\nthen {}\nfi",
        "f() {{ {}\n}}; {}", "case a in a) {}\n;; *) {}\n;; esac", "for i in 1; do {}\ndone; {}",
        "out=$( {}\n); {}",
    ]  # fmt: skip
    return st.builds(str.format, st.sampled_from(forms), inner, inner)


SIMPLE = st.sampled_from(
    ["sysctl -w a.b=1", "sysctl a.b=2", 'sysctl "a.b=$n"', "n=3", "n=4", "true", "false", "exit", "set -e",
     "echo 'sysctl a.b=5' >/dev/null", ": <<E\nsysctl a.b=6\nE", "false && sysctl a.b=7", "true || n=8"]
)  # fmt: skip


@settings(max_examples=400)
@example("out=$(case a in a) exit;; esac); sysctl a.b=1")
@given(st.recursive(SIMPLE, compound, max_leaves=6))
def test_what_is_called_sure_is_what_a_real_shell_does(tmp_path_factory, text):
    text = f"n=0\n{text}"
    stand_in = 'sysctl() { for word; do :; done; echo "${word#*=}" >&2; }\n'
    real = subprocess.run(
        ["sh", "-c", stand_in + text], capture_output=True, text=True, check=False
    )
    reader = scripts.Scripts(Tree(str(tmp_path_factory.getbasetemp() / "empty")))
    events = reader.text(text, scripts.Call("/opt/a"))
    written = iter(real.stderr.split())
    assert all(event.value in written for event in events if event.sure and event.value)
    possible = {event.value for event in events if event.name in ("a.b", ANY)}
    assert None in possible or possible >= set(real.stderr.split())
