from datetime import date

import pytest
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import lifetime
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.located import Place


@pytest.mark.parametrize(
    ("minor", "today"), [((1, 34), date(2026, 10, 27)), ((1, 99), date(2040, 1, 1))]
)
def test_a_minor_passes_on_its_last_day_and_when_its_end_is_not_known(minor, today):
    assert list(lifetime.check(minor, Place(), today)) == []


@pytest.mark.parametrize(
    ("minor", "today", "ending", "target"),
    [
        ((1, 34), date(2026, 10, 28), "fixes, since 2026-10-27.", "1.35 or later"),
        ((1, 29), date(2027, 3, 1), "fixes.", "1.36 or later"),
        ((1, 37), date(2030, 1, 1), "fixes, since 2027-10-28.", "a maintained minor"),
    ],
)
def test_a_finished_minor_is_a_warning_that_names_the_oldest_maintained(
    minor, today, ending, target
):
    (found,) = lifetime.check(minor, Place(), today)
    assert (found.code, found.severity) == ("end-of-life", "warning")
    assert found.message.endswith(ending)
    assert f"move to {target};" in found.fix
