#!/usr/bin/python
"""Set kernel modules, sysctls and swap, now and at boot."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kernel
short_description: Set kernel modules, sysctls and swap, now and at boot
description:
  - Loads the modules, then sets all sysctls, in one execution.
author: The Lockstep maintainers
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  sysctls:
    description: Key to value, or to a mapping with C(min).
    type: dict
    default: {}
  modules:
    description: Modules to load.
    type: list
    elements: str
    default: []
  swap:
    description: What to do about swap.
    type: str
    choices:
      - disabled
      - keep
      - unmanaged
    default: unmanaged
  root:
    description: Write under this folder and change nothing live.
    type: path
    default: /
"""

EXAMPLES = r"""
- name: Set kernel modules, sysctls and swap, now and at boot
  lockstep.kubeadm.kernel:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import apply
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "sysctls": {"type": "dict", "default": {}},
        "modules": {"type": "list", "elements": "str", "default": []},
        "swap": {
            "type": "str",
            "choices": ["disabled", "keep", "unmanaged"],
            "default": "unmanaged",
        },
        "root": {"type": "path", "default": "/"},
    }
    serve(AnsibleModule(options, supports_check_mode=True), apply.apply)


if __name__ == "__main__":
    main()
