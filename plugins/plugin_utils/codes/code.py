"""What is said of a finding's code."""

from typing import NamedTuple


class Code(NamedTuple):
    meaning: str
    fix: str
    # False where going on would lose a value or harm a cluster.
    allowable: bool = True

    def paragraphs(self) -> tuple[str, str]:
        return self.meaning, f"Fix: {self.fix}" + " It cannot be accepted." * (not self.allowable)
