"""Build hook: an editable install sees the checkout at its place in the collection namespace."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class EditableLink(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        link = Path(self.root, ".dev/ansible_collections/lockstep/kubeadm")
        if version == "editable" and not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to("../../..")
