#!/usr/bin/python
"""Make or delete a short-lived join token."""

from __future__ import annotations

DOCUMENTATION = r"""
module: join_token
short_description: Make or delete a short-lived join token
description:
  - Runs on the plan's leader. The token is in no result, log or argument list.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  state:
    description: Whether the token is to exist.
    type: str
    choices:
      - present
      - absent
    default: present
  token:
    description: The token.
    type: str
  minutes:
    description: How long it is good for.
    type: int
    default: 15
  lock:
    description: This run's claim on the cluster's lock, which it holds while the token exists.
    type: dict
  stale_nodes:
    description: Nodes left by unfinished joins.
    type: list
    elements: str
    default: []
  upload_config:
    description: The kubeadm file that shares the control plane's certificates.
    type: str
"""

EXAMPLES = r"""
- name: Delete the token
  lockstep.kubeadm.join_token:
    state: absent
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import tokens
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "token": {"type": "str", "no_log": True},
        "minutes": {"type": "int", "default": 15},
        "lock": {"type": "dict"},
        "stale_nodes": {"type": "list", "elements": "str", "default": []},
        "upload_config": {"type": "str", "no_log": True},
    }
    serve(AnsibleModule(options, supports_check_mode=True), tokens.manage)


if __name__ == "__main__":
    main()
