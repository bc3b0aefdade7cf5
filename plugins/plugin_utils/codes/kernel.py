"""Findings about sysctls, modules and swap."""

from .code import Code

CODES = {
    "sysctl-not-persistent": Code(
        "Nothing that is read at boot sets the key, so it goes back to the kernel's default. Files in /run are "
        "lost, only names that end in .conf count, and /etc/sysctl.conf is read only through a link in sysctl.d.",
        "State the key in lockstep_sysctls.",
    ),
    "sysctl-overridden": Code(
        "Something else sets the key. As an error, it has the last word. As a warning, Lockstep wins at boot but "
        "the rival can act again later, as with `ufw reload`. As a note, Lockstep simply overrides it.",
        "Delete the rival's line, or give it the same value.",
    ),
    "kernel-corrected": Code(
        "In the last seven days, something changed a sysctl, unloaded a module or turned swap on, and the keeper "
        "on the host put it back or tried to. Until each correction, programs saw the wrong value. The finding "
        "points at the likely rival, if a file shows one.",
        "Make the rival leave the setting alone. Deleting /var/log/lockstep-kernel.log ends the warning at once.",
    ),
    "sysctl-unknown": Code(
        "The kernel has no such key.",
        "Correct the name, or list the module that brings it.",
        allowable=False,
    ),
    "sysctl-value": Code(
        "The kernel refuses the value or makes another of it: it takes no quotes or units, and each key has a "
        "range. As a note, the value is below the one that the distribution sets.",
        "Write the value as the kernel prints it. For a limit, {min: N} never lowers it.",
    ),
    "sysctl-needs-module": Code(
        "The key exists only with a module that is not loaded at boot, loads too late, or is banned.",
        "List it in lockstep_kernel_modules. Lifting an administrator's ban is your choice: delete the line, or "
        "list its file in lockstep_kernel_may_edit.",
    ),
    "sysctl-namespaced": Code(
        "Each pod has its own copy of this key, which begins at the kernel's default and not at the node's value.",
        "If the setting is for a workload, put it into the pod's securityContext.sysctls.",
    ),
}
