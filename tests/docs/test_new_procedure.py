"""The procedure that docs/architecture.md shows, added to a copy of the project as it says."""

import re
import shutil
import sys

from support import PROJECT, run, write_tree

TABLE = "plugins/plugin_utils/features/table.py"


def test_it_passes_the_sweep_and_its_finding_is_explained(tmp_path, monkeypatch):
    copy = tmp_path / "ansible_collections/lockstep/kubeadm"
    for folder in (
        "plugins",
        "playbooks",
        "roles",
        "templates",
        "tests",
        "inventories",
        "molecule/shared",
    ):
        shutil.copytree(PROJECT / folder, copy / folder, symlinks=True)
    shutil.copy(PROJECT / "pyproject.toml", copy)

    page = (PROJECT / "docs/architecture.md").read_text()
    files = dict(re.findall(r"(?s)```\w+\n# (\S+)\n(.*?)```", page))
    assert len(files) == 5
    ((statement, row),) = re.findall(r"```text\n(.*)\n\n(.*)\n```", page)
    table = (copy / TABLE).read_text().replace("FEATURES = {", f"{statement}\nFEATURES = {{\n{row}")
    write_tree(copy, files | {TABLE: table, "plugins/plugin_utils/features/notice/__init__.py": ""})

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = run(
        sys.executable,
        "-m",
        "pytest",
        "tests/sweep",
        "-k",
        "notice and not three",
        cwd=copy,
    )
    assert (done.returncode, " 4 passed" in done.stdout) == (0, True), done.stdout + done.stderr
    assert "login notice" in run("lockstep", "explain", "notice-edited").stdout
