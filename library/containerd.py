#!/usr/bin/python
"""Configure containerd for a kubelet."""

from __future__ import annotations

DOCUMENTATION = r"""
module: containerd
short_description: Configure containerd for a kubelet
description:
  - Turns on CRI and systemd cgroups, and sets the pause image, the folder of network plugins,
    registry mirrors and a proxy. Other settings stay. If containerd does not come back, it
    gets its old files.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Configure containerd for a kubelet
  lockstep.kubeadm.containerd:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""
