#!/usr/bin/python
"""Compare the running components' gates with the inventory."""

from __future__ import annotations

DOCUMENTATION = r"""
module: running_gates
short_description: Compare the running components' gates with the inventory
description:
  - Reads C(kubernetes_feature_enabled) from each component's metrics. What cannot be read
    fails.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  kubelets:
    description: Ask every kubelet through the API server, in place of this host's other components.
      The plan's leader asks them in any case.
    type: bool
"""

EXAMPLES = r"""
- name: Compare the running components' gates with the inventory
  lockstep.kubeadm.running_gates:
"""

RETURN = r"""
findings:
  description: The warnings and notes, in the shape of the command line's JSON.
  returned: success
  type: list
"""
