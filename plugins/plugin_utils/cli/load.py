"""Load the inventory that `-i` names, through Ansible itself."""

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...module_utils.findings import Refusal
from ..inventory.model import RawHost
from ..model.secrets import conceal

if TYPE_CHECKING:
    from ansible.parsing.dataloader import DataLoader

    from ..glue.reader import Reader


def start_ansible() -> None:
    # Ansible would only warn of an inventory that it cannot read, and go on with the rest.
    os.environ["ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED"] = "true"
    os.environ["ANSIBLE_INVENTORY_UNPARSED_FAILED"] = "true"
    from ansible.plugins.loader import init_plugin_loader
    from ansible.utils.collection_loader import AnsibleCollectionConfig

    if not AnsibleCollectionConfig.collection_finder:
        # A package with no __init__.py would look for its folder in the parents that go below.
        for name in ("plugins", "plugins.plugin_utils"):
            package = sys.modules[f"ansible_collections.lockstep.kubeadm.{name}"]
            package.__path__ = list(package.__path__)
        # Python found these as plain folders. Ansible must own them to find other collections.
        for name in ("", ".lockstep", ".lockstep.kubeadm"):
            sys.modules.pop(f"ansible_collections{name}", None)
        init_plugin_loader()


class Loaded(NamedTuple):
    reader: "Reader"
    groups: Mapping[str, Sequence[str]]
    variables_of: Callable[[str], Mapping[str, Any]]


def _load(
    options: Namespace, more_groups: Mapping[str, Sequence[str]], loader: "DataLoader"
) -> Loaded:
    from ansible import constants, context
    from ansible.cli import CLI
    from ansible.inventory.manager import InventoryManager
    from ansible.template import Templar
    from ansible.utils.context_objects import CLIArgs
    from ansible.vars.manager import VariableManager

    from ..glue.reader import Reader

    context.CLIARGS = CLIArgs({"extra_vars": options.extra_vars})
    secrets = CLI.setup_vault_secrets(
        loader,
        vault_ids=[*constants.DEFAULT_VAULT_IDENTITY_LIST, *options.vault_id],
        vault_password_files=list(options.vault_password_file),
        ask_vault_pass=options.ask_vault_password,
        auto_prompt=False,
    )
    loader.set_vault_secrets(secrets)
    sources = [s if "," in s else os.path.abspath(os.path.expanduser(s)) for s in options.inventory]
    inventory = InventoryManager(loader=loader, sources=sources)
    for parent, children in more_groups.items():
        for child in (child for child in children if child in inventory.groups):
            inventory.add_group(parent)
            if inventory.groups[parent] not in inventory.groups[child].get_ancestors():
                inventory.groups[parent].add_child_group(inventory.groups[child])
    if more_groups:
        inventory.reconcile_inventory()
    manager = VariableManager(loader=loader, inventory=inventory)
    from ansible.vars.hostvars import HostVars

    HostVars(inventory=inventory, variable_manager=manager, loader=loader)
    # Without this, group_vars in the current folder would count, which they do not in a playbook.
    loader.set_basedir(os.path.dirname(__file__))
    return Loaded(
        Reader(Templar(loader=loader), loader),
        inventory.get_groups_dict(),
        lambda name: manager.get_vars(host=inventory.get_host(name)),
    )


def _source_files(options: Namespace) -> Iterator[str]:
    """Yield the files of -e and -i. A fault in any of them fails the inventory, with no place."""
    for given in (given for given in options.extra_vars if given.startswith("@")):
        yield str(Path(given[1:]).expanduser().absolute())
    for source in (Path(source).expanduser().absolute() for source in options.inventory):
        yield from map(str, sorted(source.iterdir()) if source.is_dir() else [source])


def _refusal(error: BaseException, options: Namespace, loader: "DataLoader") -> Refusal:
    from ..glue.reader import faults

    if damage := faults.behind(error, loader, _source_files(options)):
        return Refusal(f"{damage.file}:{damage.line}: {damage.message}", damage.fix, [damage])
    # Before 2.19, Ansible's message goes on to quote the file.
    message = conceal(str(error).partition("\n\nThe error appears to be in")[0], ())
    if place := faults.place_of(error):
        message = f"{place[0]}:{place[1] or 1}: {message}"
    return Refusal(message, "correct the inventory, until `ansible-inventory --list` passes")


@contextlib.contextmanager
def opened(options: Namespace, more_groups: Mapping[str, Sequence[str]]) -> Iterator[Loaded]:
    """Once a process: Ansible takes its vault secrets only once.

    `more_groups` are added to the inventory, each with those of its children that exist.
    """
    for source in options.inventory:
        if "," not in source and not os.path.exists(os.path.expanduser(source)):
            raise Refusal(f"There is no inventory at {source}.", "`lockstep new DIR` writes one")
    start_ansible()
    from ansible.errors import AnsibleError
    from ansible.parsing.dataloader import DataLoader

    loader = DataLoader()
    try:
        yield _load(options, more_groups, loader)
    except AnsibleError as error:
        raise _refusal(error, options, loader) from None


def read(options: Namespace) -> list[RawHost]:
    with opened(options, {}) as loaded:
        return loaded.reader.hosts(loaded.groups, loaded.variables_of)
