"""Take hosts and variables from Ansible: the same way in a playbook and on the command line."""

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleError

from ...model.located import Located, Path, Position
from ..model import CONTROL_PLANE_GROUP, NODE_GROUP, RawHost, Unreadable
from ..variables import PREFIX
from .origins import is_template, position, vaulted_texts

MOST_VALUES, DEEPEST = 100_000, 100


def _walk(value: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    """Each value with its path and its key. Aliases can make a small file endless."""
    pending = [(path, None, value)]
    for _ in range(MOST_VALUES):
        if not pending:
            return
        yield (step := pending.pop())
        path, _, value = step
        if len(path) > DEEPEST:
            break
        if isinstance(value, Mapping):
            pending += [((*path, plain(key)), key, child) for key, child in value.items()]
        elif isinstance(value, list | tuple):
            pending += [((*path, index), None, child) for index, child in enumerate(value)]
    raise ValueError(f"it has more than {MOST_VALUES:,} values or {DEEPEST} levels")


def plain(value: Any) -> Any:
    """Built-in types only. Plain text carries no mark that would let Ansible template it again."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(child) for child in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return "".join(str(value))


def _is_literal(value: Any) -> bool:
    if isinstance(value, str):
        return not is_template(value)
    return value is None or isinstance(value, int | float | Mapping | list | tuple)


class Reader:
    """Reads hosts. Those with the same value from the same source get the same `Located`."""

    def __init__(self, templar: Any) -> None:
        self._templar = templar
        # The raw value is kept so that its id stays its own.
        self._scanned: dict[tuple[str, int], tuple[Any, dict[Path, Position], bool]] = {}
        self._read: dict[tuple[object, ...], tuple[Located, frozenset[str]]] = {}

    def _scan(self, name: str, key: Any, raw: Any) -> tuple[Any, dict[Path, Position], bool]:
        if (name, id(raw)) not in self._scanned:
            steps = list(_walk(raw, (name,)))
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
        name, raw = plain(key), variables[key]
        positions: dict[Path, Position] = {}
        resolved = None
        try:
            _, positions, literal = self._scan(name, key, raw)
            if literal and (name, id(raw)) in self._read:
                return self._read[name, id(raw)]
            value = resolved = plain(raw if literal else self._resolve(raw, variables))
        except (AnsibleError, ValueError, RecursionError) as error:
            literal, value = False, Unreadable(str(error).splitlines()[0])
        identity = (name, id(raw)) if literal else (name, id(raw), repr(value))
        if identity not in self._read:
            # No message quotes a value that was too large to walk.
            walked = (name, id(raw)) in self._scanned
            secrets = vaulted_texts(raw, resolved, variables) if walked else frozenset()
            self._read[identity] = Located(value, (name,), positions), secrets
        return self._read[identity]

    def _resolve(self, raw: Any, variables: Mapping[str, Any]) -> Any:
        return self._templar.copy_with_new_env(available_variables=variables).template(raw)

    def host(self, variables: Mapping[str, Any]) -> RawHost:
        ours = {
            plain(key): self._variable(key, variables)
            for key in variables
            if key.startswith(PREFIX)
        }
        address = (
            self._variable("ansible_host", variables)[0].value
            if "ansible_host" in variables
            else ""
        )
        groups = variables["group_names"]
        return RawHost(
            plain(variables["inventory_hostname"]),
            CONTROL_PLANE_GROUP in groups,
            NODE_GROUP in groups,
            {name: source for name, (source, _) in ours.items()},
            address if isinstance(address, str) else "",
            plain(variables.get("inventory_dir") or ""),
            frozenset(text for _, secrets in ours.values() for text in secrets),
        )

    def hosts(
        self, groups: Mapping[str, Sequence[str]], get_vars: Callable[[str], Any]
    ) -> list[RawHost]:
        """The hosts of `all`, with the control plane first, in its group's order."""
        names = dict.fromkeys([*groups.get(CONTROL_PLANE_GROUP, ()), *groups.get("all", ())])
        return [self.host(get_vars(name)) for name in names]
