"""A pytest plugin: `pytest --lockstep-inventory INVENTORY` checks real hosts against their inventory.

pytest loads this in every run, so it imports little until the option is given.
"""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pytest

CHECKS = Path(__file__).with_name("checks.py")
INVENTORY = pytest.StashKey[Any]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("lockstep")
    group.addoption(
        "--lockstep-inventory", metavar="INVENTORY", help="check this inventory's hosts"
    )
    group.addoption(
        "--lockstep-extra-vars", action="append", default=[], metavar="VARS", help="as Ansible's -e"
    )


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


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """A check with nothing to check on any host is left out, rather than shown as skipped."""
    items[:] = [
        i for i in items if i.path.resolve() != CHECKS.resolve() or not i.get_closest_marker("skip")
    ]
