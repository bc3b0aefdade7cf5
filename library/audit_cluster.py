#!/usr/bin/python
"""Read a running cluster from a control-plane host."""

from __future__ import annotations

DOCUMENTATION = r"""
module: audit_cluster
short_description: Read a running cluster from a control-plane host
description:
  - Makes the requests of C(lockstep audit) with the host's C(admin.conf), so the controller needs
    no route to the API server. The answer is kept for M(lockstep.kubeadm.audit_report).
  - Once one host has answered, the task is skipped on the others.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Read the cluster from the first control-plane host that can
  lockstep.kubeadm.audit_cluster:
  loop: "{{ groups.kube_control_plane }}"
  delegate_to: "{{ item }}"
  run_once: true
"""

RETURN = r"""
read:
  description: Whether this host could read the cluster.
  returned: unless skipped
  type: bool
"""
