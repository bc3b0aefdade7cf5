#!/usr/bin/python
"""Decide which hosts make and join the cluster."""

from __future__ import annotations

DOCUMENTATION = r"""
module: plan_cluster
short_description: Decide which hosts make and join the cluster
description:
  - A step of the preflight role, after M(lockstep.kubeadm.node_facts). Contacts no host.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Decide which hosts make and join the cluster
  lockstep.kubeadm.plan_cluster:
"""

RETURN = r"""
offline:
  description: Whether there is a cluster whose API no host can read.
  returned: success
  type: bool
new:
  description: The hosts of this run that are not in the cluster.
  returned: success
  type: list
unselected:
  description: Control-plane hosts outside this run that answered.
  returned: success
  type: list
witnesses:
  description: Workers outside this run, if it is to make a cluster.
  returned: success
  type: list
surveys:
  description: Hosts that must be asked more before there is a plan.
  returned: success
  type: list
tries:
  description: The modules whose changes the plan must have from their check mode.
  returned: success
  type: list
restarting:
  description: Hosts on which something restarts.
  returned: success
  type: list
"""
