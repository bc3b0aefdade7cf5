"""Load the inventory that `-i` names, through Ansible itself."""

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ...module_utils.findings import Refusal
from ..inventory.model import RawHost
from ..model.secrets import conceal

if TYPE_CHECKING:
    from ..inventory.reader import Reader


def start_ansible() -> None:
    # Ansible would only warn of an inventory that it cannot read, and go on with the rest.
    os.environ["ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED"] = "true"
    os.environ["ANSIBLE_INVENTORY_UNPARSED_FAILED"] = "true"
    from ansible.plugins.loader import init_plugin_loader
    from ansible.utils.collection_loader import AnsibleCollectionConfig

    if not AnsibleCollectionConfig.collection_finder:
        # Python found these as plain folders. Ansible must own them to find other collections.
        for name in ("", ".lockstep", ".lockstep.kubeadm"):
            sys.modules.pop(f"ansible_collections{name}", None)
        init_plugin_loader()


class Loaded(NamedTuple):
    reader: "Reader"
    groups: Mapping[str, Sequence[str]]
    variables_of: Callable[[str], Mapping[str, Any]]


def _load(options: Namespace, more_groups: Mapping[str, Sequence[str]]) -> Loaded:
    from ansible import constants, context
    from ansible.cli import CLI
    from ansible.inventory.manager import InventoryManager
    from ansible.parsing.dataloader import DataLoader
    from ansible.template import Templar
    from ansible.utils.context_objects import CLIArgs
    from ansible.vars.manager import VariableManager

    from ..inventory.reader import Reader

    context.CLIARGS = CLIArgs({"extra_vars": options.extra_vars})
    loader = DataLoader()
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


def _with_place(error: BaseException) -> str:
    from ..inventory.reader.origins import position

    cause: BaseException | None = error
    while cause and not (found := position(getattr(cause, "obj", None))):
        cause = cause.__cause__ or cause.__context__
    # Before 2.19, Ansible's message goes on to quote the file.
    message = conceal(str(error).partition("\n\nThe error appears to be in")[0], ())
    return f"{found[0]}:{found[1] or 1}: {message}" if cause and found else message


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

    try:
        yield _load(options, more_groups)
    except AnsibleError as error:
        fix = "correct the inventory, until `ansible-inventory --list` passes"
        raise Refusal(_with_place(error), fix) from None


def read(options: Namespace) -> list[RawHost]:
    with opened(options, {}) as loaded:
        return loaded.reader.hosts(loaded.groups, loaded.variables_of)
