#!/usr/bin/python
"""Keep one sysctl, now and after every boot."""

from __future__ import annotations

DOCUMENTATION = r"""
module: sysctl
short_description: Keep one sysctl, now and after every boot
description:
  - Sets the key, reads it back, and stores it where it wins at the next boot. A timer puts it back
    if something changes it later. If the value cannot last, the task fails, names the rival, and
    leaves the old files and values.
  - Calls add to each other, to the M(lockstep.kubeadm.kernel) module and to the inventory. A value
    that clashes with one of theirs is an error that names both.
  - It works on any systemd host, in any group. Of the variables, it reads only C(lockstep_root) and
    C(lockstep_kernel_keep_seconds).
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
options:
  name:
    description: The key, with dots or slashes.
    type: str
    required: true
  value:
    description: The exact value, as a number, a list of numbers or one line of text.
    type: raw
  min:
    description: The least value, in place of O(value). A higher one is never lowered.
    type: raw
  state:
    description: V(absent) takes the key out again. It keeps its running value until the next boot.
    type: str
    choices:
      - present
      - absent
    default: present
  may_edit:
    description: Other owners' files in which a line that defeats the key may be made a comment.
    type: list
    elements: str
    default: []
  allow:
    description: Findings to accept, as C(code) or C(code:subject).
    type: list
    elements: str
    default: []
  keep_seconds:
    description: How often the host checks all that Lockstep keeps on it, or 0 for never. Unless it
      is given, C(lockstep_kernel_keep_seconds) applies, or else what the host has, which is 30 at
      first.
    type: int
  root:
    description: Write under this folder and change nothing live. Unless it is given,
      C(lockstep_root) applies.
    type: path
    default: /
"""

EXAMPLES = r"""
- name: Keep room for memory maps
  lockstep.kubeadm.sysctl:
    name: vm.max_map_count
    min: 262144

- name: Swap as little as possible
  lockstep.kubeadm.sysctl:
    name: vm.swappiness
    value: 1

- name: Leave that key to the distribution again
  lockstep.kubeadm.sysctl:
    name: vm.swappiness
    state: absent
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
settings:
  description: Each changed sysctl, module or file, with C(setting), C(before) and C(after).
  returned: success
  type: list
findings:
  description: The warnings and notes, in the shape of the command line's JSON.
  returned: success
  type: list
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import apply
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import serve


def main() -> None:
    options = {
        "name": {"type": "str", "required": True},
        "value": {"type": "raw"},
        "min": {"type": "raw"},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "may_edit": {"type": "list", "elements": "str", "default": []},
        "allow": {"type": "list", "elements": "str", "default": []},
        "keep_seconds": {"type": "int"},
        "root": {"type": "path", "default": "/"},
    }
    serve(AnsibleModule(options, supports_check_mode=True), apply.apply_one)


if __name__ == "__main__":
    main()
