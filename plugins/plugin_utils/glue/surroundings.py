"""Ways of running Ansible in which Lockstep would go by the wrong variables or the wrong host."""

import os
from collections.abc import Iterator, Sequence

from ansible import context

from ...module_utils.findings import Finding
from ..inventory.model import Host
from ..inventory.variables import PREFIX
from ..model.located import Place, listing
from .internals import Task, position

_LOCAL = ("local", "ansible.builtin.local", "ansible.legacy.local")


def one_machine(task: Task, hosts: Sequence[Host]) -> Iterator[Finding]:
    """host-connection. Scratch roots are folders, so any number of them can be on this machine."""
    local = [
        h.name for h in hosts if h.live and (h.raw.connection or task.connection_name) in _LOCAL
    ]
    if len(local) > 1:
        message = f"{listing(local)} have the local connection, so each would be this machine."
        fix = "run the playbook from a controller that reaches the nodes by SSH"
        yield Place().error("host-connection", local[0], message, fix)


def _passed_over(task: Task) -> set[str]:
    """The folders of the command line's playbooks whose variables this play does not get."""
    # Each playbook of several has its own variables: only an import loses those of its importer.
    if not task.is_in_imported_play:
        return set()
    playbooks = filter(os.path.isfile, context.CLIARGS.get("args") or ())
    sources = task.variables.get("ansible_inventory_sources") or ()
    folders = [source if os.path.isdir(source) else os.path.dirname(source) for source in sources]
    read = {os.path.realpath(path) for path in (task.playbook_folder, *folders) if path}
    return {os.path.dirname(os.path.realpath(path)) for path in playbooks} - read


def unread_variables(task: Task, names: Sequence[str]) -> Iterator[Finding]:
    """variable-unread: Ansible looks for group_vars beside an imported playbook, not its importer."""
    found = set[Place]()
    for folder in _passed_over(task):
        for name in names:
            beside = task.variables_beside(folder, name)
            ours = [key for key in beside if key.startswith(PREFIX)]
            seen = task.variables_of(name) if ours else {}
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
