"""Where the collection departs from `ansible-test sanity` on purpose, as its ignore file.

That file takes no patterns, and a line that is not needed is an error, so it is worked out.
"""

import ast
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

# The ansible-core that CI runs the checks with, and its controller's Pythons.
CORE = "2.19"
PYTHONS = ("3.11", "3.12", "3.13")
_PROVIDED = {
    "plugins",
    "ansible",
    "ansible_collections",
    "jinja2",
    "markupsafe",
    "yaml",
    *sys.stdlib_module_names,
}
_UTILS = "plugins/plugin_utils"
_UNDERSCORE = "pylint:disallowed-name # _ names what is not used"
_LICENCE = "validate-modules:missing-gplv3-license # Apache-2.0"
_SINGLE = {
    "plugins/modules/node_request.py": [
        "validate-modules:import-error # it takes its arguments as JSON, with no AnsibleModule",
    ],
    "plugins/module_utils/kube/streams.py": ["pylint:using-constant-test # pending is a property"],
    f"{_UTILS}/cluster/manifests.py": ["replace-urlopen # the core does not import Ansible"],
    f"{_UTILS}/verify/checks.py": ["no-assert # these are pytest tests"],
}


@cache
def _tree(path: Path) -> ast.Module:
    return ast.parse(path.read_text())


def _calls(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == name and len(node.args) == 1


def _habits(node: ast.AST) -> Iterator[str]:
    """This project's idioms that pylint objects to, as far as it sees them."""
    match node:
        case ast.Name(id="_", ctx=ast.Store()):
            yield _UNDERSCORE
        case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]) if _calls(
            left, "type"
        ) and not _calls(right, "type"):
            yield "pylint:unidiomatic-typecheck # a bool must not pass for an int"
        case ast.FunctionDef():
            if any(argument.arg == "_" for argument in node.args.args):
                yield _UNDERSCORE
            body = list(ast.walk(node))
            if any(isinstance(n, ast.Yield | ast.YieldFrom) for n in body) and any(
                _calls(n, "next") for n in body
            ):
                yield "pylint:stop-iteration-return # next() of what is never empty"


@cache
def _libraries(root: Path, path: Path) -> frozenset[str]:
    """What importing it takes, beyond what ansible-test provides."""
    package = ".".join(path.relative_to(root).parts[:-1])
    found = set[str]()
    for node in _tree(path).body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        names = [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [base, *(f"{base}.{name}" for name in names)]
        for name in names:
            own = root / f"{name.replace('.', '/')}.py"
            found |= _libraries(root, own) if own.exists() else {name.partition(".")[0]}
    return frozenset(found - _PROVIDED)


def _departures(root: Path, path: Path, pythons: Sequence[str]) -> Iterator[str]:
    name = path.relative_to(root).as_posix()
    yield from _SINGLE.get(name, ())
    yield from sorted({habit for node in ast.walk(_tree(path)) for habit in _habits(node)})
    if name == "plugins/modules/node_request.py":
        yield from (f"import-{python}!skip # it runs only with its arguments" for python in pythons)
    if name.startswith("library/"):
        yield "shebang # a module"
    elif name.startswith(("plugins/modules/", "plugins/lookup/")):
        yield _LICENCE
    libraries = _libraries(root, path)
    if (package := path.with_name("__init__.py")).exists():
        libraries |= _libraries(root, package)
    # An action may import only what comes with ansible-core, as cryptography does.
    if (libraries and name.startswith(_UTILS)) or (
        libraries == {"cryptography"} and name.startswith("plugins/action/")
    ):
        yield from (f"import-{python}!skip # pip installs its libraries" for python in pythons)


def text(root: Path, pythons: Sequence[str] = PYTHONS) -> str:
    documents = (
        f"{path.relative_to(root)} {_LICENCE}\n" for path in root.glob("plugins/lookup/*.yml")
    )
    return "".join(sorted(documents)) + "".join(
        f"{path.relative_to(root)} {departure}\n"
        for path in sorted([*root.glob("library/*.py"), *root.glob("plugins/**/*.py")])
        if not path.is_symlink()
        for departure in _departures(root, path, pythons)
    )
