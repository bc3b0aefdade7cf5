#!/usr/bin/python
"""Apply the network plugin's manifests."""

from __future__ import annotations

DOCUMENTATION = r"""
module: network_plugin
short_description: Apply the network plugin's manifests
description:
  - Applies C(lockstep_network_manifests) on the server side, where they differ. Runs on the
    plan's leader.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  manifests:
    description: Each manifest's name and text.
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
- name: Apply the network plugin's manifests
  lockstep.kubeadm.network_plugin:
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
        "manifests": {"type": "list", "elements": "dict", "default": []},
    }
    serve(AnsibleModule(options, supports_check_mode=True), objects.manifests)


if __name__ == "__main__":
    main()
