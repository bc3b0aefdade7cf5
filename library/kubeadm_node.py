#!/usr/bin/python
"""Run kubeadm init or join."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kubeadm_node
short_description: Run kubeadm init or join
description:
  - A failure names its cause from the kubelet's and the containers' logs, and is taken back.
    Needs the preflight role.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
  - lockstep.kubeadm.common.from_inventory
options:
  mode:
    description: The kubeadm command.
    type: str
    choices:
      - init
      - join
  config:
    description: The kubeadm file.
    type: path
  private_config:
    description: A kubeadm file with a secret, which exists only during the join.
    type: str
  discovery:
    description: The server, CA and token, and the path of the file for them.
    type: dict
  cri_socket:
    description: The runtime's socket.
    type: str
  etcd_folder:
    description: Where this host's etcd keeps its data, if it runs one.
    type: path
  probes:
    description: Each component with the URL of its metrics.
    type: list
    elements: dict
    default: []
  keep_tokens:
    description: Keep the bootstrap tokens that init makes.
    type: bool
    default: false
  record:
    description: The settings that the node joins with.
    type: dict
    default: {}
  adopt:
    description: With this CA, a host that something else joined only gets its record.
    type: str
  timeout:
    description: Seconds to wait.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Run kubeadm init or join
  lockstep.kubeadm.kubeadm_node:
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import bootstrap
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "mode": {"type": "str", "choices": ["init", "join"]},
        "config": {"type": "path"},
        "private_config": {"type": "str", "no_log": True},
        "discovery": {"type": "dict"},
        "cri_socket": {"type": "str"},
        "etcd_folder": {"type": "path"},
        "probes": {"type": "list", "elements": "dict", "default": []},
        "keep_tokens": {"type": "bool", "default": False},
        "record": {"type": "dict", "default": {}},
        "adopt": {"type": "str"},
        "timeout": {"type": "int", "default": 300},
    }
    serve(AnsibleModule(options, supports_check_mode=True), bootstrap.bootstrap)


if __name__ == "__main__":
    main()
