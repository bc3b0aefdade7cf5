#!/usr/bin/python
"""Carry out one operation of removing a node."""

from __future__ import annotations

DOCUMENTATION = r"""
module: node_removal
short_description: Carry out one operation of removing a node
description:
  - A step of the removal role, after M(lockstep.kubeadm.plan_removal).
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  step:
    description: The number of the operation, from 0.
    type: int
  operation:
    description: Drain a node and take it out of etcd, reset a host, or delete a Node.
    type: str
    choices: [leave, reset, forget]
  details:
    description: What the host needs to know for it.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Carry out one operation of removing a node
  lockstep.kubeadm.node_removal:
    step: 0
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import removal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "step": {"type": "int"},
        "operation": {"type": "str", "choices": ["leave", "reset", "forget"]},
        "details": {"type": "dict", "default": {}},
    }
    serve(AnsibleModule(options, supports_check_mode=True), removal.operate)


if __name__ == "__main__":
    main()
