#!/usr/bin/python
"""Carry out one operation of a change to a running cluster."""

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_change
short_description: Carry out one operation of a change to a running cluster
description:
  - The preflight role uses C(survey) and C(rehearse), which change nothing.
  - In the kubeadm role, C(show) prints the plan and returns its operations, a loop runs those,
    and C(report) fails if the change has stopped.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  operation:
    description: What to do.
    type: str
    choices: [survey, rehearse, show, check, begin, prepare, start, finish, confirm, undo, abort, end, report]
  step:
    description: The number of the plan's step, from 0.
    type: int
  details:
    description: What the node needs to know for it.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Carry out one operation of a change to a running cluster
  lockstep.kubeadm.cluster_change:
    operation: show
"""

RETURN = r"""
operations:
  description: From C(show), the operations in order, each with its C(host) and C(step).
  returned: success
  type: list
stopped:
  description: Whether the change ends here. C(undo) then has the operations that are left to run.
  returned: success
  type: bool
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import operations
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "operation": {
            "type": "str",
            "choices": [
                "survey",
                "rehearse",
                "show",
                "check",
                "begin",
                "prepare",
                "start",
                "finish",
                "confirm",
                "undo",
                "abort",
                "end",
                "report",
            ],
        },
        "step": {"type": "int"},
        "details": {"type": "dict", "default": {}},
    }
    serve(AnsibleModule(options, supports_check_mode=True), operations.operate)


if __name__ == "__main__":
    main()
