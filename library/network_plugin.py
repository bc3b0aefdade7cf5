#!/usr/bin/python
"""Apply the network plugin's manifests."""

from __future__ import annotations

DOCUMENTATION = r"""
module: network_plugin
short_description: Apply the network plugin's manifests
description:
  - Applies C(lockstep_network_manifests) on the server side, where they differ. Runs on the
    plan's leader.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Apply the network plugin's manifests
  lockstep.kubeadm.network_plugin:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""
