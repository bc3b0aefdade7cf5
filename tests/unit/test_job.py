"""A node's job in a scratch root, with a fault at each thing that it does to the machine.

The job really forks, writes and dies. Only its components are stand-ins: a restart copies their
files to /running.
"""

import errno
import itertools
import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job import (
    execution,
    journal,
    restarts,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job.actions import (
    Job,
    RecordUpdate,
    Restart,
    WriteFile,
)
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.membership import (
    RECORD,
    Record,
    read_record,
)
from support import PROJECT, read_tree, write_tree

OLD = {"/etc/a.yaml": "old\udcff", "/etc/gone": "old", "/etc/made": None}
NEW = {"/etc/a.yaml": "new", "/etc/gone": None, "/etc/made": "new"}
JOB = Job(
    "one",
    [*(WriteFile(path, OLD[path], NEW[path]) for path in OLD), Restart("kubelet")],
    [],
    [],
    1,
    0,
)
NEEDS_SPACE = ("open", "link", "mkdir", "fsync")
RELEASED = PROJECT / "tests/cases/released"


def files(root):
    return {path: Tree(str(root)).read(path) for path in OLD}


class Node(Machine):
    def __init__(self, root, takes_new=True, hook=lambda: None):
        super().__init__(str(root))
        self.takes_new, self.hook, self.running = takes_new, hook, Path(root, "running")

    def restart(self, component):
        self.hook()
        self.running.write_text(json.dumps(files(self.tree.root)))

    def settle(self, *_):
        self.hook()
        if not self.takes_new and json.loads(self.running.read_text()) == NEW:
            raise Refusal("It keeps exiting.")


@pytest.fixture(autouse=True)
def _stand_ins(monkeypatch):
    monkeypatch.setattr(restarts, "restart", lambda node, component: node.restart(component))
    monkeypatch.setattr(restarts, "settle", lambda node, *arguments: node.settle(*arguments))


def prepared(root):
    return write_tree(root, {"/etc/a.yaml": b"old\xff", "/etc/gone": "old", RECORD: Record(joined=True).text(), "/running": json.dumps(OLD)})  # fmt: skip


def run_with(fault, moment, root, takes_new):
    """As the module would, in a process of its own. False if the job ends before that moment."""
    counter = root.with_suffix(".count")
    counter.touch()

    def hook(name="", path=""):
        with counter.open("a") as file:
            file.write(".")
        now = counter.stat().st_size
        if (
            fault == "no space"
            and now >= moment
            and name in NEEDS_SPACE
            and "/run" not in str(path)
        ):
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        if fault == "exception" and now == moment:
            raise ZeroDivisionError
        if fault == "kill" and now == moment:
            os._exit(9)

    def hooked(name, real):
        def call(*words, **options):
            creates = name != "open" or words[1] & os.O_CREAT
            path = os.readlink(f"/proc/self/fd/{words[0]}") if name == "fsync" else words[0]
            # The wait for the job opens its lock while the job runs, and would shift the moments.
            if creates and str(path).startswith(str(root)) and not str(path).endswith(".lock"):
                hook(name, str(path).removeprefix(str(root)))
            return real(*words, **options)

        return call

    if not (child := os.fork()):
        try:
            for name in (*NEEDS_SPACE, "replace", "unlink"):
                setattr(os, name, hooked(name, getattr(os, name)))
            execution.start(
                JOB, RecordUpdate({"kubelet": "new"}), node := Node(root, takes_new, hook)
            )
            execution.finish(node)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    return counter.stat().st_size >= moment


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("takes_new", [True, False], ids=["good", "bad"])
@pytest.mark.parametrize("fault", ["exception", "no space", "kill"])
def test_after_a_fault_at_any_moment_the_node_is_old_or_new_and_says_which(
    tmp_path, monkeypatch, fault, takes_new
):
    monkeypatch.setattr(os, "fsync", lambda _descriptor: None)  # Only for speed.
    states = set()
    for moment in itertools.count(1):
        root = prepared(tmp_path / str(moment))
        struck = run_with(fault, moment, root, takes_new)
        # What the controller asks after any fault.
        result = execution.finish(node := Node(root, takes_new))
        states.add(result.state)
        assert files(root) == (NEW if result.state == "done" else OLD), (moment, result)
        assert read_record(Tree(str(root))).written == (
            {"kubelet": "new"} if result.state == "done" else {}
        )
        assert bool(result.error) == (result.state in ("undone", "stuck")), (moment, result)
        if result.state != "stuck":
            assert json.loads(node.running.read_text()) == files(root), (moment, result)
        if not struck:
            break
    assert moment > 20
    assert not [path for path in read_tree(root) if ".lockstep-" in path]
    expected = {"", "done"} if takes_new else {"", "undone"}
    if fault != "kill":
        expected.add("undone")
    # A second fault, on the way back.
    if fault == "exception" and not takes_new:
        expected.add("stuck")
    assert states == expected


def test_a_job_that_ended_well_can_be_undone_later(tmp_path):
    node = Node(prepared(tmp_path))
    execution.start(JOB, RecordUpdate(), node)
    assert (execution.finish(node).state, files(tmp_path)) == ("done", NEW)
    execution.undo("another", node)
    assert execution.finish(node).state == "done"
    execution.undo("one", node)
    assert (execution.finish(node).state, files(tmp_path)) == ("undone", OLD)


@pytest.mark.parametrize(("back_with", "end"), [([NEW], "done"), ([OLD], "undone"), ([], "stuck")])
def test_a_job_ends_well_only_when_what_exits_with_the_api_is_back(tmp_path, back_with, end):
    class WithScheduler(Node):
        def settle(self, watches, *_):
            watched = [watch.component for watch in watches]
            if "kube-scheduler" in watched and files(self.tree.root) not in back_with:
                raise Refusal("kube-scheduler has no new process")

    node = WithScheduler(prepared(tmp_path))
    execution.start(replace(JOB, followers=["kube-scheduler"]), RecordUpdate(), node)
    result = execution.finish(node)
    assert (result.state, files(tmp_path)) == (end, NEW if end == "done" else OLD)
    assert ("kube-scheduler" in result.error) == (end != "done")


def test_a_file_that_has_changed_since_the_plan_is_left_alone(tmp_path):
    write_tree(prepared(tmp_path), {"/etc/gone": "edited"})
    with pytest.raises(Refusal, match="/etc/gone has changed"):
        execution.start(JOB, RecordUpdate(), Node(tmp_path))
    assert files(tmp_path) == OLD | {"/etc/gone": "edited"}


@pytest.mark.parametrize(("left", "end"), [("applying", "done"), ("undoing", "undone")])
def test_a_job_that_format_1_left_unfinished_is_finished(tmp_path, left, end):
    stored = json.loads((RELEASED / "journal.json").read_text()) | {"state": left}
    wanted = stored["step"]["files"]
    previous = {journal.PREVIOUS + path: "before" for path in wanted}
    write_tree(
        tmp_path, {journal.JOURNAL: json.dumps(stored), **previous, **dict.fromkeys(wanted, "half")}
    )
    assert execution.finish(Node(tmp_path)).state == end
    tree = Tree(str(tmp_path))
    assert {path: tree.read(path) for path in wanted} == (
        wanted if end == "done" else dict.fromkeys(wanted, "before")
    )
    record = stored["step"]["record"] if end == "done" else stored["record"]
    assert record.items() <= json.loads(tree.read(RECORD)).items()
    watched = [watch.component for watch in journal.read(tree).job.watches]
    assert watched == [watch["component"] for watch in stored["step"]["watches"]]


def test_a_record_of_the_first_release_opens_whole(tmp_path):
    text = (RELEASED / "node.json").read_text()
    record = read_record(Tree(str(write_tree(tmp_path, {RECORD: text}))))
    assert json.loads(text).items() <= json.loads(record.text()).items()
