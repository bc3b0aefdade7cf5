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
  - lockstep.kubeadm.common.from_inventory
options:
  root:
    description: Write under this folder and change nothing live.
    type: path
    default: /
  files:
    description: Path to text, or to null for no file.
    type: dict
    default: {}
  cni_bin_dir:
    description: The folder of network plugins.
    type: path
    default: /opt/cni/bin
  old_cni_bin_dirs:
    description: The folders that containerd used before.
    type: list
    elements: path
    default: []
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

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils import containerd
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "root": {"type": "path", "default": "/"},
        "files": {"type": "dict", "default": {}},
        "cni_bin_dir": {"type": "path", "default": "/opt/cni/bin"},
        "old_cni_bin_dirs": {"type": "list", "elements": "path", "default": []},
    }
    serve(AnsibleModule(options, supports_check_mode=True), containerd.configure)


if __name__ == "__main__":
    main()
