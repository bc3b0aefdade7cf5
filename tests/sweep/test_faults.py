"""Every procedure on the simulated cluster, with each kind of fault at each request."""

import pytest
from simulation import sweep
from simulation.network import KINDS, Fault
from simulation.procedures import CASES

every_procedure = pytest.mark.parametrize(("name", "shape"), CASES)


def try_each(name, shape, faults):
    failures = sweep.try_faults(name, shape, faults)
    if failures:
        requests = sweep.requests_of(name, shape)
        lines = [
            f"{fault} {requests[fault.number]}: {broken.complaints}"
            for fault, broken in failures.items()
        ]
        pytest.fail("\n".join([*lines, "", str(next(iter(failures.values())))]), pytrace=False)


@every_procedure
def test_check_mode_changes_nothing_and_plans_what_the_run_does(name, shape):
    sweep.try_check_mode(name, shape)


@every_procedure
def test_a_sample_of_the_faults(name, shape):
    """One of each kind, spread over the run."""
    count = len(sweep.requests_of(name, shape))
    try_each(
        name, shape, [Fault(kind, count * (2 + index) // 9) for index, kind in enumerate(KINDS)]
    )


@pytest.mark.thorough
@every_procedure
def test_a_fault_at_every_request(name, shape):
    try_each(name, shape, sweep.faults_of(name, shape))


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(3, 60))]
)
def test_a_history(seed):
    sweep.try_history(seed)
