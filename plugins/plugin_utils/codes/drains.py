"""Findings about evicting pods."""

from .code import Code

CODES = {
    "drain-blocked": Code(
        "A node cannot be drained: a disruption budget can never be met, or a pod has two budgets or no controller.",
        "Add a replica or loosen the budget. Delete a pod that has no controller.",
    ),
    "workload-unwell": Code(
        "A StatefulSet lacks pods already, or the owner of evicted pods has not got them back for the settling "
        "time. Another drain could take the last that serve.",
        "Mend the workload, or raise lockstep_timeout. To go on without it, accept workload-unwell:NAMESPACE/NAME.",
    ),
}
