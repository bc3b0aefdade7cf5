#!/usr/bin/python
"""Serve the API at an address that moves between hosts."""

from __future__ import annotations

DOCUMENTATION = r"""
module: virtual_address
short_description: Serve the API at an address that moves between hosts
description:
  - Runs haproxy and keepalived on a control-plane host, if C(lockstep_virtual_address) is true, and
    removes them if not. Needs the preflight role.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Serve the API at an address that moves between hosts
  lockstep.kubeadm.virtual_address:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""
