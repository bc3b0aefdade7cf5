"""Take hosts and variables from Ansible: the same way in a playbook and on the command line."""

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleError

from ..model.located import Located, Path, Position
from .model import CONTROL_PLANE_GROUP, NODE_GROUP, RawHost, Unreadable
from .variables import PREFIX

try:
    from ansible._internal._datatag._tags import Origin
except ImportError:  # Before ansible-core 2.19, positions are an attribute of the value.
    Origin = None

MOST_VALUES, DEEPEST = 100_000, 100


def position(value: Any) -> Position | None:
    if Origin is None:
        return tuple(value.ansible_pos[:2]) if getattr(value, "ansible_pos", None) else None
    origin = value if isinstance(value, Origin) else Origin.get_tag(value)
    return (origin.path, origin.line_num) if origin and origin.path else None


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
        return "{{" not in value and "{%" not in value and "{#" not in value
    return value is None or isinstance(value, int | float | Mapping | list | tuple)


class Reader:
    """Reads hosts. Those with the same value from the same source get the same `Located`."""

    def __init__(self, templar: Any) -> None:
        self._templar = templar
        # The raw value is kept so that its id stays its own.
        self._scanned: dict[tuple[str, int], tuple[Any, dict[Path, Position], bool]] = {}
        self._located: dict[tuple[object, ...], Located] = {}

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

    def _variable(self, key: Any, variables: Mapping[str, Any]) -> Located:
        name, raw = plain(key), variables[key]
        positions: dict[Path, Position] = {}
        try:
            _, positions, literal = self._scan(name, key, raw)
            if literal and (name, id(raw)) in self._located:
                return self._located[name, id(raw)]
            value = plain(raw if literal else self._resolve(raw, variables))
        except (AnsibleError, ValueError, RecursionError) as error:
            literal, value = False, Unreadable(str(error).splitlines()[0])
        identity = (name, id(raw)) if literal else (name, id(raw), repr(value))
        return self._located.setdefault(identity, Located(value, (name,), positions))

    def _resolve(self, raw: Any, variables: Mapping[str, Any]) -> Any:
        return self._templar.copy_with_new_env(available_variables=variables).template(raw)

    def host(self, variables: Mapping[str, Any]) -> RawHost:
        ours = {
            plain(key): self._variable(key, variables)
            for key in variables
            if key.startswith(PREFIX)
        }
        address = (
            self._variable("ansible_host", variables).value if "ansible_host" in variables else ""
        )
        groups = variables["group_names"]
        return RawHost(
            plain(variables["inventory_hostname"]),
            CONTROL_PLANE_GROUP in groups,
            NODE_GROUP in groups,
            ours,
            address if isinstance(address, str) else "",
            plain(variables.get("inventory_dir") or ""),
        )

    def hosts(
        self, groups: Mapping[str, Sequence[str]], get_vars: Callable[[str], Any]
    ) -> list[RawHost]:
        """All hosts, whatever --limit says; the control plane first, in its group's order."""
        names = dict.fromkeys([*groups.get(CONTROL_PLANE_GROUP, ()), *groups.get("all", ())])
        return [self.host(get_vars(name)) for name in names]
