"""What a node's components will read at their next start: their flags, and the files that those lead to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...module_utils.commands import parse_flags
from ...module_utils.files import digest
from ...module_utils.observe import references
from ...module_utils.observe.named import NamedFile, NamedFiles
from ..model.config import CONTROL_PLANE, KUBELET
from . import settings
from .model import Edit, Member, files_after, ships_after

Flags = Mapping[str, Sequence[str]]


class Read(NamedTuple):
    component: str
    flag: str
    file: NamedFile
    # Another file names it, and not the flag itself.
    nested: bool

    @property
    def where(self) -> str:
        return self.file.source or self.file.path


@dataclass(frozen=True)
class Reading:
    # By component.
    flags: Mapping[str, Flags]
    named: NamedFiles
    # The texts that the run brings, by path.
    shipped: Mapping[str, str] = field(default_factory=dict, repr=False)

    def file(self, component: str, path: str) -> NamedFile | None:
        """None if the node could not say."""
        found = self.named.files.get(component, {}).get(path)
        if (text := self.shipped.get(path)) is None or (found and found.digest == digest(text)):
            return replace(found, text=text) if found and text is not None else found
        return NamedFile(path, path, digest(text), text, references.in_text(path, text))

    def of(self, component: str) -> Iterator[Read]:
        def names_of(path: str) -> Sequence[str]:
            return found.names if (found := self.file(component, path)) else ()

        roots = references.of_flags(component, self.flags.get(component, {}))
        for path, flag in references.follow(roots, names_of).items():
            if file := self.file(component, path):
                yield Read(component, roots.get(path, flag), file, path not in roots)

    def all(self) -> Iterator[Read]:
        return (read for component in self.flags for read in self.of(component))

    def given_to(self, component: str, flag: str) -> list[NamedFile]:
        own = {flag: self.flags.get(component, {}).get(flag, ())}
        files = (self.file(component, path) for path in references.of_flags(component, own))
        return [file for file in files if file]


def flags_in(manifest: str | None) -> Flags:
    return parse_flags(settings.command(settings.load(manifest or "")))


def running_flags(member: Member, component: str) -> Flags:
    """Its manifest's, if it does not run."""
    return member.process(component).flags or flags_in(member.facts.files.texts.get(component))


def with_manifests(member: Member, manifests: Mapping[str, str | None], kubelet: Flags) -> Reading:
    pods = CONTROL_PLANE if member.host.control_plane else ()
    flags = {component: flags_in(manifests.get(component)) for component in pods}
    return Reading({**flags, KUBELET: kubelet}, member.facts.named)


def as_it_is(member: Member) -> Reading:
    return with_manifests(member, member.facts.files.texts, member.process(KUBELET).flags or {})


def after(member: Member, edits: Sequence[Edit]) -> Reading:
    manifests = {**member.facts.files.texts, **files_after(edits)}
    found = with_manifests(member, manifests, member.host.configs[member.mode].args(KUBELET))
    return replace(found, shipped=ships_after(edits))


def of_new_node(member: Member) -> Reading:
    config = member.host.configs[member.mode]
    flags = {component: config.args(component) for component in member.host.reads}
    return Reading(flags, member.facts.named, member.host.shipped)
