"""Build hook: what the wheel's table in pyproject.toml cannot say."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COLLECTION = "ansible_collections/lockstep/kubeadm"
PACKAGE = "lockstep_kubeadm"


class Layout(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            self._link(COLLECTION, "../../..")
            self._link(PACKAGE, f"../{PACKAGE}")
        else:
            build_data["force_include"][f"{self.root}/galaxy.yml"] = f"{COLLECTION}/galaxy.yml"
            # plugins/modules leads to library/, and the build visits no folder twice.
            for path in Path(self.root, "library").glob("*.py"):
                build_data["force_include"][str(path)] = f"{COLLECTION}/plugins/modules/{path.name}"

    def _link(self, name: str, target: str) -> None:
        """An editable install sees the checkout through links in .dev."""
        link = Path(self.root, ".dev", name)
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
