#!/usr/bin/python
"""Serve one request of the controller."""

from __future__ import annotations

DOCUMENTATION = r"""
module: node_request
short_description: Serve one request of the controller
description:
  - All of Lockstep's steps reach a node through this module, as typed messages.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  request:
    description: The packed message.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Serve one request of the controller
  lockstep.kubeadm.node_request:
    request: "{{ packed }}"
"""

RETURN = r"""
answer:
  description: The packed answer.
  returned: unless the request converges the host
  type: str
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils import serving
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {"request": {"type": "str", "required": True}}
    serve(AnsibleModule(options, supports_check_mode=True), serving.answer)


if __name__ == "__main__":
    main()
