#!/usr/bin/python
"""Set nodes' labels and taints, and wait for Ready."""

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_nodes
short_description: Set nodes' labels and taints, and wait for Ready
description:
  - Takes off only labels and taints that it once set. Runs on the plan's leader.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  nodes:
    description: Each node's name, labels and taints.
    type: list
    elements: dict
    default: []
  wait:
    description: Wait until they are Ready.
    type: bool
    default: false
  timeout:
    description: Seconds to wait.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Set nodes' labels and taints, and wait for Ready
  lockstep.kubeadm.cluster_nodes:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import objects
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "nodes": {"type": "list", "elements": "dict", "default": []},
        "wait": {"type": "bool", "default": False},
        "timeout": {"type": "int", "default": 300},
    }
    serve(AnsibleModule(options, supports_check_mode=True), objects.nodes)


if __name__ == "__main__":
    main()
