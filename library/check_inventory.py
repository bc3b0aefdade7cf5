#!/usr/bin/python
"""Check the whole inventory."""

from __future__ import annotations

DOCUMENTATION = r"""
module: check_inventory
short_description: Check the whole inventory
description:
  - Reads the C(lockstep_*) variables of the play's hosts, and those that shape the cluster of every
    other node, whatever C(--limit) says. Fails with all errors together. Contacts no host.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
options:
  scope:
    description: C(kernel) checks only what the kernel settings depend on. C(stated) does so unless a
      node has a Kubernetes version.
    type: str
    choices:
      - cluster
      - kernel
      - stated
    default: cluster
"""

EXAMPLES = r"""
- name: Check the inventory
  lockstep.kubeadm.check_inventory:
  run_once: true
"""

RETURN = r"""
findings:
  description: The warnings and notes, in the shape of the command line's JSON.
  returned: success
  type: list
"""
