"""Take hosts and variables from Ansible: the same way in a playbook and on the command line."""

import contextlib
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.group import Group
from ansible.vars.plugins import get_vars_from_path

from ...inventory import sources
from ...inventory.data import plain, walk
from ...inventory.foreign import COUNTERPARTS, KUBESPRAY_GROUP
from ...inventory.model import CONTROL_PLANE_GROUP, NODE_GROUP, RawHost, Unreadable
from ...inventory.variables import PREFIX, lookup
from ...model.located import Located, Path, Place, Position
from ..internals import decrypted, position
from .faults import Faults
from .origins import is_template, template_words, vaulted_texts

__all__ = ["Reader", "plain"]


def _is_literal(value: Any) -> bool:
    if isinstance(value, str):
        return not is_template(value)
    return value is None or isinstance(value, int | float | Mapping | list | tuple)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


class Reader:
    """Reads hosts. Those with the same value from the same source get the same `Located`."""

    def __init__(self, templar: Any, loader: Any = None) -> None:
        self._loader = loader
        self._unread: dict[str, Mapping[str, Any]] = {}
        self._templar = templar
        self._decrypted: dict[tuple[int, str], dict[str, bytes]] = {}
        # The raw value is kept so that its id stays its own.
        self._scanned: dict[tuple[str, int], tuple[Any, dict[Path, Position], bool]] = {}
        self._read: dict[tuple[object, ...], tuple[Located, frozenset[str]]] = {}

    def _scan(self, name: str, key: Any, raw: Any) -> tuple[Any, dict[Path, Position], bool]:
        if (name, id(raw)) not in self._scanned:
            steps = list(walk(raw, (name,)))
            steps[0] = ((name,), key, raw)
            found = ((path, position(key) or position(value)) for path, key, value in steps)
            positions = {path: at for path, at in found if at}
            # A group's file may define the name that a host's file gives the value.
            positions.update({(name,): position(raw)} if position(raw) else {})  # type: ignore[dict-item]
            literal = all(_is_literal(value) for _, _, value in steps)
            self._scanned[name, id(raw)] = raw, positions, literal
        return self._scanned[name, id(raw)]

    def _variable(self, key: Any, variables: Mapping[str, Any]) -> tuple[Located, frozenset[str]]:
        """A variable's value, and the texts in it that came from a vault."""
        name = plain(key)
        raw = variables[key]
        positions: dict[Path, Position] = {}
        resolved = None
        try:
            _, positions, literal = self._scan(name, key, raw)
            if literal and (name, id(raw)) in self._read:
                return self._read[name, id(raw)]
            value = resolved = plain(raw if literal else self._resolve(raw, variables))
        except (AnsibleError, ValueError, RecursionError) as error:
            literal = False
            value = Unreadable(str(error).splitlines()[0])
        identity = (name, id(raw)) if literal else (name, id(raw), repr(value))
        if identity not in self._read:
            # No message quotes a value that was too large to walk.
            walked = (name, id(raw)) in self._scanned
            secrets = vaulted_texts(raw, resolved, variables) if walked else frozenset()
            self._read[identity] = Located(value, (name,), positions), secrets
        return self._read[identity]

    def _resolve(self, raw: Any, variables: Mapping[str, Any]) -> Any:
        return self._templar.copy_with_new_env(available_variables=variables).template(raw)

    def _text(self, name: str, variables: Mapping[str, Any]) -> str:
        value = self._variable(name, variables)[0].value if name in variables else ""
        return value if isinstance(value, str) else ""

    def values(self, variables: Mapping[str, Any], names: Container[str]) -> dict[str, Located]:
        """Any variables, resolved. One that draws on a vault counts as unreadable."""
        found = {}
        for key in (key for key in variables if key in names):
            source, secrets = self._variable(key, variables)
            found[plain(key)] = source.holding(Unreadable("it is vaulted")) if secrets else source
        return found

    def stated(self, variables: Mapping[str, Any]) -> list[Place]:
        """The variables that a user's file sets, but for empty ones and add-ons that are off."""
        found = []
        for key in variables:
            value = variables[key]
            at = position(key) or position(variables[key])
            is_off = value is False and key.endswith("_enabled")
            if at and not (key.startswith("inventory_") or is_off or _is_empty(value)):
                found.append(Place(plain(key), *at))
        return found

    def _of_kubespray_group(self, variables: Mapping[str, Any]) -> Mapping[str, Any]:
        """Kubespray makes this group while it runs, so Ansible alone does not read its variables."""
        folder = variables.get("inventory_dir")
        if not (self._loader and folder) or KUBESPRAY_GROUP in variables["group_names"]:
            return {}
        if folder not in self._unread:
            self._unread[folder] = {}
            with contextlib.suppress(AnsibleError):  # No run needs these files.
                group = Group(KUBESPRAY_GROUP)
                self._unread[folder] = get_vars_from_path(self._loader, folder, [group], "task")
        return self._unread[folder]

    def _foreign(self, variables: Mapping[str, Any]) -> tuple[Place, ...]:
        sources = (self._of_kubespray_group(variables), variables)
        given = {
            plain(key): position(source[key]) or position(key) or (None, None)
            for source in sources
            for key in source
            if key in COUNTERPARTS and not _is_empty(source[key])
        }
        ours = (variables[key] for key in variables if given and key.startswith(PREFIX))
        used: set[str] = set()
        with contextlib.suppress(RecursionError):  # Such a value has a finding of its own.
            used.update(word for raw in ours for word in template_words(raw))
        return tuple(Place(name, *at) for name, at in given.items() if name not in used)

    def _vaulted_files(self, source: Located, folder: str) -> dict[str, bytes]:
        """One that does not open is reported when the variable is parsed."""
        known = lookup(source.path[0])
        if not (self._loader and known and known[1].files_at):
            return {}
        if (key := (id(source), folder)) not in self._decrypted:
            self._decrypted[key] = {}
            for path in sources.paths(source, known[1].files_at, folder):
                with contextlib.suppress(OSError, ValueError, AnsibleError):
                    if (data := sources.start_of(path)).startswith(sources.VAULT_MARK):
                        self._decrypted[key][path] = decrypted(self._loader, data)
        return self._decrypted[key]

    def host(self, variables: Mapping[str, Any]) -> RawHost:
        ours = {
            plain(key): self._variable(key, variables)
            for key in variables
            if key.startswith(PREFIX)
        }
        groups = variables["group_names"]
        folder = plain(variables.get("inventory_dir") or "")
        opened = (self._vaulted_files(source, folder) for source, _ in ours.values())
        return RawHost(
            plain(variables["inventory_hostname"]),
            CONTROL_PLANE_GROUP in groups,
            NODE_GROUP in groups,
            {name: source for name, (source, _) in ours.items()},
            self._text("ansible_host", variables),
            folder,
            frozenset(text for _, secrets in ours.values() for text in secrets),
            self._text("ansible_connection", variables),
            self._foreign(variables) if {CONTROL_PLANE_GROUP, NODE_GROUP} & set(groups) else (),
            {path: data for files in opened for path, data in files.items()},
        )

    def hosts(
        self, groups: Mapping[str, Sequence[str]], get_vars: Callable[[str], Any]
    ) -> list[RawHost]:
        """The hosts of `all`, with the control plane first, in its group's order."""
        names = dict.fromkeys([*groups.get(CONTROL_PLANE_GROUP, ()), *groups.get("all", ())])
        faults = Faults(self._loader)
        return [
            replace(self.host(variables), faults=tuple(faults.of(variables)))
            for variables in map(get_vars, names)
        ]
