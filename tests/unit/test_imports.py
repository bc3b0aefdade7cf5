"""Imports run one way: the command line and Ansible's glue, then the core, then the node side."""

import ast
import graphlib
import re
import sys
from importlib.util import resolve_name

import pytest
from support import PROJECT

COLLECTION = "ansible_collections.lockstep.kubeadm."
NODE, CORE, ANSIBLE, ENTRY = range(4)
# The longest match counts.
LAYERS = {
    "library": ENTRY,
    "plugins": ENTRY,
    "plugins.module_utils": NODE,
    "plugins.plugin_utils": CORE,
    "plugins.plugin_utils.glue": ENTRY,
    "plugins.plugin_utils.glue.internals": ANSIBLE,
    "plugins.plugin_utils.glue.reader": ANSIBLE,
    "plugins.plugin_utils.cli": ENTRY,
    "plugins.plugin_utils.verify": ENTRY,
}
# The controller's folders, as in docs/architecture.md: each imports from its own row and earlier ones.
ORDER = [
    "kubernetes",
    "model codes",
    "inventory files rules render kube",
    "engine",
    "cluster",
    "rolling",
    "output",
    "features",
    "audit webhooks",
    "api",
    "cli verify glue",
]
ROWS = {
    f"plugins.plugin_utils.{name}": row for row, names in enumerate(ORDER) for name in names.split()
}
NODE_FEATURES = "plugins.module_utils.features"
# Two kinds of entry, and neither knows the other.
COMMAND = ("plugins.plugin_utils.cli", "plugins.plugin_utils.verify")


def within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def layer(name):
    return LAYERS.get(max((p for p in LAYERS if within(name, p)), key=len, default=""))


def imports(name, source):
    """Also those inside functions. Ours lose the collection's name, and begin with a dot."""
    package = (COLLECTION + name).rpartition(".")[0]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = ""
            if isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package) + "."
            yield from ((base + alias.name).replace(COLLECTION, ".") for alias in node.names)


def allowed(name, target):
    on_node = layer(name) == NODE or within(name, "library", "plugins.modules")
    if not target.startswith("."):
        if within(target, "ansible"):
            return layer(name) >= ANSIBLE and (
                not on_node or within(target, "ansible.module_utils")
            )
        return not on_node or target.partition(".")[0] in sys.stdlib_module_names
    target = target[1:]
    if within(target, NODE_FEATURES) and layer(name) == NODE and not within(name, NODE_FEATURES):
        return False
    rows = [next((ROWS[f] for f in ROWS if within(side, f)), None) for side in (name, target)]
    if None not in rows and rows[0] < rows[1]:
        return False
    if (below := layer(target)) is None or below > (NODE if on_node else layer(name)):
        return False
    return below != ENTRY or within(name, *COMMAND) == within(target, *COMMAND)


def wrong(name, source):
    return [f"{name} imports {to}" for to in imports(name, source) if not allowed(name, to)]


@pytest.fixture(scope="module")
def sources():
    paths = [*PROJECT.glob("library/*.py"), *PROJECT.glob("plugins/**/*.py")]
    assert len(paths) > 100
    return {
        ".".join(path.relative_to(PROJECT).with_suffix("").parts): path.read_text()
        for path in paths
        if not path.is_symlink()
    }


def test_imports_run_one_way(sources):
    assert [fault for name, source in sources.items() for fault in wrong(name, source)] == []


def circle(sources):
    """Return modules that import each other, also by way of others or inside a function."""
    # What only a type checker reads is never imported.
    sources = {
        name: re.sub(r"\nif TYPE_CHECKING:\n(    .*\n|\n)+", "\n", text)
        for name, text in sources.items()
    }

    def module_of(target):
        names = (
            target,
            f"{target}.__init__",
            target.rpartition(".")[0],
            f"{target.rpartition('.')[0]}.__init__",
        )
        return next((name for name in names if name in sources), None)

    graph = {
        name: {module_of(to[1:]) for to in imports(name, source) if to.startswith(".")}
        - {None, name}
        for name, source in sources.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_no_import_runs_in_a_circle(sources):
    assert circle(sources) == []


def test_a_circle_is_found():
    files = {"plugins.a": "from .b import f", "plugins.b": "def f():\n from . import a"}
    assert set(circle(files)) == set(files)


def test_a_feature_has_the_same_name_on_the_node():
    def names(folder):
        return {path.stem for path in (PROJECT / "plugins" / folder / "features").glob("[a-z]*")}

    assert names("module_utils") <= names("plugin_utils")


def test_one_file_uses_the_private_parts_of_ansible(sources):
    private = re.compile(
        r"ansible\._|\._(task|connection|templar|play_context|vault|execute_module)\b(?<!self\._templar)"
    )
    users = [name for name, source in sources.items() if private.search(source)]
    assert users == ["plugins.plugin_utils.glue.internals"]


def test_every_folder_of_the_controller_has_its_row():
    found = {path.stem for path in (PROJECT / "plugins/plugin_utils").glob("[a-z]*")}
    assert found == set(" ".join(ORDER).split())


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("plugins.module_utils.a", "import yaml"),
        ("plugins.module_utils.a", "from ansible.module_utils import urls"),
        ("plugins.module_utils.a", "def f():\n from ..plugin_utils import config"),
        ("library.a", f"from {COLLECTION}plugins.plugin_utils.config import dig"),
        ("plugins.module_utils.observe.a", "from ..features import backup"),
        ("library.a", "import ansible.errors"),
        ("plugins.plugin_utils.rules.a", "from ..cli.table import table"),
        ("plugins.plugin_utils.engine.a", "from ..rolling import restarts"),
        ("plugins.plugin_utils.rolling.a", "from ..features.reboot import steps"),
        ("plugins.plugin_utils.files.a", "from ..audit import kept"),
        ("plugins.plugin_utils.a", "from .glue import action"),
        ("plugins.plugin_utils.a", "from .glue.reader import plain"),
        ("plugins.plugin_utils.a", "from ansible.errors import AnsibleError"),
        ("plugins.plugin_utils.cli.a", "from ...action import kernel"),
        ("plugins.plugin_utils.cli.a", "from ....tools import binaries"),
        ("plugins.action.a", "from ..plugin_utils.cli import load"),
    ],
)
def test_an_import_against_the_direction_is_found(name, source):
    assert len(wrong(name, source)) == 1
