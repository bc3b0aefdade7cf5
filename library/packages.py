#!/usr/bin/python
"""Install or check kubeadm, kubelet, kubectl and containerd."""

from __future__ import annotations

DOCUMENTATION = r"""
module: packages
short_description: Install or check kubeadm, kubelet, kubectl and containerd
description:
  - Installs one version from a signed repository with apt or dnf, and holds it. It waits for their lock.
    Never changes the packages of a node that has joined.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
"""

EXAMPLES = r"""
- name: Install or check kubeadm, kubelet, kubectl and containerd
  lockstep.kubeadm.packages:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
versions:
  description: What each program says its version is.
  returned: success
  type: dict
"""
