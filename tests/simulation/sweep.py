"""One procedure with one fault, and histories of several: the run, the repair, the run again, and the judgement."""

import functools
import random
import re

from . import judge
from .cluster import Cluster
from .forks import Forks
from .network import ANOTHER_DIES, KINDS, Fault
from .procedures import PROCEDURES, SHAPES

_IN_HISTORIES = (
    "gate",
    "crashing-flag",
    "containerd",
    "encrypt",
    "change-key",
    "restart",
    "reboot",
    "upgrade",
    "certificates",
    "backup",
)
_SECONDS_TO_TYPE = 3
# A fork would share the archive's open file with its parent.
_WITH_OPEN_FILES = ("backup", "restore")
# What a killed run has sent can change a node under the next one, or reboot it.
_RUN_AGAIN = re.compile(
    r"(?m)^ *fix: (wait for it.*, and )?run again$| does not answer: | is unreachable: "
)


class Broken(AssertionError):
    def __init__(self, complaints, *results):
        self.complaints = complaints
        self._text = "\n\n".join(["\n".join(complaints), *(result.text for result in results)])
        super().__init__(complaints)

    def __str__(self):
        return self._text


def _insist(complaints, *results):
    if complaints := list(complaints):
        raise Broken(complaints, *results)


@functools.cache
def start_of(name, shape):
    """The callers share it, and work on copies."""
    return PROCEDURES[name].prepare(SHAPES[shape])


def _repair(world):
    """What an operator does before running again: switch a host on, and make room on it."""
    for host in world.hosts.values():
        host.files.full = False
        if not host.up:
            host.boot()
    world.stir()
    world.rest()


def _outcome(procedure, before, cluster):
    """Yield what is not as a run that has ended well must leave it."""
    leaving = procedure.leaving(before)
    staying = Cluster(
        cluster.world, [name for name in cluster.hosts if name not in leaving], cluster.variables
    )
    for name in leaving:
        yield from judge.has_left(cluster.world.hosts[name])
    if staying.hosts:
        unwell = list(judge.is_well(staying, before))
        yield from unwell
        if not (unwell or procedure.is_doomed or procedure.is_done(before, staying)):
            yield "The run has ended well, and the cluster is not as wanted."


def _judge_stop(procedure, before, cluster, result):
    """Judge what a run has said at its end, before anything is repaired."""
    cluster.world.rest()
    if procedure.mark:
        _insist(judge.report_is_true(result.text, procedure.mark, before, cluster), result)
    _repair(cluster.world)
    if result.ok and procedure.is_doomed:
        raise Broken(["The run has ended well, and cannot have."], result)
    # A dead node is removed too, and the run then says that its host is not reset.
    if result.ok and "so it is not reset" not in result.text:
        _insist(_outcome(procedure, before, cluster), result)


def carry_through(procedure, before, fault=None, finished=None):
    """Return the cluster once the procedure is finished, and the result of its first run.

    `finished` collects the states that a fault has left. Most faults leave one that another has left before.
    """
    cluster = before.copy()
    cluster.variables |= procedure.inventory
    cluster.world.may_stop_all = procedure.stops_all
    extra = procedure.extra(before)
    results = [cluster.run(procedure.playbook, fault, **extra)]
    if results[0].killed:
        # The next run meets whatever still goes on.
        cluster.world.clock.sleep(_SECONDS_TO_TYPE)
    else:
        _judge_stop(procedure, before, cluster, results[0])
    if finished is not None and cluster.world.is_at_rest():
        _insist(judge.no_harm(cluster, results), *results)
        state = hash(judge.state_of(cluster.world))
        if state in finished:
            return None, results[0]
        finished.add(state)
    if procedure.is_doomed and not fault:
        # With nothing in its way, the rollback alone must bring the cluster back.
        _insist(judge.is_well(cluster, before), *results)
    if procedure.is_doomed:
        cluster.variables = dict(before.variables)
    if fault or procedure.is_doomed:
        results.append(cluster.run(procedure.playbook, **extra))
        cluster.world.rest()
    if results[0].killed and not results[-1].ok and _RUN_AGAIN.search(results[-1].text):
        _repair(cluster.world)
        results.append(cluster.run(procedure.playbook, **extra))
        cluster.world.rest()
    _insist(judge.no_harm(cluster, results), *results)
    if not results[-1].ok:
        raise Broken(["The same command does not finish the job."], *results)
    _insist(_outcome(procedure, before, cluster), *results)
    cluster.hosts = [name for name in cluster.hosts if name not in procedure.leaving(before)]
    if cluster.hosts:
        _insist(judge.nothing_is_left(cluster), *results)
    cluster.world.may_stop_all = False
    return cluster, results[0]


@functools.cache
def requests_of(name, shape):
    """Return the requests of a run with no fault."""
    return carry_through(PROCEDURES[name], start_of(name, shape))[1].requests


def faults_of(name, shape):
    """Return every fault, in the order of the requests."""
    faults = []
    for number, (host, request) in enumerate(requests_of(name, shape)):
        faults += [Fault(kind, number) for kind in KINDS]
        # Between a guard and its step, nothing could notice that.
        if request == "RequireHealthyControlPlane" and shape == "three" and host != "cp3":
            faults.append(Fault(ANOTHER_DIES, number))
    return faults


def try_faults(name, shape, faults):
    """Return each fault after which something does not hold, with what that is."""
    procedure = PROCEDURES[name]
    before = start_of(name, shape)
    finished = set()

    def attempt(fault):
        try:
            carry_through(procedure, before, fault, finished)
        except Broken as broken:
            return broken
        return None

    if procedure.playbook in _WITH_OPEN_FILES:
        outcomes = {fault: attempt(fault) for fault in faults}
    else:
        outcomes = Forks(faults, finished).run(attempt)
    return {fault: broken for fault, broken in outcomes.items() if broken}


def try_check_mode(name, shape):
    procedure = PROCEDURES[name]
    cluster = start_of(name, shape).copy()
    variables = procedure.inventory | procedure.extra(cluster)
    before = judge.state_of(cluster.world)
    checked = cluster.run(procedure.playbook, check=True, **variables)
    cluster.world.rest()
    if judge.state_of(cluster.world) != before:
        raise Broken(["Check mode has changed the cluster."], checked)
    real = cluster.run(procedure.playbook, **variables)
    first = [summary.title for summary in real.plans[0].summaries]
    if not (checked.ok and checked.titles and checked.titles == first):
        raise Broken(["Check mode does not show the plan that the run has."], checked, real)


def _next_in_history(chance, cluster):
    """Return the name of a procedure that suits the cluster as it is."""
    name = chance.choice(_IN_HISTORIES)
    if name == "change-key" and "encryption_keys" not in cluster.variables:
        name = "encrypt"
    is_applied = PROCEDURES[name].inventory.items() <= cluster.variables.items()
    is_behind = name == "encrypt" and "encryption_keys" in cluster.variables
    if (PROCEDURES[name].inventory and is_applied) or is_behind:
        name = "restart"
    return name


def try_history(seed):
    """Take one cluster through four procedures, each with a fault. The seed decides all."""
    chance = random.Random(seed)
    shape = chance.choice(list(SHAPES))
    cluster = start_of("restart", shape)
    for _number in range(4):
        name = _next_in_history(chance, cluster)
        fault = Fault(chance.choice(KINDS), chance.randrange(len(requests_of(name, shape))))
        try:
            cluster, _result = carry_through(PROCEDURES[name], cluster, fault)
        except Broken as broken:
            broken.add_note(f"In {name}, with {fault}, on {shape}.")
            raise
