"""The vault passwords that a run was given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Vault:
    """The run's vault passwords. The first encrypts, and `decrypt` refuses if none fits."""

    passwords: Sequence[bytes] = field(repr=False)
    decrypt: Callable[[bytes], bytes]
