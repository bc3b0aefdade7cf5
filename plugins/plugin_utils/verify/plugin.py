"""A pytest plugin: `pytest --lockstep-inventory INVENTORY` checks real hosts against their inventory.

pytest loads this in every run, so it imports little until the option is given.
"""

from argparse import Namespace
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .machine import Machine

CHECKS = Path(__file__).with_name("checks.py")
INVENTORY = pytest.StashKey[Any]()
_EACH = {"lockstep_host", "lockstep_node"}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("lockstep")
    group.addoption(
        "--lockstep-inventory", metavar="INVENTORY", help="check this inventory's hosts"
    )
    group.addoption(
        "--lockstep-extra-vars", action="append", default=[], metavar="VARS", help="as Ansible's -e"
    )
    # pytest itself takes a word that begins with @ for a file of options.
    group.addoption(
        "--lockstep-vars-file", action="append", dest="lockstep_extra_vars", type="@{}".format,
        metavar="FILE", help="as Ansible's -e @FILE",
    )  # fmt: skip


def _load(config: pytest.Config) -> Any:
    from ...module_utils.findings import Refusal, refuse_errors
    from ..cli.load import read
    from ..inventory.build import build

    options = Namespace(
        inventory=[config.option.lockstep_inventory], extra_vars=config.option.lockstep_extra_vars,
        vault_id=[], vault_password_file=[], ask_vault_password=False,
    )  # fmt: skip
    try:
        hosts = read(options)
        cluster = any(
            h.control_plane and "lockstep_kubernetes_version" in h.variables for h in hosts
        )
        inventory = build(hosts, kernel_only=not cluster)
        refuse_errors(inventory.findings, "No host was checked.")
    except Refusal as refusal:
        raise pytest.UsageError(str(refusal)) from None
    if not inventory.hosts:
        raise pytest.UsageError("The inventory has no host.")
    return inventory


def pytest_configure(config: pytest.Config) -> None:
    if config.option.lockstep_inventory:
        if not config.pluginmanager.has_plugin(
            "pytest11.testinfra"
        ) and not config.pluginmanager.has_plugin("testinfra"):
            raise pytest.UsageError(
                "Lockstep's checks need testinfra: pip install pytest-testinfra"
            )
        config.stash[INVENTORY] = _load(config)
        # Tests that are named run as well; those that pytest would find by itself do not.
        named = config.args_source == pytest.Config.ArgsSource.ARGS
        config.args = [*(config.args if named else ()), str(CHECKS)]


def _has_nothing_to_check(item: pytest.Item) -> bool:
    """pytest gives a test with no parameters to run on one placeholder, which it skips."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    ours = item.path.resolve() == CHECKS.resolve() or _EACH & parameters.keys()
    marks = item.iter_markers("skip")
    return bool(ours) and any("empty parameter set" in m.kwargs.get("reason", "") for m in marks)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """A check with no subject is left out, and a run that would check nothing is refused."""
    if not config.option.lockstep_inventory:
        return
    items[:] = [item for item in items if not _has_nothing_to_check(item)]
    if not any(
        item.path.resolve() == CHECKS.resolve()
        or "lockstep_reach" in getattr(item, "fixturenames", ())
        for item in items
    ):
        raise pytest.UsageError(
            "Lockstep would check nothing: the inventory gives no host a sysctl, a module or a cluster. "
            "The checks cannot see a play's variables or a role's parameters.\n"
            "fix: move those into the inventory, or give them with --lockstep-extra-vars"
        )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if inventory := metafunc.config.stash.get(INVENTORY, None):
        nodes = [host.name for host in inventory.nodes] if inventory.cluster else []
        for fixture, names in (("lockstep_host", list(inventory.hosts)), ("lockstep_node", nodes)):
            if fixture in metafunc.fixturenames:
                metafunc.parametrize(fixture, names, indirect=True)


@pytest.fixture(scope="session")
def lockstep_reach(pytestconfig: pytest.Config) -> "Callable[[str], Machine]":
    """A function that gives a host of --lockstep-inventory by its name."""
    if not (inventory := pytestconfig.stash.get(INVENTORY, None)):
        pytest.fail("Lockstep's fixtures need --lockstep-inventory.", pytrace=False)
    from .machine import Machine

    @cache
    def reach(name: str) -> Machine:
        if name not in inventory.hosts:
            pytest.fail(f"The inventory has no host {name}.", pytrace=False)
        return Machine(pytestconfig, inventory, name, reach)

    return reach


@pytest.fixture
def lockstep_host(
    request: pytest.FixtureRequest, lockstep_reach: "Callable[[str], Machine]"
) -> "Machine":
    """Runs the test once for each host of --lockstep-inventory."""
    return lockstep_reach(request.param)


@pytest.fixture
def lockstep_node(
    request: pytest.FixtureRequest, lockstep_reach: "Callable[[str], Machine]"
) -> "Machine":
    """Runs the test once for each node of the cluster."""
    return lockstep_reach(request.param)
