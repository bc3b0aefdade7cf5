#!/usr/bin/python
"""Bring the admin kubeconfig to the controller."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kubeconfig
short_description: Bring the admin kubeconfig to the controller
description:
  - Writes it to C(lockstep_kubeconfig), with mode 0600. Delegate it to the plan's leader.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Bring the admin kubeconfig to the controller
  lockstep.kubeadm.kubeconfig:
"""

RETURN = r"""
path:
  description: The file on the controller.
  returned: success
  type: str
"""
