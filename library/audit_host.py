#!/usr/bin/python
"""Read what only a host shows."""

from __future__ import annotations

DOCUMENTATION = r"""
module: audit_host
short_description: Read what only a host shows
description:
  - Reads sysctls, modules and swap, now and after the next boot. On a node, also the cgroup driver,
    the runtime, the kubelet's service, the certificates, and the owners and modes of kubeadm's files.
  - The answer is kept for M(lockstep.kubeadm.audit_report). No key leaves the host.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Look at the host
  lockstep.kubeadm.audit_host:
"""

RETURN = r"""
read:
  description: Whether the host answered. If not, the report has it as unverified.
  returned: always
  type: bool
"""
