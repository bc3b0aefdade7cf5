#!/usr/bin/python
"""Write a host's kubeadm file and patch."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kubeadm_config
short_description: Write a host's kubeadm file
description:
  - Checks the settings, and writes the file for C(kubeadm init --config) or C(kubeadm join --config),
    with the same bytes as C(lockstep render). It does not run kubeadm.
  - With O(settings) it works on any host, in any group. Without, it renders the host's file from the
    C(lockstep_*) variables of the inventory, together with its kubelet patch if it has one.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
options:
  settings:
    description: Lockstep's variables without their prefix, such as C(kubernetes_version) and
      C(feature_gates). Of the inventory's variables, only C(lockstep_root) is then read.
    type: dict
  join:
    description: Write the file of a node that joins. With O(settings) this is off unless it is given.
      Without, the first control-plane host gets the file for init, and the others that for a join.
    type: bool
  role:
    description: With O(settings), what the node is. V(both) is a control-plane node that also runs
      workloads. Unless it is given, it is V(worker) with O(join), and else V(control-plane).
    type: str
    choices:
      - control-plane
      - worker
      - both
  dest:
    description: The absolute path of the file, which only its owner can read.
    type: path
    default: /etc/kubernetes/kubeadm.yaml
  node_name:
    description: The node's name, in place of the setting, C(lockstep_node_name) or the hostname.
    type: str
  node_address:
    description: The node's address, or one of each family, in place of the setting,
      C(lockstep_node_address) or the one found on the host.
    type: raw
  root:
    description: Write under this folder. Unless it is given, C(lockstep_root) applies.
    type: path
    default: /
"""

EXAMPLES = r"""
- name: Write the file for kubeadm init
  lockstep.kubeadm.kubeadm_config:
    settings:
      kubernetes_version: "1.32.3"
      feature_gates:
        InPlacePodVerticalScaling: true
    dest: /root/kubeadm.yaml

- name: Write this node's file from the inventory
  lockstep.kubeadm.kubeadm_config:
    node_address: 192.0.2.11
"""

RETURN = r"""
content:
  description: The file's text.
  returned: success, unless the text holds a secret; with O(settings) and C(no_log), also then
  type: str
dest:
  description: The file's path.
  returned: success
  type: str
changes:
  description: Each change, in words.
  returned: success
  type: list
findings:
  description: The warnings and notes, in the shape of the command line's JSON.
  returned: success
  type: list
"""
