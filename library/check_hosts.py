#!/usr/bin/python
"""Report what was found on the hosts."""

from __future__ import annotations

DOCUMENTATION = r"""
module: check_hosts
short_description: Report what was found on the hosts
description:
  - The last step of the preflight role. Fails with all errors together.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Report what was found on the hosts
  lockstep.kubeadm.check_hosts:
"""

RETURN = r"""
findings:
  description: The warnings and notes, in the shape of the command line's JSON.
  returned: success
  type: list
"""
