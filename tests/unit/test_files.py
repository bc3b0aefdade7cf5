import hashlib
import os

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import File, Link, Tree, digest
from support import read_tree, write_tree


def test_links_never_lead_out_of_the_root(tmp_path):
    outside = write_tree(tmp_path / "outside", {"a": "real"})
    root = write_tree(
        tmp_path / "root", {"etc": {"symlink": str(outside)}, "up": {"symlink": "../../outside"}}
    )
    tree = Tree(str(root))
    assert (tree.read("/etc/a"), tree.read("/up/a")) == (None, None)
    tree.stage("/etc/a", File("new"))
    tree.commit()
    assert read_tree(outside) == {"/a": b"real"}
    assert Tree(str(root)).read("/etc/a") == "new"


def test_staged_changes_show_in_reads_before_they_are_written(tmp_path):
    tree = Tree(str(write_tree(tmp_path, {"d/old": "x"})))
    tree.stage("/d/old", None)
    tree.stage("/d/new", File("y"))
    tree.stage("/d/link", Link("new"))
    assert (tree.names("/d"), tree.read("/d/link")) == (["link", "new"], "y")
    assert read_tree(tmp_path) == {"/d/old": b"x"}


def test_a_failed_commit_puts_every_byte_back(tmp_path):
    before = read_tree(write_tree(tmp_path, {"a": b"\xff\r\n", "blocker": ""}))
    tree = Tree(str(tmp_path))
    for path in ("/a", "/b", "/blocker/c"):
        tree.stage(path, File("new"))
    with pytest.raises(NotADirectoryError):
        tree.commit()
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize("umask", [0, 0o027, 0o077])
def test_new_folders_can_be_read_by_all_and_written_by_one(tmp_path, umask):
    tree, old = Tree(str(tmp_path)), os.umask(umask)
    try:
        tree.stage("/etc/lockstep/haproxy.cfg", File(""))
        tree.commit()
    finally:
        os.umask(old)
    assert [tree.mode(path) & 0o777 for path in ("/etc", "/etc/lockstep")] == [0o755, 0o755]


def test_a_diff_shows_no_secret(tmp_path):
    tree = Tree(str(write_tree(tmp_path, {"config": 'password = "hunter2"\n'})))
    tree.edit("/config", 'password = "hunter2"\nmore = 1\n')
    tree.stage("/env", File("http://u:hunter2@h", 0o600, secret=True))
    assert "more = 1" in str(tree.diff())
    assert "hunter2" not in str(tree.diff())


def test_a_diff_of_another_owners_file_has_only_the_lines_that_change(tmp_path):
    share = "//nas/home /home cifs user=me,pass=hunter2 0 0\n"
    tree = Tree(str(write_tree(tmp_path, {"fstab": f"{share}/swap none swap sw 0 0\n"})))
    tree.edit("/fstab", f"{share}#/swap none swap sw 0 0\n")
    assert [(entry["before"], entry["after"]) for entry in tree.diff()] == [
        ("/swap none swap sw 0 0\n", "#/swap none swap sw 0 0\n")
    ]


def test_a_digest_is_that_of_the_bytes_whatever_they_are(tmp_path):
    tree = Tree(str(write_tree(tmp_path, {"latin": b"caf\xe9"})))
    assert digest(tree.read("/latin")) == hashlib.sha256(b"caf\xe9").hexdigest()
