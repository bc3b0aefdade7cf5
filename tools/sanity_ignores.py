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
CORE, PYTHONS = "2.19", ("3.11", "3.12", "3.13")
_PROVIDED = {
    "plugins",
    "ansible",
    "ansible_collections",
    "jinja2",
    "yaml",
    *sys.stdlib_module_names,
}
_UTILS = "plugins/plugin_utils"
_NEVER_EMPTY = "pylint:stop-iteration-return # next() of what is never empty"
_EXACT_TYPE = "pylint:unidiomatic-typecheck # a bool must not pass for an int"
_SINGLE = {
    "plugins/module_utils/kube/streams.py": ["pylint:using-constant-test # pending is a property"],
    f"{_UTILS}/audit/values.py": [_EXACT_TYPE],
    f"{_UTILS}/inventory/kernel.py": [_EXACT_TYPE],
    f"{_UTILS}/inventory/values.py": [_EXACT_TYPE],
    f"{_UTILS}/kube/kubeconfig.py": [_EXACT_TYPE],
    f"{_UTILS}/located.py": [_EXACT_TYPE],
    f"{_UTILS}/rules/arguments.py": [_NEVER_EMPTY],
    f"{_UTILS}/rules/gates.py": [_NEVER_EMPTY],
    f"{_UTILS}/site/manifests.py": ["replace-urlopen # the core does not import Ansible"],
    f"{_UTILS}/upgrade.py": [_NEVER_EMPTY],
    f"{_UTILS}/verify/checks.py": ["no-assert # these are pytest tests"],
}


@cache
def _tree(path: Path) -> ast.Module:
    return ast.parse(path.read_text())


def _binds_underscore(node: ast.AST) -> bool:
    """As pylint sees it: `**_`, `*_` and a lambda's argument do not count."""
    if isinstance(node, ast.FunctionDef) and any(a.arg == "_" for a in node.args.args):
        return True
    if isinstance(node, ast.Name):
        return node.id == "_" and isinstance(node.ctx, ast.Store)
    return any(map(_binds_underscore, ast.iter_child_nodes(node)))


@cache
def _libraries(root: Path, path: Path) -> frozenset[str]:
    """What importing it takes, beyond what ansible-test provides."""
    package, found = ".".join(path.relative_to(root).parts[:-1]), set[str]()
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
    if _binds_underscore(_tree(path)):
        yield "pylint:disallowed-name # _ names what is not used"
    if name.startswith("library/"):
        yield "shebang # a module"
    elif name.startswith("plugins/modules/"):
        yield "validate-modules:missing-gplv3-license # Apache-2.0"
    elif name.startswith("plugins/action/") and (root / "plugins/modules" / path.name).is_symlink():
        yield "action-plugin-docs # its module is a link, which this check does not follow"
    libraries = _libraries(root, path)
    # An action may import only what comes with ansible-core, as cryptography does.
    if (libraries and name.startswith(_UTILS)) or (
        libraries == {"cryptography"} and name.startswith("plugins/action/")
    ):
        yield from (f"import-{python}!skip # pip installs its libraries" for python in pythons)


def text(root: Path, pythons: Sequence[str] = PYTHONS) -> str:
    return "".join(
        f"{path.relative_to(root)} {departure}\n"
        for path in sorted([*root.glob("library/*.py"), *root.glob("plugins/**/*.py")])
        if not path.is_symlink()
        for departure in _departures(root, path, pythons)
    )
