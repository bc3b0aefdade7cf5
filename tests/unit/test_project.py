import ast
import re

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.codes import CODES
from ansible_collections.lockstep.kubeadm.tools import reference
from support import PROJECT


def test_generated_pages_are_current():
    assert [path.name for path, text in reference.pages().items() if path.read_text() != text] == []


def test_every_code_in_use_is_explained():
    source = "".join(path.read_text() for path in (PROJECT / "plugins").rglob("*.py"))
    used = set(re.findall(r'(?:\.error|\.warning|\.note|Finding)\(\s*"([a-z-]+)"', source))
    assert len(used) > 20
    assert used <= set(CODES)


def test_node_code_is_python_3_9_and_imports_nothing_of_the_controllers():
    for path in (
        *(PROJECT / "plugins/module_utils").rglob("*.py"),
        *(PROJECT / "library").glob("*.py"),
    ):
        tree = ast.parse(path.read_text(), feature_version=(3, 9))
        imported = " ".join(
            ast.unparse(n) for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)
        )
        assert not re.search(r"plugin_utils|yaml|jinja2|tomllib", imported), path


def test_every_module_is_linked_into_the_collection():
    assert {p.resolve() for p in (PROJECT / "plugins/modules").glob("*.py")} == set(
        (PROJECT / "library").glob("*.py")
    )
