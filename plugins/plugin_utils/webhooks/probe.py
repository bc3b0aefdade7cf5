"""A server-side dry run: what admission does to one object, and which webhooks take part."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...module_utils.findings import Finding
from ...module_utils.kube.client import ApiError, Client, path_of
from ...module_utils.observe import samples
from ...module_utils.observe.observed import Webhook
from ..model.config import dig
from ..model.located import listing, nearest
from . import changes, health, matching
from .manifest import Subject

CALLED = "called"
FAILED = "failed"
DENIED = "denied"
NOT_MATCHED = "not-matched"
NOT_CALLED = "not-called"
UNVERIFIED = "unverified"
_CONDITIONS = "matchConditions"
_BUSY = f"meanwhile its {_CONDITIONS} have let some requests through, and excluded others"
_COUNTERS = ("creations", "exclusions", "failed_open")


class Part(NamedTuple):
    """What became of one webhook."""

    webhook: Webhook
    outcome: str
    why: str = ""
    excluded_by: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.webhook.name,
            "kind": self.webhook.kind,
            "configuration": self.webhook.configuration,
            "outcome": self.outcome,
            "excluded_by": self.excluded_by,
            "why": self.why,
        }


@dataclass(frozen=True)
class Probe:
    subject: Subject
    namespace: str
    refusal: str
    changes: list[changes.Change]
    parts: list[Part]

    def as_json(self) -> dict[str, Any]:
        return {
            "object": self.subject.place.label,
            "namespace": self.namespace or None,
            "admitted": not self.refusal,
            "changes": [change._asdict() for change in self.changes],
            "webhooks": [part.as_json() for part in self.parts],
        }

    def findings(self) -> Iterator[Finding]:
        place = self.subject.place
        if self.refusal:
            message = f"The API server refuses {place.label}: {self.refusal}."
            yield place.error("probe-refused", place.label, message, "mend what it names")
        for webhook, outcome, why, field in self.parts:
            who = f"the {webhook.kind} webhook {webhook.name}"
            name = webhook.name
            if outcome == NOT_MATCHED:
                message = f"The API server does not send {place.label} to {who}: {why}."
                fix = f"if it should, change the object or the webhook's {field}"
                severity = place.note if field == matching.RULES else place.warning
                yield severity("webhook-not-matched", name, message, fix)
            elif outcome in (FAILED, NOT_CALLED) and not self.refusal:
                follows = health.consequence(webhook, admitted=True)
                message = f"For {place.label}, {who} took no part: {why}.\nSo {follows}."
                fix = (
                    "mend its other findings; with none, look for its name in the API server's log"
                )
                yield place.error("webhook-failed", name, message, fix)
            elif outcome == UNVERIFIED:
                message = f"Whether {who} was called for {place.label} is not known: {why}."
                fix = "run again" if why == _BUSY else "run again, with the right to get /metrics"
                yield place.error("unverified", name, message, fix)


def _base(version: str) -> str:
    return f"/apis/{version}" if "/" in version else f"/api/{version}"


def _resources(client: Client, version: str) -> dict[str, Mapping[str, Any]]:
    listed = dig(client.find(_base(version)), "resources", default=[])
    return {entry["kind"]: entry for entry in listed if "/" not in entry["name"]}


def _request(client: Client, subject: Subject, namespace: str) -> matching.Request:
    version = subject.body["apiVersion"]
    kind = subject.body["kind"]
    if kind not in (served := _resources(client, version)):
        guess = nearest(kind, served)
        fix = f"did you mean {guess}?" if guess else "`kubectl api-resources` lists the kinds"
        raise subject.refusal(f"the cluster has no {kind} in {version}", fix)
    group = version.rpartition("/")[0]
    metadata = subject.body["metadata"]
    others = dig(client.get(f"/apis/{group}"), "versions", default=[]) if group else []
    equivalents = {v["version"] for v in others if kind in _resources(client, v["groupVersion"])}
    namespace = str(metadata.get("namespace") or namespace) if served[kind]["namespaced"] else ""
    labels = dig(metadata, "labels", default={})
    around = None
    if namespace:
        if not (found := client.find(path_of("/api/v1/namespaces", namespace))):
            fix = "create it, or give another with --namespace"
            raise subject.refusal(f"the namespace {namespace} does not exist", fix)
        around = dig(found, "metadata", "labels", default={})
    elif (version, kind) == ("v1", "Namespace"):
        around = labels = {**labels, "kubernetes.io/metadata.name": metadata.get("name", "")}
    return matching.Request(
        group, version.rpartition("/")[2], served[kind]["name"], namespace, around, labels,
        frozenset(equivalents),
    )  # fmt: skip


def _counters(client: Client) -> dict[str, Any] | None:
    with contextlib.suppress(ApiError):
        return samples.admission(client.raw("/metrics"))
    return None


def _send(client: Client, path: str, body: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The object as it would be stored, or why it would not be."""
    try:
        return client.dry_run(path, body), ""
    except ApiError as error:
        name = body["metadata"].get("name")
        if error.status == 409 and name:
            # That name is taken, as when the manifest is a copy of a running pod.
            metadata = {**body["metadata"], "name": None, "generateName": f"{name}-"}
            stored, refusal = _send(client, path, {**body, "metadata": metadata})
            stored.get("metadata", {}).pop("generateName", None)
            return stored, refusal
        if error.status in (0, 401):
            raise
        return {}, error.brief


def _part(
    webhook: Webhook,
    excluded: matching.Exclusion | None,
    rises: Mapping[str, int] | None,
    refusal: str,
) -> Part:
    if named := re.search(rf'(calling|admission) webhook "{re.escape(webhook.name)}"', refusal):
        return Part(
            webhook, FAILED if named[1] == "calling" else DENIED, refusal[named.end() :].strip(": ")
        )
    if excluded:
        return Part(webhook, NOT_MATCHED, excluded.why, excluded.field)
    if rises is None:
        return Part(
            webhook, UNVERIFIED, "one API server's metrics could not be read before and after"
        )
    if rises["failed_open"]:
        return Part(webhook, FAILED, "the call failed, and the API server went on without it")
    if rises["creations"] and rises["exclusions"]:
        return Part(webhook, UNVERIFIED, _BUSY)
    if rises["creations"]:
        return Part(webhook, CALLED)
    if refusal:
        return Part(webhook, NOT_CALLED, "the request was refused before its turn")
    if conditions := webhook.spec.get(_CONDITIONS):
        names = listing(condition["name"] for condition in conditions)
        return Part(
            webhook, NOT_MATCHED, f"one of its {_CONDITIONS} is false: {names}", _CONDITIONS
        )
    return Part(webhook, NOT_CALLED, "it matches, and the API server did not call it")


def _hidden(change: changes.Change) -> changes.Change:
    if not change.path.startswith(("data", "stringData")):
        return change
    return change._replace(before=change.before and "(hidden)", after=change.after and "(hidden)")


def probe(client: Client, subject: Subject, namespace: str, webhooks: Sequence[Webhook]) -> Probe:
    request = _request(client, subject, namespace)
    inside = ("namespaces", request.namespace) if request.namespace else ()
    path = path_of(_base(subject.body["apiVersion"]), *inside, request.resource)
    before = _counters(client)
    stored, refusal = _send(client, path, subject.body)
    after = _counters(client)

    def rises(webhook: Webhook) -> dict[str, int] | None:
        # Behind a load balancer, two readings can be of two API servers.
        if not (before and after and before["started"] == after["started"]):
            return None
        key = health.key(webhook)
        return {name: after[name].get(key, 0) - before[name].get(key, 0) for name in _COUNTERS}

    # A webhook sees the labels that earlier ones have left.
    labels = dig(stored, "metadata", "labels", default={}) if stored else request.labels
    parts = []
    for webhook in webhooks:
        first, last = (
            matching.exclusion(webhook.spec, request._replace(labels=seen))
            for seen in (request.labels, labels)
        )
        if webhook.kind == samples.MUTATING and bool(first) != bool(last):
            counts = rises(webhook)
            called = not counts or counts["creations"] or counts["failed_open"]
            last = None if called else first or last
        parts.append(_part(webhook, last, rises(webhook), refusal))
    found = list(changes.between(subject.body, stored)) if stored else []
    if subject.body["kind"] == "Secret":
        found = list(map(_hidden, found))
    return Probe(subject, request.namespace, refusal, found, parts)
