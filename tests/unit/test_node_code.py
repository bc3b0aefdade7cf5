"""The module node_request, in a Python that has nothing of Lockstep's or Ansible's."""

import json
import sys

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.reboot import ReadBoot
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import pack, unpack
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue import node_code
from support import PROJECT, run

WITH_CODE = {"sources": node_code.packed(), "keep": True}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "run/code"


@pytest.fixture
def send(cache, tmp_path):
    module = (PROJECT / "library/node_request.py").read_text()
    module = module.replace("/run/lockstep/code", str(cache))

    def send(**more):
        arguments = {"request": pack(ReadBoot()), "check": False, "digest": "first"} | more
        text = module.replace("<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>", json.dumps(arguments))
        done = run(sys.executable, "-S", "-", stdin=text, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        if "reply" in result:
            assert unpack(result["reply"])["answer"].id
        return "reply" in result, result["has_code"]

    return send


def test_the_code_is_sent_once_and_again_when_it_has_changed(send, cache):
    assert send() == (False, False)
    assert send(**WITH_CODE) == (True, True)
    assert cache.stat().st_mode & 0o777 == 0o600
    assert send() == (True, True)
    assert send(digest="second") == (False, False)


def test_nothing_is_kept_unless_that_is_asked_for(send, tmp_path):
    assert send(**WITH_CODE | {"keep": False}) == (True, False)
    assert list(tmp_path.iterdir()) == []


def test_a_node_that_cannot_keep_the_code_still_answers(send, cache):
    cache.parent.write_text("not a folder")
    assert send(**WITH_CODE) == (True, False)


def test_no_module_is_taken_from_the_working_folder(send, tmp_path):
    for name in ("json", "dataclasses"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    assert send(**WITH_CODE) == (True, True)
