#!/usr/bin/python
"""Try the ports between nodes."""

from __future__ import annotations

DOCUMENTATION = r"""
module: port_check
short_description: Try the ports between nodes
description:
  - A new node listens on its future ports for a short time, the others connect, and it stops.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  step:
    description: Which of the three steps to take.
    type: str
    choices:
      - listen
      - connect
      - stop
    required: true
"""

EXAMPLES = r"""
- name: Listen on the future ports
  lockstep.kubeadm.port_check:
    step: listen
"""
