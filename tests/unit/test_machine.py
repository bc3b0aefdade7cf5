"""Node code reaches the world only through a Machine, so that the simulated one sees all that it does."""

import ast
import re

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.disk import Disk
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import TIMED_OUT, Machine
from support import PROJECT, write_tree

NODE_CODE = PROJECT / "plugins/module_utils"
# The real machine, with the connections of its clients.
REAL = (
    "machine",
    "disk",
    "files",
    "sockets",
    "processes",
    "kube/client",
    "kube/streams",
    "kube/tunnel",
)
# The audit's reading, which the controller does too. It needs only the client that it is given.
THROUGH_A_CLIENT = ("observe/components", "observe/gather", "observe/webhooks")
DIRECT = re.compile(
    r"open|write_atomically|make_folder|ThreadPoolExecutor|Client|(subprocess|socket|tempfile|fcntl|threading|pwd|grp)\..*"
    r"|time\.(time|monotonic|sleep)|shutil\.(?!copyfileobj).*|glob\.glob"
    r"|os\.(?!path\.|urandom|geteuid|fsencode).*|os\.path\.(exists|lexists|is(?!abs).*|get.*|realpath)"
)


def direct_calls(source):
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return [name for call in calls if DIRECT.fullmatch(name := ast.unparse(call.func))]


def test_no_node_code_goes_around_the_machine():
    paths = {
        str(path.relative_to(NODE_CODE).with_suffix("")): path for path in NODE_CODE.rglob("*.py")
    }
    found = {
        name: direct_calls(path.read_text())
        for name, path in paths.items()
        if name not in (*REAL, *THROUGH_A_CLIENT)
    }
    assert len(found) > 100
    assert {name: calls for name, calls in found.items() if calls} == {}


@pytest.mark.parametrize(
    "line",
    [
        "open('/etc/a')",
        "time.sleep(1)",
        "os.path.isdir('/a')",
        "os.unlink('/a')",
        "subprocess.run([])",
    ],
)
def test_a_direct_call_is_found(line):
    assert direct_calls(line)


def test_a_command_that_does_not_end_is_given_up():
    assert Machine().attempt("sleep", "600", timeout=0.1).code == TIMED_OUT


def test_patterns_match_as_in_a_shell_and_links_stay_inside_the_root(tmp_path):
    files = {"/a/1/x.log": "", "/a/.2/x.log": "", "/a/3/y.txt": "", "/b": {"symlink": "/a"}}
    disk = Disk(str(write_tree(tmp_path, files)))
    assert disk.glob("/b/*/*.log") == ["/b/1/x.log"]
    assert disk.glob("/a/.*/x.log") == ["/a/.2/x.log"]
    assert disk.files_below("/a") == ["/a/.2/x.log", "/a/1/x.log", "/a/3/y.txt"]


def test_a_link_to_a_folder_is_not_taken_for_its_removal(tmp_path):
    disk = Disk(str(write_tree(tmp_path, {"/data/db": "secret", "/member": {"symlink": "data"}})))
    with pytest.raises(OSError, match="symbolic link"):
        disk.remove_all("/member")


def test_asking_whether_a_lock_is_held_makes_no_file(tmp_path):
    machine = Machine(str(tmp_path))
    assert (machine.is_locked("/lock"), list(tmp_path.iterdir())) == (False, [])
    with machine.locked("/lock", 0, ""):
        assert machine.is_locked("/lock")
    assert not machine.is_locked("/lock")
