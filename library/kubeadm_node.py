#!/usr/bin/python
"""Run kubeadm init or join."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kubeadm_node
short_description: Run kubeadm init or join
description:
  - A failure names its cause from the kubelet's and the containers' logs, and is taken back.
    Needs the preflight role.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Run kubeadm init or join
  lockstep.kubeadm.kubeadm_node:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""
