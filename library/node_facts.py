#!/usr/bin/python
"""Read what site needs to know of a host."""

from __future__ import annotations

DOCUMENTATION = r"""
module: node_facts
short_description: Read what site needs to know of a host
description:
  - Reads the host's name, addresses, clock, cgroups, binaries and cluster membership.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  identity_only:
    description: Read only the name, addresses and membership.
    type: bool
    default: false
  version:
    description: The Kubernetes version, without C(v).
    type: str
  image_repository:
    description: Where kubeadm takes its images from.
    type: str
    default: registry.k8s.io
  etcd_folder:
    description: Where this host's etcd keeps its data, if it runs one.
    type: path
"""

EXAMPLES = r"""
- name: Read what site needs to know of a host
  lockstep.kubeadm.node_facts:
"""

RETURN = r"""
state:
  description: C(fresh), C(member), C(interrupted) or C(foreign).
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils import host
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "identity_only": {"type": "bool", "default": False},
        "version": {"type": "str"},
        "image_repository": {"type": "str", "default": "registry.k8s.io"},
        "etcd_folder": {"type": "path"},
    }
    serve(AnsibleModule(options, supports_check_mode=True), host.gather)


if __name__ == "__main__":
    main()
