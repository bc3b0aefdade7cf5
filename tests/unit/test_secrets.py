import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Finding
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.secrets import (
    conceal,
    source_line,
)
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://me:pw@host/a", "at https://(hidden)@host/a"),
        ("https://token@host", "https://(hidden)@host"),
        ("redis://:pw@host", "redis://(hidden)@host"),
        ("http://me:p@s/s#@host:80", "http://(hidden)@host:80"),
        ("'me:pw@host'", "'(hidden)@host'"),
        ('["http://a:1","b@c"]', None),
        ("https://host/@scope registry:5000/pause:3@sha256:00 wg-quick@wg0 me@example.org", None),
    ],
)
def test_a_login_is_hidden_and_nothing_else(text, shown):
    assert conceal(text, ()) == (shown or text)


def test_a_short_secret_is_hidden_only_where_it_stands_alone():
    assert conceal("v=1 in 1.32.1 on cp1", ["1", ""]) == "v=(hidden) in 1.32.1 on cp1"


@given(st.text(), st.text(), st.sampled_from([str, repr, json.dumps]))
def test_a_secret_is_hidden_however_it_is_quoted(before, after, quote):
    secret = f"{before}QQQQQQ{after}"
    assert "QQ" not in conceal(f"it is {quote(f'{secret}.')}", [secret])


def test_no_line_under_extra_envs_is_quoted():
    rows = [
        "apiServer:",
        "  extraEnvs:",
        "  # a comment",
        "  - name: A",
        "    value: b",
        "  extraArgs:",
        "  - {name: c, value: 'http://d:e@f'}",
        "scheduler: {extraEnvs: [{name: A, value: b}], wrong: 1}",
    ]
    shown = [
        source_line(rows, Finding("", "", "", "", "", "f", line)) for line in (1, 4, 5, 6, 7, 8, 9)
    ]
    assert shown == [
        rows[0],
        None,
        None,
        rows[5],
        "  - {name: c, value: 'http://(hidden)@f'}",
        None,
        None,
    ]
