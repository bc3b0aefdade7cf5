"""Rules for the scheduler's configuration."""

from collections.abc import Iterator

from ....module_utils.findings import Finding
from ...kubernetes import go
from ..checks import NOT_NEGATIVE, POSITIVE, SHORTEST, lasting, one_of, or_empty, text, within
from . import scheduler_arguments, scheduler_plugins
from .document import Format
from .field import Field, unique

_PERCENTAGE = within(0, 100)
_ELECTION_DEFAULTS = {"leaseDuration": 15, "renewDeadline": 10, "retryPeriod": 2}
_EXTENDED_RESOURCE = text(
    lambda name: (
        go.is_label_key(name)
        and "/" in name
        and "kubernetes.io/" not in name
        and not name.startswith("requests.")
    ),
    "an extended resource",
    "write it as in example.com/gpu",
)


def _connection(connection: Field) -> Iterator[Finding]:
    flags = connection.reader.flags
    yield from connection["burst"].judge(NOT_NEGATIVE)
    if not connection["kubeconfig"].value and not (flags and not flags.absent("master")):
        cause = "is missing, and beside this file kubeadm's --kubeconfig is ignored"
        fix = "add `clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}`"
        yield connection["kubeconfig"].refused(cause, fix)


def _leader_election(election: Field) -> Iterator[Finding]:
    """Flags win over these fields, and kubeadm sets --leader-elect."""
    flags = election.reader.flags
    yield from election.not_null(*_ELECTION_DEFAULTS)
    elects = (
        flags.value("leader-elect", True) if flags else election["leaderElect"].value is not False
    )
    if not elects or (flags and flags.starting("leader-elect-")):
        return
    yield from election["resourceLock"].judge(or_empty(one_of("leases")))
    positive = lasting(SHORTEST, or_zero=True)
    faults = [finding for name in _ELECTION_DEFAULTS for finding in election[name].judge(positive)]
    lease, renew, retry = (
        go.duration(election[name].text) or default for name, default in _ELECTION_DEFAULTS.items()
    )
    if faults:
        yield from faults
    elif lease <= renew:
        cause = (
            f"has a leaseDuration of {lease:g}s, which is not over the renewDeadline of {renew:g}s"
        )
        yield election.conflict(cause, "raise leaseDuration")
    elif renew <= 1.2 * retry:
        cause = f"has a renewDeadline of {renew:g}s, which is not over 1.2 times the retryPeriod"
        # It starts, and exits only once it has reached the API server.
        yield election.conflict(cause, "lower retryPeriod", sure=False)


def _backoff(document: Field) -> Iterator[Finding]:
    initial = document["podInitialBackoffSeconds"]
    longest = document["podMaxBackoffSeconds"]
    yield from initial.judge(POSITIVE)
    low = initial.value if initial.is_set else 1
    high = longest.value if longest.is_set else 10
    if high < low:
        cause = f"makes the longest back-off, {high:g}s, shorter than the first, {low:g}s"
        yield (longest if longest.is_set else initial).conflict(cause, "raise podMaxBackoffSeconds")


def _extenders(extenders: Field) -> Iterator[Finding]:
    resources = [name for own in extenders.each("managedResources") for name in own.each("name")]
    for extender in extenders:
        yield from extender.not_null("httpTimeout")
        if extender["prioritizeVerb"].value:
            yield from extender["weight"].judge(POSITIVE, 0)
        tls = extender["tlsConfig"]
        if tls["insecure"].value and (tls["caFile"].value or tls["caData"].value):
            yield tls["insecure"].conflict("excludes a CA", "keep one of the two")
    for name in resources:
        yield from name.judge(_EXTENDED_RESOURCE, "")
    yield from unique(resources)
    for verb in [verb for verb in extenders.each("bindVerb") if verb.value][1:]:
        yield verb.conflict("makes a second extender that binds", "keep one of the two")


def _profiles(profiles: Field) -> Iterator[Finding]:
    yield from unique(profiles.each("schedulerName"))
    for profile in profiles:
        # A single profile has a default name.
        if len(profiles.value) > 1 or profile["schedulerName"].is_set:
            yield from profile["schedulerName"].required("give each profile a name")
        yield from profile["percentageOfNodesToScore"].judge(_PERCENTAGE)
        yield from scheduler_plugins.check(profile["plugins"])
        yield from unique(profile["pluginConfig"].each("name"))
        for entry in profile["pluginConfig"]:
            yield from scheduler_arguments.check(entry, profile["plugins"])
    yield from scheduler_plugins.one_queue(profiles)
    # The scheduler takes these for the arguments of the queue's plugin, which profiles must share.
    for profile in list(profiles)[1:]:
        if not profile["plugins"]["queueSort"]["enabled"].value:
            for entry in (entry for entry in profile["pluginConfig"] if entry["args"].is_set):
                yield from entry["name"].required("name the plugin that these args are for")


def _configuration(document: Field) -> Iterator[Finding]:
    yield from _connection(document["clientConnection"])
    yield from _leader_election(document["leaderElection"])
    yield from document["parallelism"].judge(POSITIVE)
    yield from document["percentageOfNodesToScore"].judge(_PERCENTAGE)
    yield from _backoff(document)
    yield from _profiles(document["profiles"])
    yield from _extenders(document["extenders"])


FORMAT = Format(r"\S+ KubeSchedulerConfiguration", _configuration)
