"""Ways of running Ansible in which Lockstep would go by the wrong variables or the wrong host."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ansible import context
from ansible.inventory.helpers import sort_groups
from ansible.vars.plugins import get_vars_from_path

from ...module_utils.findings import Finding
from ..inventory.model import Host
from ..inventory.reader.origins import position
from ..inventory.variables import PREFIX
from ..model.located import Place, listing

_LOCAL = ("local", "ansible.builtin.local", "ansible.legacy.local")


def one_machine(task: Any, hosts: Sequence[Host]) -> Iterator[Finding]:
    """host-connection. Scratch roots are folders, so any number of them can be on this machine."""
    local = [h.name for h in hosts if h.live and (h.raw.connection or task.connection) in _LOCAL]
    if len(local) > 1:
        message = f"{listing(local)} have the local connection, so each would be this machine."
        fix = "run the playbook from a controller that reaches the nodes by SSH"
        yield Place().error("host-connection", local[0], message, fix)


def _passed_over(task: Any) -> set[str]:
    """The folders of the command line's playbooks whose variables this play does not get."""
    manager = task.get_variable_manager()
    playbooks = filter(os.path.isfile, context.CLIARGS.get("args") or ())
    sources = [s if os.path.isdir(s) else os.path.dirname(s) for s in manager._inventory._sources]
    read = {os.path.realpath(path) for path in (task.get_loader().get_basedir(), *sources) if path}
    # Each playbook of several has its own variables: only an import loses those of its importer.
    play = task.get_play()
    importing = playbooks if play._included_path else ()
    return {os.path.dirname(os.path.realpath(path)) for path in importing} - read


def unread_variables(
    task: Any, names: Sequence[str], variables_of: Callable[[str], Any]
) -> Iterator[Finding]:
    """variable-unread: Ansible looks for group_vars beside an imported playbook, not its importer."""
    manager, found = task.get_variable_manager(), set[Place]()
    for folder in _passed_over(task):
        for name in names:
            host = manager._inventory.get_host(name)
            entities = [*sort_groups(host.get_groups()), host]
            beside = get_vars_from_path(task.get_loader(), folder, entities, "task")
            ours = [
                key for key in beside if key.startswith(PREFIX) and key not in manager.extra_vars
            ]
            seen = variables_of(name) if ours else {}
            for key in ours:
                if key not in seen or seen[key] != beside[key]:
                    found.add(Place(str(key), *position(key) or (folder, None)))
    for place in sorted(found, key=str):
        message = (
            f"{place.label} is beside a playbook that imports this one, "
            "and Ansible does not read it for an imported play."
        )
        fix = "move the file into the inventory's group_vars or host_vars"
        yield place.error("variable-unread", place.label, message, fix)
