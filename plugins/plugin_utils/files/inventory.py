"""From kubeadm documents to an inventory that Lockstep itself accepts, or to why there is none."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from ...module_utils.findings import ERROR, NOTE, WARNING, Finding, Refusal, accept, errors
from ..inventory.build import build, with_offline_identities
from ..inventory.model import CONTROL_PLANE_GROUP, NODE_GROUP, RawHost
from ..kubernetes import catalogue, schemas
from ..kubernetes.version import V1BETA3, V1BETA4, Version, dotted, parse_version
from ..model.config import JOIN, KINDS, dig
from ..model.located import Located, Place
from ..render import yaml_out
from ..render.templating import fill
from . import configs, holders, importer
from .lint import Group

# The inventory leaves these out, so their faults do not carry over.
_LEFT_OUT = re.compile(r"\b(discovery|bootstrapTokens|certificateKey|A token)\b")
_V1BETA2 = "kubeadm.k8s.io/v1beta2"


def _full_version(group: Group, fallback: Version, out: list[Finding]) -> Version:
    place = Place("", group.files[0].name)
    fix = "give --kubernetes with the full version that you run"
    found = group.version or fallback
    if found.minor < catalogue.minors()[0]:
        message = f"An inventory needs {dotted(catalogue.minors()[0])} or later, and this is for {dotted(found.minor)}."
        out.append(
            place.error(
                "variable-invalid",
                "kubernetesVersion",
                message,
                "give --kubernetes with the version that you will run",
            )
        )
    elif (not group.version or found.patch is None) and not group.version_is_unreadable:
        measured = found.minor in schemas.measured() and parse_version(
            catalogue.origin(found.minor).split()[0]
        )
        found = measured or found._replace(patch=0)
        out.append(
            place.warning(
                "import-differs",
                "kubernetesVersion",
                f"No full version is fixed, so the inventory has {found}.",
                fix,
            )
        )
    return found


def _obstacles(group: Group) -> Iterator[Finding]:
    seen = set()
    for document in group.documents:
        kind = document.kind
        body = document.body
        if kind in seen and kind != KINDS[JOIN] and document.tool != holders.KIND:
            yield body.place.error(
                "key-duplicate",
                kind,
                f"This is a second {kind}, and an inventory is one cluster.",
                "import one cluster at a time",
            )
        elif kind not in configs.SECTIONS:
            yield body.place.note(
                "import-differs", kind, f"{kind} is left out: an inventory has no place for it."
            )
        seen.add(kind)
    for file in (file for file in group.files if file.is_template):
        yield Place("", file.name).error(
            "placeholder",
            "template",
            "A template cannot be imported.",
            "fill it in; if the braces are meant, add --allow placeholder",
        )


def _mended(finding: Finding) -> Finding | None:
    """What a file's finding means for the inventory."""
    if finding.code == "api-version" and finding.subject in (_V1BETA2, V1BETA3, V1BETA4):
        return replace(
            finding,
            severity=NOTE,
            message=f"{finding.message} The inventory renders the right one.",
            fix="",
        )
    if finding.code == "gate-conflict" and " is on in " in finding.message:
        return replace(
            finding,
            severity=WARNING,
            fix="it is kept as a deliberate split, in lockstep_feature_gate_overrides",
        )
    if finding.code == "gate-gap":
        fix = (
            "it is kept, in lockstep_feature_gate_overrides; if that is an accident, have "
            f"{finding.subject} in lockstep_feature_gates alone"
        )
        return replace(finding, fix=fix)
    if finding.code.startswith("value-") and _LEFT_OUT.search(finding.message):
        return None
    converted = (
        finding.code == "field-type"
        and finding.subject.lower().endswith("extraargs")
        and "v1beta" in finding.fix
    )
    return (
        None
        if converted or finding.code in ("gate-needs-api", "cgroup-driver", "file-form")
        else finding
    )


def _faults(result: importer.Imported) -> list[Finding]:
    """The errors of the inventory itself, so that none is written that Lockstep would refuse."""
    hosts = [
        RawHost(
            node.name,
            node.control_plane,
            node.worker,
            {k: Located(v, (k,)) for k, v in (result.shared | node.variables).items()},
        )
        for node in result.nodes
    ]
    return errors(with_offline_identities(build(hosts), names=True))


def texts(result: importer.Imported) -> dict[str, str]:
    groups: dict[str, Any] = {}
    for node in result.nodes:
        variables = ({"ansible_host": node.address} if node.address else {}) | node.variables
        memberships = {CONTROL_PLANE_GROUP: node.control_plane, NODE_GROUP: node.worker}
        for group in (group for group, member in memberships.items() if member):
            groups.setdefault(group, {"hosts": {}})["hosts"][node.name] = variables or None
            variables = {}  # A host in both groups has them in the first.
    gaps = [finding.subject for finding in result.findings if finding.code == "gate-gap"]
    return {
        "hosts.yml": fill(
            "imported/hosts.yml",
            text=yaml_out.dump(groups, for_ansible=True),
            workers=bool(dig(groups, NODE_GROUP)),
        ),
        "group_vars/all.yml": fill(
            "imported/all.yml",
            running="lockstep_cluster_ca" in result.shared,
            gaps=gaps,
            variables={
                k: yaml_out.dump({k: v}, for_ansible=True) for k, v in result.shared.items()
            },
        ),
    }


def convert(
    group: Group,
    fallback: Version,
    accepted: Collection[str],
    running: importer.Running | None = None,
) -> tuple[importer.Imported, list[Finding]]:
    """`fallback` is the version for documents that name none."""
    findings = list(_obstacles(group))
    chosen = _full_version(group, fallback, findings)
    findings = accept([*findings, *filter(None, map(_mended, group.check(chosen)))], accepted)
    if errors(findings) or not group.documents:
        return importer.Imported(), findings
    if any(file.has_blocks for file in group.files):
        raise Refusal(
            "A template's conditional lines cannot be imported.", "fill in the template first"
        )
    result = importer.convert(
        configs.configs(configs.restored(group.files), chosen, False, []), chosen, running
    )
    faults = _faults(result)
    if kept := [f for f in accept(faults, accepted) if f.severity != ERROR]:
        result.shared["lockstep_allow"] = sorted(
            {f"{finding.code}:{finding.subject}" for finding in kept}
        )
        faults = _faults(result)
    findings += [
        *result.findings,
        *(
            replace(f, message=f"As an inventory: {f.message}", file=group.files[0].name)
            for f in faults
        ),
    ]
    result.findings = findings = list(dict.fromkeys(findings))
    return result, findings
