#!/usr/bin/python
"""Report an audit."""

from __future__ import annotations

DOCUMENTATION = r"""
module: audit_report
short_description: Report an audit
description:
  - The last step of the audit role. Prints the tables and the findings, writes the files of
    C(lockstep_audit_reports) on the controller, and fails if there is an error.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Compare with the inventory
  lockstep.kubeadm.audit_report:
  run_once: true
"""

RETURN = r"""
findings:
  description: In the shape of the command line's JSON.
  returned: always
  type: list
"""
