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
  - lockstep.kubeadm.common.from_inventory
options:
  sysctls:
    description: Key to the wanted value, or to a mapping with C(min).
    type: dict
    default: {}
  modules:
    description: The modules that are wanted.
    type: list
    elements: str
    default: []
  root:
    description: Read the files, and C(/proc), under this folder.
    type: path
    default: /
  node:
    description: Whether the host should be a node of the cluster.
    type: bool
    default: false
  certificates_folder:
    description: Where kubeadm keeps its certificates.
    type: path
    default: /etc/kubernetes/pki
  etcd_folder:
    description: Where this host's etcd keeps its data, if it runs one.
    type: path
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

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import host
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "sysctls": {"type": "dict", "default": {}},
        "modules": {"type": "list", "elements": "str", "default": []},
        "root": {"type": "path", "default": "/"},
        "node": {"type": "bool", "default": False},
        "certificates_folder": {"type": "path", "default": "/etc/kubernetes/pki"},
        "etcd_folder": {"type": "path"},
    }
    serve(AnsibleModule(options, supports_check_mode=True), host.report)


if __name__ == "__main__":
    main()
