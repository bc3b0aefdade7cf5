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
  adopt:
    description: The fingerprint of the CA of a cluster to adopt.
    type: str
  endpoint:
    description: The URL at which the cluster's API is to be.
    type: str
  patch_folder:
    description: The folder of kubeadm's patches.
    type: path
    default: /etc/kubernetes/patches
  rendered:
    description: The files that Lockstep renders for this host.
    type: list
    elements: path
    default: []
  packages:
    description: The options of M(lockstep.kubeadm.packages), to see whether it would change anything.
    type: dict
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
  description: C(fresh), C(member), C(interrupted) or C(foreign); C(unreachable) if the task is delegated.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import facts as host
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "identity_only": {"type": "bool", "default": False},
        "version": {"type": "str"},
        "image_repository": {"type": "str", "default": "registry.k8s.io"},
        "adopt": {"type": "str"},
        "endpoint": {"type": "str"},
        "patch_folder": {"type": "path", "default": "/etc/kubernetes/patches"},
        "rendered": {"type": "list", "elements": "path", "default": []},
        "packages": {"type": "dict"},
        "etcd_folder": {"type": "path"},
    }
    serve(AnsibleModule(options, supports_check_mode=True), host.gather)


if __name__ == "__main__":
    main()
