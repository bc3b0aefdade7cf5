"""What is said of a finding's code."""

from typing import NamedTuple


class Code(NamedTuple):
    meaning: str
    fix: str
    # False where going on would lose a value or harm a cluster.
    allowable: bool = True

    def paragraphs(self) -> tuple[str, str]:
        limit = "" if self.allowable else " It cannot be accepted."
        return self.meaning, f"Fix: {self.fix}{limit}"
