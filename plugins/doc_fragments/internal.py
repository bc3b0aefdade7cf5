"""The mark of a module that is a step of a role."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
notes:
  - This module is internal. It is a step of Lockstep's roles, reads the C(lockstep_*) variables, and
    relies on the steps before it. Use the roles or the playbooks in place of calling it.
"""
