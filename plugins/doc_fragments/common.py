"""Documentation that the modules share."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Says what it would change, and changes nothing.
    support: full
  diff_mode:
    description: Shows each changed file and each step.
    support: full
"""

    FROM_INVENTORY = r"""
options: {}
notes:
  - An action plugin fills in the options from the C(lockstep_*) variables, after checking the
    whole inventory. Give only those that the examples show.
"""
