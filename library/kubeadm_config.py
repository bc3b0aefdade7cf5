#!/usr/bin/python
"""Write a host's kubeadm file and patch."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kubeadm_config
short_description: Write a host's kubeadm file and patch
description:
  - Renders C(/etc/kubernetes/kubeadm.yaml) from the inventory, with the same bytes as C(lockstep
    render).
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  node_name:
    description: The node's name, in place of C(lockstep_node_name) or the hostname.
    type: str
  node_address:
    description: The node's address, in place of C(lockstep_node_address) or the one found
      on the host.
    type: str
  root:
    description: Write under this folder and change nothing live.
    type: path
    default: /
  files:
    description: Path to text, or to null for no file.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Write the kubeadm file
  lockstep.kubeadm.kubeadm_config:
    node_address: 192.0.2.11
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import configuration
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "node_name": {"type": "str"},
        "node_address": {"type": "str"},
        "root": {"type": "path", "default": "/"},
        "files": {"type": "dict", "default": {}},
    }
    serve(AnsibleModule(options, supports_check_mode=True), configuration.write)


if __name__ == "__main__":
    main()
