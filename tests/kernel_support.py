"""The kernel modules' work under a scratch root, without Ansible."""

from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import apply, info
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import Outcome

SHARED = {"may_edit": [], "allow": []}


def converge(root, sysctls=None, check=False, **more):
    """As the inventory, unless an owner is given."""
    options = {"root": str(root), "sysctls": sysctls or {}, "modules": [], "swap": "unmanaged"}
    apply.apply(Machine(), SHARED | options | more, outcome := Outcome(check))
    return outcome


def one_key(root, name, **more):
    options = {"root": str(root), "name": name, "value": None, "min": None, "state": "present"}
    apply.apply_one(Machine(), SHARED | options | more, outcome := Outcome())
    return outcome


def ask(root, sysctls):
    options = {"root": str(root), "keys": [], "sysctls": sysctls, "modules": []}
    info.report(Machine(), options, outcome := Outcome())
    return outcome
