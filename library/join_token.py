#!/usr/bin/python
"""Make or delete a short-lived join token."""

from __future__ import annotations

DOCUMENTATION = r"""
module: join_token
short_description: Make or delete a short-lived join token
description:
  - Runs on the plan's leader. The token is in no result, log or argument list.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  state:
    description: Whether the token is to exist.
    type: str
    choices:
      - present
      - absent
    default: present
"""

EXAMPLES = r"""
- name: Delete the token
  lockstep.kubeadm.join_token:
    state: absent
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""
