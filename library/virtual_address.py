#!/usr/bin/python
"""Serve the API at an address that moves between hosts."""

from __future__ import annotations

DOCUMENTATION = r"""
module: virtual_address
short_description: Serve the API at an address that moves between hosts
description:
  - Runs haproxy and keepalived on a control-plane host, if C(lockstep_virtual_address) is true, and
    removes them if not. Needs the preflight role.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  files:
    description: Path to text. With none, both are stopped.
    type: dict
    default: {}
  install:
    description: Install the two programs if they are missing.
    type: bool
    default: true
  proxy:
    description: The proxy's environment variables, for apt.
    type: dict
    default: {}
  timeout:
    description: Seconds to wait for apt's lock.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Serve the API at an address that moves between hosts
  lockstep.kubeadm.virtual_address:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import balancer
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "files": {"type": "dict", "default": {}},
        "install": {"type": "bool", "default": True},
        "proxy": {"type": "dict", "default": {}},
        "timeout": {"type": "int", "default": 300},
    }
    serve(AnsibleModule(options, supports_check_mode=True), balancer.configure)


if __name__ == "__main__":
    main()
