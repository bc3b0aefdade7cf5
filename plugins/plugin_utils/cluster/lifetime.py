"""Whether a minor of Kubernetes still gets security fixes."""

from collections.abc import Iterator
from datetime import date

from ...module_utils.findings import Finding
from ..kubernetes.version import Minor, dotted
from ..model.located import Place

# From kubernetes.io/releases. Every earlier minor ended before the first of these.
_ENDS = {
    (1, 33): date(2026, 6, 28),
    (1, 34): date(2026, 10, 27),
    (1, 35): date(2027, 2, 28),
    (1, 36): date(2027, 6, 28),
    (1, 37): date(2027, 10, 28),
}


def check(minor: Minor, place: Place, today: date) -> Iterator[Finding]:
    """A minor after the table passes."""
    end = _ENDS.get(max(minor, min(_ENDS)))
    if not end or today <= end:
        return
    since = f", since {end}" if minor in _ENDS else ""
    message = f"Kubernetes {dotted(minor)} gets no more security fixes{since}."
    maintained = [known for known, last in _ENDS.items() if today <= last]
    target = f"{dotted(min(maintained))} or later" if maintained else "a maintained minor"
    fix = f"move to {target}; a running cluster gets there with the upgrade playbook"
    yield place.warning("end-of-life", dotted(minor), message, fix)
