"""The objects of a probe's manifest."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...module_utils.findings import Finding, Refusal, errors
from ..files import text
from ..files.loader import documents
from ..model.config import dig
from ..model.located import Located, Place

MOST = 50
# What `kubectl get -o yaml` adds, and a new object must not have.
_STORED = ("uid", "resourceVersion", "creationTimestamp", "managedFields", "generation", "selfLink")
_TEMPLATES = (("spec", "template"), ("spec", "jobTemplate", "spec", "template"))


class Subject(NamedTuple):
    body: dict[str, Any]
    place: Place

    def refusal(self, problem: str, fix: str) -> Refusal:
        return Refusal(f"{self.place.file}:{self.place.line}: {problem}.", fix)


def _with_claims(spec: dict[str, Any], claims: Any) -> dict[str, Any]:
    """A StatefulSet's controller gives each pod a volume for each claim."""
    if not (isinstance(claims, list) and isinstance(own := spec.get("volumes") or [], list)):
        return spec
    names = [dig(claim, "metadata", "name") for claim in claims]
    added = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    return {**spec, "volumes": [*added, *(v for v in own if dig(v, "name") not in names)]}


def _subjects(source: Located) -> Iterator[Subject]:
    body = source.value
    kind = dig(source.value, "kind")
    if isinstance(kind, str) and kind.endswith("List") and isinstance(body.get("items"), list):
        yield from (s for item in source.child("items").elements() for s in _subjects(item))
        return
    metadata = dig(body, "metadata", default={})
    version = str(dig(body, "apiVersion", default=""))
    if not (
        isinstance(kind, str)
        and re.fullmatch(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+", version)
        and isinstance(metadata, dict)
        and isinstance(dig(metadata, "labels", default={}), dict)
    ):
        problem = "this is not an object with apiVersion, kind and metadata"
        raise Subject({}, source.place).refusal(problem, "give what `kubectl apply -f` takes")
    metadata = {key: value for key, value in metadata.items() if key not in _STORED}
    fields = {key: value for key, value in body.items() if key != "status"}
    name = metadata.get("name") or metadata.get("generateName") or ""
    place = source.place._replace(label=f"{kind} {name}".strip())
    yield Subject({**fields, "metadata": metadata}, place)
    # Webhooks for pods never see a Deployment, only the pods that its controller makes.
    for template in (dig(body, *path) for path in _TEMPLATES):
        if dig(template, "spec", "containers"):
            own = {k: v for k in ("labels", "annotations") if (v := dig(template, "metadata", k))}
            own |= {"generateName": f"{name or 'probe'}-", "namespace": metadata.get("namespace")}
            spec = _with_claims(template["spec"], dig(body, "spec", "volumeClaimTemplates"))
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": own, "spec": spec}
            yield Subject(pod, place._replace(label=f"a Pod of {place.label}"))


def read(data: bytes, name: str) -> list[Subject]:
    faults: list[Finding] = []
    found = list(documents(text.as_pasted(data, name), name, faults))
    for fault in errors(faults):
        raise Refusal(f"{name}:{fault.line}: {fault.message}", fault.fix)
    subjects = [subject for document in found for subject in _subjects(document)]
    if not 0 < len(subjects) <= MOST:
        raise Refusal(f"{name} has {len(subjects)} objects.", f"give from 1 to {MOST}")
    return subjects
