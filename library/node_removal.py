#!/usr/bin/python
"""Carry out one operation of removing a node."""

from __future__ import annotations

DOCUMENTATION = r"""
module: node_removal
short_description: Carry out one operation of removing a node
description:
  - A step of the removal role, after M(lockstep.kubeadm.plan_removal).
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  operation:
    description: C(begin) hands the runner a connection, and C(end) runs the plan.
    type: str
    choices: [begin, end]
"""

EXAMPLES = r"""
- name: Carry out one operation of removing a node
  lockstep.kubeadm.node_removal:
    operation: end
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""
