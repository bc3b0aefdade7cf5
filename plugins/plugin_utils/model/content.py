"""A file that the inventory gives, with `src` or `content`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Content:
    text: str = field(repr=False)
    # On the controller, if it came from a file.
    file: str | None = field(default=None, compare=False)
    # That file was encrypted with a vault.
    vaulted: bool = field(default=False, compare=False)
