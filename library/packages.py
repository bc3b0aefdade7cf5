#!/usr/bin/python
"""Install or check kubeadm, kubelet, kubectl and containerd."""

from __future__ import annotations

DOCUMENTATION = r"""
module: packages
short_description: Install or check kubeadm, kubelet, kubectl and containerd
description:
  - Installs one version from a signed apt repository and holds it, waiting for apt's lock.
    Never changes the packages of a node that has joined.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  state:
    description: C(present) only checks the binaries.
    type: str
    choices:
      - install
      - present
    default: install
  version:
    description: The Kubernetes version, without C(v).
    type: str
  containerd:
    description: Whether containerd is needed.
    type: bool
    default: true
  repository:
    description: The repository's URL, the URL of its key, and any login.
    type: dict
  proxy:
    description: Environment variables for apt.
    type: dict
    default: {}
  timeout:
    description: Seconds to wait.
    type: int
    default: 300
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

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve
from ansible_collections.lockstep.kubeadm.plugins.module_utils.packages import ensure as packages


def main() -> None:
    options = {
        "state": {"type": "str", "choices": ["install", "present"], "default": "install"},
        "version": {"type": "str"},
        "containerd": {"type": "bool", "default": True},
        "repository": {"type": "dict"},
        "proxy": {"type": "dict", "default": {}},
        "timeout": {"type": "int", "default": 300},
    }
    serve(AnsibleModule(options, supports_check_mode=True), packages.ensure)


if __name__ == "__main__":
    main()
