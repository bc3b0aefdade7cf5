#!/usr/bin/python
"""Decide how nodes leave the cluster."""

from __future__ import annotations

DOCUMENTATION = r"""
module: plan_removal
short_description: Decide how nodes leave the cluster
description:
  - A step of the removal role. Refuses what would cost etcd its quorum, and a reset that is not
    confirmed. Contacts no host.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  whole:
    description: Take the whole cluster down, in place of the nodes in C(lockstep_remove).
    type: bool
    default: false
  step:
    description: Name the C(hosts) to look at, prepare the C(questions) about drains, or C(plan).
    type: str
    default: plan
    choices: [hosts, questions, plan]
"""

EXAMPLES = r"""
- name: Decide how nodes leave the cluster
  lockstep.kubeadm.plan_removal:
"""

RETURN = r"""
hosts:
  description: The hosts to look at, or to ask.
  returned: success
  type: list
operations:
  description: The operations in order, each with its C(host).
  returned: success
  type: list
"""
