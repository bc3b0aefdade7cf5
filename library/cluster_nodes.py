#!/usr/bin/python
"""Set nodes' labels and taints, and wait for Ready."""

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_nodes
short_description: Set nodes' labels and taints, and wait for Ready
description:
  - Takes off only labels and taints that it once set. Runs on the plan's leader.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Set nodes' labels and taints, and wait for Ready
  lockstep.kubeadm.cluster_nodes:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""
