#!/usr/bin/python
"""Compare the running components' gates with the inventory."""

from __future__ import annotations

DOCUMENTATION = r"""
module: running_gates
short_description: Compare the running components' gates with the inventory
description:
  - Reads C(kubernetes_feature_enabled) from each component's metrics. What cannot be read
    fails.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  kubelets:
    description: Ask every kubelet through the API server, in place of this host's other components.
      The plan's leader asks them in any case.
    type: bool
  probes:
    description: Each component with the URL of its metrics.
    type: list
    elements: dict
    default: []
  timeout:
    description: Seconds to wait.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Compare the running components' gates with the inventory
  lockstep.kubeadm.running_gates:
"""

RETURN = r"""
findings:
  description: The warnings and notes, in the shape of the command line's JSON.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import metrics
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "kubelets": {"type": "bool"},
        "probes": {"type": "list", "elements": "dict", "default": []},
        "timeout": {"type": "int", "default": 300},
    }
    serve(AnsibleModule(options, supports_check_mode=True), metrics.report)


if __name__ == "__main__":
    main()
