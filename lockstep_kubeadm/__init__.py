"""Render and check kubeadm files, and read gates, sysctls and clusters. None of it loads Ansible.

>>> import lockstep_kubeadm as lockstep
>>> text = lockstep.render({"kubernetes_version": "1.32.3", "feature_gates": {"ImageVolume": True}})
>>> lockstep.lint(text)
[]

What cannot work raises `Refusal`. Its text names the cause and the fix, and `findings` has the details.
"""

from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Finding, Refusal
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.api import (
    Audit,
    Gate,
    Instance,
    Sysctl,
    audit,
    check,
    feature_gates,
    gates,
    lint,
    next_boot,
    render,
)

__all__ = [
    "Audit",
    "Finding",
    "Gate",
    "Instance",
    "Refusal",
    "Sysctl",
    "audit",
    "check",
    "feature_gates",
    "gates",
    "lint",
    "next_boot",
    "render",
]
