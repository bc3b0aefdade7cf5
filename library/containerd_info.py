#!/usr/bin/python
"""Read containerd's version and files."""

from __future__ import annotations

DOCUMENTATION = r"""
module: containerd_info
short_description: Read containerd's version and files
description:
  - Used by M(lockstep.kubeadm.containerd). The result can hold registry passwords.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.internal
options:
  root:
    description: Write under this folder and change nothing live.
    type: path
    default: /
  version:
    description: The Kubernetes version, without C(v).
    type: str
    required: true
  image_repository:
    description: Where kubeadm takes its images from.
    type: str
    default: registry.k8s.io
  candidate:
    description: A configuration for containerd to judge, in place of its file.
    type: str
"""

EXAMPLES = r"""
- name: Read the configuration
  lockstep.kubeadm.containerd_info:
    version: "1.32.3"
  no_log: true
"""

RETURN = r"""
files:
  description: Path to text.
  returned: success
  type: dict
effective:
  description: The output of C(containerd config dump).
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import containerd
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "root": {"type": "path", "default": "/"},
        "version": {"type": "str", "required": True},
        "image_repository": {"type": "str", "default": "registry.k8s.io"},
        "candidate": {"type": "str"},
    }
    serve(AnsibleModule(options, supports_check_mode=True), containerd.report)


if __name__ == "__main__":
    main()
