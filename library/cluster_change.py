#!/usr/bin/python
"""Carry out the plan, and report."""

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_change
short_description: Carry out the plan, and report
description:
  - The tasks of the kubeadm role, after M(lockstep.kubeadm.plan_cluster).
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
      - connect
      - run
      - report
"""

EXAMPLES = r"""
- name: Carry out the plan, and report
  lockstep.kubeadm.cluster_change:
    step: report
  run_once: true
"""

RETURN = r"""
findings:
  description: Those of the last check.
  returned: for V(report)
  type: list
snapshot:
  description: The path of the snapshot of etcd that the run has saved.
  returned: for V(report)
  type: str
backup:
  description: The path of the archive that the run has made.
  returned: for V(report)
  type: str
"""
