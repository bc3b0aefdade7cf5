#!/usr/bin/python
"""Set kernel modules, sysctls and swap, now and at boot."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kernel
short_description: Set kernel modules, sysctls and swap, now and at boot
description:
  - Models the next boot, puts the settings where they win, sets them live and reads them
    back, all in one execution. If anything fails, the old files and values stay.
    A timer then puts back whatever is changed.
  - With no option, the host's C(lockstep_*) variables apply. With any option, only
    C(lockstep_root) and C(lockstep_kernel_keep_seconds) are read, and the task works in any group.
  - A call replaces what the last call with the same O(owner) stated. It adds to the inventory's
    settings and to those of M(lockstep.kubeadm.sysctl), and a clash is an error that names both.
author: The Lockstep maintainers (!UNKNOWN)
extends_documentation_fragment:
  - lockstep.kubeadm.common
options:
  sysctls:
    description: Key to value, or to a mapping with C(min), which never lowers a value.
    type: dict
    default: {}
  modules:
    description: Modules to load.
    type: list
    elements: str
    default: []
  swap:
    description: V(disabled) turns swap off, now and at boot. V(keep) brings back the lines of
      fstab that were taken out for that.
    type: str
    choices:
      - disabled
      - keep
      - unmanaged
    default: unmanaged
  may_edit:
    description: Other owners' files in which a line that defeats a setting may be made a
      comment.
    type: list
    elements: str
    default: []
  allow:
    description: Findings to accept, as C(code) or C(code:subject).
    type: list
    elements: str
    default: []
  owner:
    description: A name under which the host stores this call's settings. Give each role its own,
      and they do not replace each other's. The variables are stored as V(inventory).
    type: str
    default: kernel
  keep_seconds:
    description: How often the host checks all that Lockstep keeps on it, or 0 for never. Unless it
      is given, C(lockstep_kernel_keep_seconds) applies, or else what the host has, which is 30 at
      first.
    type: int
  root:
    description: Write under this folder and change nothing live. Unless it is given, C(lockstep_root)
      applies.
    type: path
    default: /
"""

EXAMPLES = r"""
- name: Apply the inventory's settings
  lockstep.kubeadm.kernel:

- name: Keep room for memory maps
  lockstep.kubeadm.kernel:
    sysctls:
      vm.max_map_count: {min: 262144}
"""

RETURN = r"""
changes:
  description: Each change, in words.
  returned: success
  type: list
settings:
  description: Each changed sysctl, module, swap or file, with C(setting), C(before) and C(after).
    A file is given by a digest.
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
        "sysctls": {"type": "dict", "default": {}},
        "modules": {"type": "list", "elements": "str", "default": []},
        "swap": {
            "type": "str",
            "choices": ["disabled", "keep", "unmanaged"],
            "default": "unmanaged",
        },
        "may_edit": {"type": "list", "elements": "str", "default": []},
        "allow": {"type": "list", "elements": "str", "default": []},
        "owner": {"type": "str", "default": "kernel"},
        "keep_seconds": {"type": "int"},
        "root": {"type": "path", "default": "/"},
    }
    serve(AnsibleModule(options, supports_check_mode=True), apply.apply)


if __name__ == "__main__":
    main()
