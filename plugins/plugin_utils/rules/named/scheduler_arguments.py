"""Rules for the arguments of the scheduler's plugins."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

from ....module_utils.findings import Finding, errors
from ...kubernetes import go, schemas
from ...model.located import nearest
from ..checks import NOT_NEGATIVE, POSITIVE, lasting, one_of, or_empty, text, within
from . import scheduler_plugins
from .document import shape
from .field import Field, unique

_API = "kubescheduler.config.k8s.io/v1"
_RATIO = "RequestedToCapacityRatio"
_LABEL_KEY = text(go.is_label_key, "a label's key", "write it as in example.com/name")
_LABEL_VALUE = text(go.is_label_value, "a label's value", "use letters, digits, -, _ and .")
_GROUP = text(lambda name: "/" not in name and go.is_label_key(name), "a group", "leave out the /")
_WHOLE_NUMBER = text(
    lambda value: re.fullmatch(r"[-+]?[0-9]+", value), "a whole number", "write one"
)
# The fewest and the most values that each operator takes.
_OPERATORS = {
    "In": (1, None),
    "NotIn": (1, None),
    "Exists": (0, 0),
    "DoesNotExist": (0, 0),
    "Gt": (1, 1),
    "Lt": (1, 1),
}


def _preemption(arguments: Field) -> Iterator[Finding]:
    share = arguments["minCandidateNodesPercentage"]
    count = arguments["minCandidateNodesAbsolute"]
    yield from share.judge(within(0, 100))
    yield from count.judge(NOT_NEGATIVE)
    if share.value == 0 and count.value == 0:
        yield share.conflict("and minCandidateNodesAbsolute are both 0", "raise one of them")


def _pod_affinity(arguments: Field) -> Iterator[Finding]:
    yield from arguments["hardPodAffinityWeight"].judge(within(0, 100))


def _selector_term(term: Field) -> Iterator[Finding]:
    for requirement in term["matchExpressions"]:
        operator = requirement["operator"]
        values = requirement["values"]
        yield from requirement["key"].judge(_LABEL_KEY, "")
        yield from operator.judge(one_of(*_OPERATORS), "")
        yield from values.judge_each(
            _WHOLE_NUMBER if operator.text in ("Gt", "Lt") else _LABEL_VALUE
        )
        fewest, most = _OPERATORS.get(operator.text, (0, None))
        count = len(values.value or ())
        if count < fewest or (most is not None and count > most):
            wanted = {None: "one or more", 0: "none", 1: "one"}[most]
            yield values.conflict(f"has {count} entries", f"{operator.text} takes {wanted}")
    for requirement in term["matchFields"]:
        yield from requirement["operator"].judge(one_of("In", "NotIn"), "")
        if len(requirement["values"].value or ()) != 1:
            yield requirement["values"].refused("has not just one entry", "give one")


def _node_affinity(arguments: Field) -> Iterator[Finding]:
    affinity = arguments["addedAffinity"]
    for term in affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]:
        yield from _selector_term(term)
    for preferred in affinity["preferredDuringSchedulingIgnoredDuringExecution"]:
        if preferred["weight"].value:
            yield from _selector_term(preferred["preference"])


def _balanced_allocation(arguments: Field) -> Iterator[Finding]:
    yield from unique(arguments["resources"].each("name"))
    for weight in arguments["resources"].each("weight"):
        if weight.value not in (None, 0, 1):
            yield weight.refused("is not 1", "write 1")


def _curve(points: Field) -> Iterator[Finding]:
    for point in points:
        yield from point["utilization"].judge(within(0, 100))
        yield from point["score"].judge(within(0, 10))
    for earlier, later in pairwise(points.each("utilization")):
        if (later.value or 0) <= (earlier.value or 0):
            yield later.conflict(f"is not above {earlier}", "sort the points by utilization")


def _resources_fit(arguments: Field) -> Iterator[Finding]:
    strategy = arguments["scoringStrategy"]
    ratio = strategy["requestedToCapacityRatio"]
    yield from arguments["ignoredResources"].judge_each(_LABEL_KEY)
    yield from arguments["ignoredResourceGroups"].judge_each(_GROUP)
    if not strategy.is_set:
        return
    yield from strategy["type"].judge(one_of("LeastAllocated", "MostAllocated", _RATIO), "")
    for weight in strategy["resources"].each("weight"):
        yield from weight.judge(within(0, 100))
    if ratio.is_set or strategy["type"].text == _RATIO:
        yield from ratio["shape"].required("add points, each with utilization and score")
        yield from _curve(ratio["shape"])


def _topology_spread(arguments: Field) -> Iterator[Finding]:
    constraints = arguments["defaultConstraints"]
    defaulting = arguments["defaultingType"]
    yield from defaulting.judge(or_empty(one_of("System", "List")))
    if constraints.value and defaulting.text in ("", "System"):
        yield constraints.conflict("needs defaultingType: List", "add that")
    for constraint in constraints:
        yield from constraint["maxSkew"].judge(POSITIVE, 0)
        yield from constraint["topologyKey"].judge(_LABEL_KEY, "")
        yield from constraint["whenUnsatisfiable"].judge(
            one_of("DoNotSchedule", "ScheduleAnyway"), ""
        )
        if constraint["labelSelector"].is_set:
            yield constraint["labelSelector"].refused("is set", "delete it: each pod has its own")
    yield from unique(constraints, lambda c: (c["topologyKey"].text, c["whenUnsatisfiable"].text))


def _volume_binding(arguments: Field) -> Iterator[Finding]:
    yield from arguments["bindTimeoutSeconds"].judge(NOT_NEGATIVE)
    if arguments["shape"].is_set:
        renamed = arguments.reader.minor >= (1, 33)
        yield from arguments["shape"].needs_gate(
            "StorageCapacityScoring" if renamed else "VolumeCapacityPriority"
        )
        yield from _curve(arguments["shape"])


def _dynamic_resources(arguments: Field) -> Iterator[Finding]:
    yield from arguments["filterTimeout"].judge(lasting(0))


_RULES: Mapping[str, Callable[[Field], Iterator[Finding]]] = {
    "DefaultPreemption": _preemption,
    "DynamicResources": _dynamic_resources,
    "InterPodAffinity": _pod_affinity,
    "NodeAffinity": _node_affinity,
    "NodeResourcesBalancedAllocation": _balanced_allocation,
    "NodeResourcesFit": _resources_fit,
    "PodTopologySpread": _topology_spread,
    "VolumeBinding": _volume_binding,
}
# These are checked only when the plugin is loaded.
_CHECKED_LATE = ("NodeResourcesFit", "DynamicResources")


def check(entry: Field, plugins: Field) -> Iterator[Finding]:
    """For one entry of a profile's pluginConfig."""
    name = entry["name"]
    arguments = entry["args"]
    minor = entry.reader.minor
    schema = schemas.file_fields(minor).get(f"{_API} {name.text}Args")
    if schema is None:
        known = schemas.scheduler_plugins(minor)
        if name.text not in known and (guess := nearest(name.text, _RULES)):
            yield name.risky("is no plugin, so its args are ignored", f"did you mean {guess}?")
        return
    found = list(shape(arguments, schema, strict=True))
    for field, wanted in (("kind", f"{name.text}Args"), ("apiVersion", _API)):
        found += arguments[field].judge(or_empty(one_of(wanted)))
    yield from found
    unused = name.text in _CHECKED_LATE and not scheduler_plugins.is_loaded(name.text, plugins)
    if not errors(found) and not unused and name.text in _RULES:
        yield from _RULES[name.text](arguments)
