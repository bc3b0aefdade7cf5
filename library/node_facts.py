#!/usr/bin/python
"""Read what site needs to know of a host."""

from __future__ import annotations

DOCUMENTATION = r"""
module: node_facts
short_description: Read what site needs to know of a host
description:
  - Reads the host's name, addresses, clock, cgroups, binaries and cluster membership.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  again:
    description: Pass over a host of the play, unless a killed run's change has ended since it was read.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read what site needs to know of a host
  lockstep.kubeadm.node_facts:
"""

RETURN = r"""
state:
  description: C(fresh), C(member), C(interrupted) or C(foreign); C(unreachable) if the task is delegated.
  returned: success
  type: str
"""
