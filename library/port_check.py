#!/usr/bin/python
"""Try the ports between nodes."""

from __future__ import annotations

DOCUMENTATION = r"""
module: port_check
short_description: Try the ports between nodes
description:
  - A new node listens on its future ports for a short time, the others connect, and it stops.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  step:
    description: Which of the three steps to take.
    type: str
    choices:
      - listen
      - connect
      - stop
    required: true
  ports:
    description: The ports to listen on.
    type: list
    elements: int
    default: []
  ipv6:
    description: Listen on IPv6 too.
    type: bool
    default: false
  seconds:
    description: When the listener ends by itself.
    type: int
    default: 300
  targets:
    description: Each address and port to connect to.
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
- name: Listen on the future ports
  lockstep.kubeadm.port_check:
    step: listen
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import ports
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "step": {"type": "str", "choices": ["listen", "connect", "stop"], "required": True},
        "ports": {"type": "list", "elements": "int", "default": []},
        "ipv6": {"type": "bool", "default": False},
        "seconds": {"type": "int", "default": 300},
        "targets": {"type": "list", "elements": "dict", "default": []},
    }
    serve(AnsibleModule(options, supports_check_mode=True), ports.check)


if __name__ == "__main__":
    main()
