"""Findings about evicting pods."""

from .code import Code

CODES = {
    "drain-blocked": Code(
        "A node cannot be drained: a disruption budget can never be met, or a pod has two budgets.",
        "Add a replica or loosen the budget. To stop its pods for the drain, list the budget in "
        "lockstep_drain_may_stop. Accepting the finding works only for a budget that an operator owns, and has "
        "the drain wait until that releases it.",
    ),
    "drain-loses-data": Code(
        "A drain would evict a pod whose data or work does not come back: it has files in an emptyDir or an "
        "ephemeral volume, no controller, or a Job with no retry left, or it asks not to be evicted.",
        "Save the data, or let the pod finish. If it may go, accept drain-loses-data:NAMESPACE/WORKLOAD or "
        "drain-loses-data:NAMESPACE/*.",
    ),
    "workload-unwell": Code(
        "A StatefulSet or a disruption budget lacks pods already, or the owner of evicted pods has not got them "
        "back for the settling time. Another drain could take the last that serve.",
        "Mend the workload, or raise lockstep_timeout. To go on without it, accept workload-unwell:NAMESPACE/NAME.",
    ),
}
