"""The repository's key. gpg made the keys in cases/keys, and gpg.tsv has what it says of them."""

import functools
import http.server
import math
import threading

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.packages import ensure, openpgp
from ansible_collections.lockstep.kubeadm.plugins.module_utils.packages.repository import (
    fetch_key,
    is_due,
    renewed,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render.packages import repository
from hypothesis import given
from hypothesis import strategies as st
from support import PROJECT, write_tree

FOLDER = PROJECT / "tests/cases/keys"
KEYS = {path.stem: path.read_text() for path in FOLDER.glob("*.asc")}
EXPIRED, RENEWED, OTHER = KEYS["expired"], KEYS["renewed"], KEYS["other"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_fingerprints_and_dates_are_those_of_gpg(newline):
    rows = [line.split("\t") for line in (FOLDER / "gpg.tsv").read_text().splitlines()]
    text = "".join(KEYS[name] for name, _, _ in rows).replace("\n", newline)
    assert openpgp.keys(text) == [(key, int(end) if end else math.inf) for _, key, end in rows]
    assert len(rows) == 4


@given(st.sampled_from(sorted(KEYS)), st.integers(0, 900), st.text("AZaz09+/=\n-é", max_size=9))
def test_a_damaged_key_is_read_or_passed_over(name, place, junk):
    text = KEYS[name][:place] + junk + KEYS[name][place + 4 :]
    assert len(openpgp.keys(text)) <= 2


@pytest.fixture
def served(tmp_path):
    """A repository for 1.32, on a server that has these keys by minor."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append((self.path, "Authorization" in self.headers))

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def serve(keys):
            write_tree(tmp_path, {f"v1.{minor}/Release.key": text for minor, text in keys.items()})
            url = f"http://me:secret@127.0.0.1:{server.server_port}/v{{minor}}/"
            return repository(url, None, (1, 32))

        serve.asked = asked
        yield serve
        server.shutdown()


def test_a_finished_minor_gets_a_later_minors_copy_and_keeps_its_own(served):
    text = fetch_key(Machine(), served({32: EXPIRED, 33: EXPIRED, 35: RENEWED}), {})
    assert (text, is_due(Machine(), EXPIRED), is_due(Machine(), text)) == (
        RENEWED + EXPIRED,
        True,
        False,
    )
    assert served.asked[-1] == ("/v1.35/Release.key", True)


@pytest.mark.parametrize("copy", [OTHER, RENEWED + OTHER, "<html>"], ids=["other", "more", "none"])
def test_only_a_copy_of_the_same_key_is_taken(served, copy):
    assert renewed(Machine(), EXPIRED, served({32: copy, 33: copy}), {}) == EXPIRED


def test_nothing_is_fetched_for_a_key_that_lasts(served):
    assert renewed(Machine(), RENEWED + EXPIRED, served({32: RENEWED}), {}) == RENEWED + EXPIRED
    assert served.asked == []


def test_a_key_at_one_address_is_looked_for_there_alone():
    assert repository("https://a/v{minor}/", "https://b/key", (1, 32)).later_keys == []
    assert repository("https://a/", "https://b/{minor}", (1, 32)).later_keys[0] == "https://b/1.33"


def test_only_an_older_kubeadm_needs_conntrack():
    assert ["conntrack" in ensure.helpers(v) for v in ("1.31.14", "1.32.0-rc.1")] == [True, False]
