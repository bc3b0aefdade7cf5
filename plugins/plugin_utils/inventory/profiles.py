"""Named sets of sysctls for workloads, each from its vendor's documentation."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Profile(NamedTuple):
    sysctls: dict[str, Any]
    source: str


PROFILES: Mapping[str, Profile] = {
    "elasticsearch": Profile({"vm.max_map_count": {"min": 262144}}, ""),
}
