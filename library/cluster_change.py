#!/usr/bin/python
"""Plan, carry out or report what site does to a cluster."""

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_change
short_description: Plan, carry out or report what site does to a cluster
description:
  - The preflight role uses C(survey), C(rehearse) and C(plan), which change no host.
  - In the kubeadm role, C(show) returns the items of a loop. Each hands the runner a connection to
    its host, and the last one, C(end), runs the plan. C(report) fails on what the last check has found.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  operation:
    description: What to do.
    type: str
    choices: [survey, rehearse, plan, show, begin, end, report]
"""

EXAMPLES = r"""
- name: Plan, carry out or report what site does to a cluster
  lockstep.kubeadm.cluster_change:
    operation: show
"""

RETURN = r"""
operations:
  description: From C(show), the operations in order, each with its C(host).
  returned: success
  type: list
"""
