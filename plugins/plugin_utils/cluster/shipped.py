"""The inventory's own files against a node's: new content restarts the components that read it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...module_utils.files import digest
from ...module_utils.observe.membership import SHIPPED
from ..inventory.shipping import VOLUME
from ..model import keyring
from ..model.config import CLUSTER, JOIN, dig
from ..model.located import listing
from ..rules import contents, pods
from . import edits as file_edits
from . import reading
from .model import Edit, Member, Shipment
from .settings import Settings

# The section of an edit's settings that says what becomes of these files.
FILE = "file"


def _in_brief(path: str, text: str) -> str:
    if path == keyring.PATH:
        try:
            first, *others = map(str, keyring.read(text).keys())
        except ValueError:
            return "unreadable"
        return f"{first} writes" + (f", {listing(others, 20)} can be read" if others else "")
    return f"sha256:{digest(text)}"[:19]


def _settings(texts: Mapping[str, str | None]) -> Settings:
    return {(FILE, path): _in_brief(path, text) for path, text in texts.items() if text is not None}


def shipments(member: Member, texts: Mapping[str, str]) -> dict[str, Shipment]:
    """Those of `texts` that the node does not have as it should."""
    named = member.facts.named
    files = member.host.configs[JOIN].files
    found = {}
    for path, text in texts.items():
        before = named.shipped.get(path)
        if before != text or path in named.loose:
            public = all(contents.is_public(side) for side in (before or text, text))
            found[path] = Shipment(
                before, text, public and not (path in files and files[path].vaulted)
            )
    return found


def with_ships(
    member: Member, component: str, ships: Mapping[str, Shipment], edit: Edit | None
) -> Edit:
    if not edit:
        same = file_edits.read(component, member.facts.files.texts.get(component)) or {}
        edit = Edit(component, same, same)
    loose = [path for path, one in ships.items() if one.before == one.after]
    return replace(
        edit,
        before=edit.before | _settings({path: one.before for path, one in ships.items()}),
        after=edit.after | _settings({path: one.after for path, one in ships.items()}),
        ships=ships,
        # Lockstep alone writes them, so this may be what mends the component.
        takes_back=True,
        reason=f"{listing(loose)} must have mode 0600" if loose else edit.reason,
    )


def with_files(member: Member, edits: list[Edit], keys: str | None) -> list[Edit]:
    """`keys` is the encryption file for this roll, which may not be the last."""
    texts = {path: text for path, text in member.host.shipped.items() if path != keyring.PATH}
    due = shipments(member, texts | ({keyring.PATH: keys} if keys else {}))
    found = {edit.component: edit for edit in edits}
    for component, paths in member.host.reads.items():
        if ships := {path: due[path] for path in paths if path in due}:
            found[component] = with_ships(member, component, ships, found.get(component))
    return list(found.values())


def _has_own_volume(member: Member) -> bool:
    """Then the folder is the user's."""
    config = member.host.configs[JOIN]
    volumes = (v for s in pods.SECTIONS.values() for v in config.items(CLUSTER, s, "extraVolumes"))
    return any(
        str(dig(volume, "hostPath")).startswith(SHIPPED) and dig(volume, "name") != VOLUME
        for volume in volumes
    )


def dropped(member: Member, edits: list[Edit]) -> Iterator[str]:
    """What the inventory no longer has, and nothing will read."""
    if (
        left := member.facts.named.shipped.keys() - member.host.shipped.keys()
    ) and not _has_own_volume(member):
        yield from sorted(left - {read.file.path for read in reading.after(member, edits).all()})
