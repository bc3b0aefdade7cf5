#!/usr/bin/python
"""Read sysctls, modules and swap, now and after the next boot."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kernel_info
short_description: Read sysctls, modules and swap, now and after the next boot
description:
  - Gives the answers of C(lockstep sysctl). It changes nothing, and does not fail on a finding.
    With no key, it reports every key that something sets.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
options:
  keys:
    description: Keys to report.
    type: list
    elements: str
    default: []
  sysctls:
    description: Key to the wanted value, or to a mapping with C(min). Each miss is a finding.
    type: dict
    default: {}
  modules:
    description: Modules to report.
    type: list
    elements: str
    default: []
  root:
    description: Read the files, and C(/proc), under this folder.
    type: path
    default: /
"""

EXAMPLES = r"""
- name: Ask every host
  lockstep.kubeadm.kernel_info:
    sysctls:
      vm.max_map_count: {min: 262144}
  become: true
  register: kernel
  failed_when: kernel.findings | selectattr('severity', 'eq', 'error') | list | length > 0
"""

RETURN = r"""
sysctls:
  description: Each key with C(live), C(next_boot), C(next_boot_state), C(decided_by), C(line)
    and C(certain).
  returned: success
  type: list
modules:
  description: Each module with C(live) and C(next_boot).
  returned: success
  type: list
swap:
  description: The devices in use (C(live)), what turns swap on at boot (C(next_boot)), and what
    only may do so on a host whose keeper would turn it off again (C(possible)).
  returned: success
  type: dict
keeper:
  description: How often the keeper checks (C(seconds), 0 for never), and its C(corrections), each
    with C(time), C(kind), C(name), C(found) and C(outcome).
  returned: success
  type: dict
findings:
  description: In the shape of the command line's JSON.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import info
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "keys": {"type": "list", "elements": "str", "default": [], "no_log": False},
        "sysctls": {"type": "dict", "default": {}},
        "modules": {"type": "list", "elements": "str", "default": []},
        "root": {"type": "path", "default": "/"},
    }
    serve(AnsibleModule(options, supports_check_mode=True), info.report)


if __name__ == "__main__":
    main()
