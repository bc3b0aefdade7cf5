"""The files that flags name, each judged as its component reads it. The rehearsal finds the rest."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ...module_utils.findings import Finding, errors
from ...module_utils.observe import references
from ...module_utils.observe.references import ENCRYPTION
from ..kubernetes import schemas
from ..kubernetes.version import Minor, dotted
from ..model.config import API_SERVER, ARGS, CONTROL_PLANE, KUBELET, SCHEDULER, Config
from ..model.located import Located, Place, listing
from ..model.secrets import HIDDEN, may_hold_keys
from .flags import Flags
from .named import (
    admission,
    audit,
    authentication,
    authorization,
    credentials,
    document,
    encryption,
    scheduler,
)
from .named.document import Format
from .named.field import Field, Reader

ADMISSION = "admission-control-config-file"


class NamedFile(NamedTuple):
    component: str
    flag: str
    form: Format


FILES = (
    NamedFile(API_SERVER, "audit-policy-file", audit.FORMAT),
    NamedFile(API_SERVER, ADMISSION, admission.FORMAT),
    NamedFile(API_SERVER, "authentication-config", authentication.FORMAT),
    NamedFile(API_SERVER, "authorization-config", authorization.FORMAT),
    NamedFile(API_SERVER, ENCRYPTION, encryption.FORMAT),
    NamedFile(SCHEDULER, "config", scheduler.FORMAT),
    NamedFile(KUBELET, "image-credential-provider-config", credentials.FORMAT),
)
_BY_FLAG = {file.flag: file for file in FILES}
# Of these, only the kind is checked.
_KINDS = {
    "egress-selector-config-file": "EgressSelectorConfiguration",
    "tracing-config-file": "TracingConfiguration",
}
_PEM = re.compile(
    r"(ca-?file|cert-?file|key-?file|certificate-authority|client-certificate|client-key)$"
)
# These hold no secret, so --diff may show them.
_PUBLIC = re.compile(
    r"""(?m)^["']?kind["']?: *["']?(Policy|(Admission|PodSecurity|KubeScheduler|Authorization"""
    r"""|Authentication|Tracing)Configuration)\b"""
)
# What may be a key or a part of one, wherever in the file a slip has put it.
_KEY = re.compile(r"(?<![\w+/])(?![A-Za-z]*Config)(?=[\w+/-]*[A-Z0-9])[\w+/-]{16,}=*")


def is_public(text: str) -> bool:
    return bool(_PUBLIC.search(text)) and not may_hold_keys(text)


def without_keys(finding: Finding, text: str) -> Finding:
    def hidden(said: str) -> str:
        return _KEY.sub(lambda match: HIDDEN if match[0] in text else match[0], said)

    if finding.subject != ENCRYPTION and (finding.subject in _BY_FLAG or not may_hold_keys(text)):
        return finding
    subject = finding.subject if finding.subject in _BY_FLAG else hidden(finding.subject)
    return replace(finding, subject=subject, message=hidden(finding.message))


def judge(text: str, name: str, form: Format, reader: Reader) -> list[Finding]:
    found = None
    if form is admission.FORMAT and any(field in text for field in admission.OLDEST_FORMS):
        first = document.first(text, name, [])
        if first and (configured := admission.oldest_form(first)):
            found = list(admission.unconfigured(Field(first, reader), configured))
    if found is None:
        found = document.judge_text(text, name, form, reader)
    return [without_keys(finding, text) for finding in found]


def in_any_version(name: str, judge_for: Callable[[Minor], list[Finding]]) -> list[Finding]:
    """The findings of the latest version that gets furthest with the file, and which others refuse it."""
    verdicts = {minor: judge_for(minor) for minor in reversed(schemas.measured())}

    def distance(minor: Minor) -> tuple[bool, ...]:
        faults = errors(verdicts[minor])
        unread = any(fault.message.startswith("apiVersion ") for fault in faults)
        return bool(faults), unread, any(fault.code == "field-unknown" for fault in faults)

    best = verdicts[min(verdicts, key=distance)]
    refusing = [minor for minor, found in verdicts.items() if errors(found)]
    # Older versions know less, which is no news about a file that the latest takes.
    if errors(best) or schemas.measured()[-1] not in refusing:
        return best
    versions = listing(map(dotted, sorted(refusing)))
    cause = errors(verdicts[refusing[0]])[0]
    message = f"No version is fixed, and {versions} would refuse this file: {cause.message}"
    place = Place("", name, cause.line)
    return [*best, place.warning("not-checked", "kubernetesVersion", message, cause.fix)]


def _of_other_flag(flag: str, name: str, text: str) -> list[Finding]:
    """For a file whose fields are not known. `flag` is empty for one that another file names."""

    def refused(place: Place, cause: str, fix: str) -> Finding:
        message = f"The file of --{flag} {cause}, so the component would exit."
        return place.error("value-invalid", flag, message, fix)

    found: list[Finding] = []
    if _PEM.search(flag) and "-----BEGIN " not in text:
        found.append(
            refused(Place("", name), "is not in PEM", "give the certificate or the key in PEM")
        )
    if flag in _KINDS or flag.endswith("webhook-config-file") or name.endswith((".yaml", ".yml")):
        first = document.first(text, name, found)
        kind = first.value.get("kind") if first and isinstance(first.value, dict) else None
        if first and flag in _KINDS and kind != _KINDS[flag]:
            cause = f"is not of the kind {_KINDS[flag]}"
            found.append(refused(first.place, cause, "check that it is the right file"))
    return [without_keys(finding, text) for finding in document.lenient(found)]


def check(flag: str, name: str, text: str, minor: Minor | None = None) -> list[Finding]:
    """For a user's own file on a host, which is judged without the flags around it."""
    if not (file := _BY_FLAG.get(flag)):
        return _of_other_flag(flag, name, text)

    def judge_for(minor: Minor) -> list[Finding]:
        return judge(text, name, file.form, Reader(file.component, flag, minor))

    return judge_for(minor) if minor else in_any_version(name, judge_for)


def _placed(finding: Finding, config: Config, path: str, flag_place: Place) -> Finding:
    """A finding about `src` has the file's own place, and one about `content` that in the inventory."""
    content = config.files[path]
    source = config.file_sources.get(path)
    if source is None:
        message = f"{path}, which Lockstep writes: {finding.message}"
        return replace(finding, message=message, file=flag_place.file, line=flag_place.line)
    # A terminal shows the line of a finding, but none of a file that has keys.
    if (
        content.file
        and not content.vaulted
        and (is_public(content.text) or may_hold_keys(content.text))
    ):
        return replace(finding, file=content.file)
    place = source.place
    at = Place(place.label, content.file or "its content", finding.line)
    if not content.file and (first := document.first(content.text, path, [])):
        # Content that is a mapping has its own lines in the inventory.
        on_the_line = [
            own for own, (_file, line) in first.positions.items() if line == finding.line
        ]
        inner = (*source.path, "content", *max(on_the_line, key=len, default=()))
        if on_the_line and inner in source.positions and inner[-1] != "content":
            place = Located(None, inner, source.positions).place
            at = Place(source.label)
    return replace(finding, message=f"{at}: {finding.message}", file=place.file, line=place.line)


def _of_flag(config: Config, flags: Flags, flag: str, path: str, minor: Minor) -> Iterator[Finding]:
    """For the file and for those that it names, which have their paths as the findings' files."""
    names = {
        name: own
        for own in config.files
        for name in (own, posixpath.basename(own), f"./{posixpath.basename(own)}")
    }
    others = {name: config.files[own].text for name, own in names.items()}
    involved = (path, *references.in_text(path, config.files[path].text))
    private = any(config.files[own].vaulted for own in involved if own in config.files)
    reader = Reader(flags.component, flag, minor, flags, others, private)
    for finding in judge(config.files[path].text, path, _BY_FLAG[flag].form, reader):
        own = names[finding.file or path]
        yield _placed(finding, config, own, config.place(ARGS, flags.component, flag))


def of_inventory(config: Config, read: Mapping[str, Flags]) -> Iterator[Finding]:
    flag_of = {
        path: (component, flag.replace("_", "-"))
        for component in (*CONTROL_PLANE, KUBELET)
        for path, flag in references.of_flags(component, config.args(component)).items()
    }
    for path, content in config.files.items():
        component, flag = flag_of.get(path, ("", ""))
        if flag in _BY_FLAG and _BY_FLAG[flag].component == component:
            # The keys of lockstep_encryption_keys have rules of their own.
            if config.version and (path in config.file_sources or flag != ENCRYPTION):
                yield from _of_flag(config, read[component], flag, path, config.version.minor)
        elif path in config.file_sources:
            for finding in _of_other_flag(flag, content.file or path, content.text):
                yield _placed(finding, config, path, Place())
