#!/usr/bin/python
"""Look at the hosts and make the plan."""

from __future__ import annotations

DOCUMENTATION = r"""
module: plan_cluster
short_description: Look at the hosts and make the plan
description:
  - The tasks of the preflight role.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  step:
    description: What this task, or this item of its loop, does.
    type: str
    required: true
    choices:
      - hosts
      - connect
      - plan
      - plan_with_other_workers
      - part
      - show
"""

EXAMPLES = r"""
- name: Look at the hosts and make the plan
  lockstep.kubeadm.plan_cluster:
    step: show
  run_once: true
"""

RETURN = r"""
connections:
  description: The items of the loop that comes next.
  returned: success
  type: list
new:
  description: Whether the host is to join the cluster.
  returned: for V(part)
  type: bool
busy:
  description: Whether a later task has work on the host.
  returned: for V(part)
  type: bool
idle:
  description: Whether the whole run has nothing to do.
  returned: for V(show)
  type: bool
offline:
  description: Whether there is a cluster whose API no host can read.
  returned: for V(show)
  type: bool
"""
