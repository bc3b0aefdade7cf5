"""Checks of one value. A value of another type than a check expects is left to the rules on types."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from ..kubernetes import go
from ..model.located import listing, nearest

QUOTES = "\"'`\u201c\u201d\u2018\u2019"


class Fault(NamedTuple):
    # The value, or the part of it that is wrong. None for a secret.
    value: object
    wanted: str
    fix: str
    # Whether the finding is about this value, and not about the setting as a whole.
    is_subject: bool = False


Check = Callable[[Any], Iterable[Fault]]


def text(
    good: Callable[[str], object],
    wanted: str,
    fix: str,
    is_subject: bool = False,
    secret: bool = False,
) -> Check:
    """`good` refuses with None or False."""

    def passes(value: str) -> bool:
        result = good(value)
        return result is not None and result is not False

    def check(value: Any) -> Iterator[Fault]:
        if isinstance(value, str) and not passes(value):
            slips = (
                (value.strip(), "take out the spaces around it"),
                (value.strip(QUOTES), "take out the stray quote"),
                (value.lower(), "write it in lower case"),
            )
            mend = next((advice for other, advice in slips if other and passes(other)), fix)
            yield Fault(None if secret else value, wanted, mend, is_subject and bool(value))

    return check


def matching(pattern: str, wanted: str, fix: str, secret: bool = False) -> Check:
    return text(
        lambda value: re.fullmatch(pattern, value[:1000], re.ASCII), wanted, fix, secret=secret
    )


def suggestion(value: str, known: Collection[str]) -> str:
    if value.strip() in known:
        return "take out the spaces around it"
    if value.strip(QUOTES) in known:
        return "take out the stray quote"
    if not value:
        return "take out the empty entry"
    guess = nearest(value, known)
    return (
        f"did you mean {guess}?"
        if guess
        else "delete it"
        if len(known) > 8
        else f"write {min(known)}"
        if len(known) == 1
        else "write one of them"
    )


def one_of(*known: str) -> Check:
    def check(value: Any) -> Iterator[Fault]:
        if isinstance(value, str) and value not in known:
            wanted = known[0] if len(known) == 1 else f"one of {listing(filter(None, known), 9)}"
            yield Fault(value, wanted, suggestion(value, known), bool(value))

    return check


def _span(low: float, high: float, unit: str) -> str:
    return f"{low:g}{unit} or more" if high == math.inf else f"from {low:g}{unit} to {high:g}{unit}"


def within(low: float, high: float = math.inf) -> Check:
    def check(value: Any) -> Iterator[Fault]:
        if (
            isinstance(value, int | float)
            and not isinstance(value, bool)
            and not low <= value <= high
        ):
            yield Fault(value, _span(low, high, ""), "write a number in that range")

    return check


def lasting(low: float, high: float = math.inf, or_zero: bool = False) -> Check:
    """A duration between two numbers of seconds."""

    def check(value: Any) -> Iterator[Fault]:
        seconds = go.duration(value) if isinstance(value, str) else None
        if seconds is not None and not low <= seconds <= high and not (or_zero and seconds == 0):
            wanted = "more than 0s" if low == SHORTEST else _span(low, high, "s")
            yield Fault(value, wanted, "write a duration in that range")

    return check


def each(check: Check) -> Check:
    """For every element of a list, or every value of a mapping."""

    def every(value: Any) -> Iterator[Fault]:
        for element in (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        ):
            yield from check(element)

    return every


def keys(check: Check) -> Check:
    return lambda value: each(check)(list(value)) if isinstance(value, dict) else ()


def both(*checks: Check) -> Check:
    return lambda value: (fault for check in checks for fault in check(value))


def or_empty(check: Check) -> Check:
    return lambda value: () if value == "" else check(value)


def quantity(value: Any) -> Iterator[Fault]:
    if not isinstance(value, str):
        return
    amount = go.quantity(value)
    if amount is None:
        slip = re.fullmatch(r"([0-9.]{1,20}) ?([kmgt])i?b?", value.strip(QUOTES), re.IGNORECASE)
        fix = (
            f"did you mean {slip[1]}{slip[2].upper()}i?" if slip else "write it as in 500Mi or 250m"
        )
        yield Fault(value, "a quantity", fix, bool(value))
    elif amount < 0:
        yield Fault(value, "0 or more", "take out the minus", True)


SHORTEST = 1e-9
NOT_NEGATIVE = within(0)
POSITIVE = within(1)
PORT = within(0, 65535)
ADDRESS = text(go.address, "an IP address", "write the address alone, with no name, port or mask")
SUBNET = text(go.network, "a subnet", "write ADDRESS/LENGTH, as in 10.0.0.0/24")
ABSOLUTE_PATH = text(lambda path: path.startswith("/"), "an absolute path", "begin it with /")
