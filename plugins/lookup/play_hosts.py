"""The `hosts` of a play: the one place where Lockstep runs before Ansible loads group_vars."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.group import Group
from ansible.inventory.host import Host
from ansible.plugins.loader import vars_loader
from ansible.plugins.lookup import LookupBase

from ..module_utils.findings import Finding
from ..plugin_utils.glue.reader import faults


class LookupModule(LookupBase):  # type: ignore[misc]
    def _damage(self, hosts: set[str], variables: Mapping[str, Any]) -> Finding | None:
        """Load these hosts' variables as Ansible is about to. It reports any other fault itself."""
        groups = variables["groups"]
        names = [name for name in groups if name == "all" or hosts.intersection(groups[name])]
        entities = [*map(Group, names), *map(Host, sorted(hosts))]
        plugin = vars_loader.get("ansible.builtin.host_group_vars")
        for source in filter(os.path.exists, variables.get("ansible_inventory_sources") or ()):
            folder = source if os.path.isdir(source) else os.path.dirname(source)
            try:
                plugin.get_vars(self._loader, folder, entities)
            except AnsibleError as error:
                return faults.behind(error, self._loader)
        return None

    def run(self, terms: Sequence[str], variables: Mapping[str, Any], **_: Any) -> list[str]:
        groups = variables["groups"]
        present = [name for name in terms if name in groups]
        # With --limit, a play on all hosts may never read the variables of some.
        read = [name for name in present if name != "all" or not variables.get("ansible_limit")]
        if damage := self._damage({host for name in read for host in groups[name]}, variables):
            raise AnsibleError(f"{damage}\nNothing was changed.")
        return present or ["all", "localhost"]
