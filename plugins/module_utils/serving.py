"""The node's end of a request."""

from __future__ import annotations

from .findings import Refusal
from .machine import Machine
from .messages import Command, Convergence, pack, unpack
from .outcome import Outcome, result_of


def reply(machine: Machine, packed: str, check: bool) -> str:
    """Serve a packed request, and return the packed result. Its `answer` is the request's own."""
    request = unpack(packed)

    def serve(outcome: Outcome) -> None:
        if isinstance(request, Convergence):
            request.converge(machine, outcome)
        elif check and isinstance(request, Command):
            raise Refusal(f"Check mode must not send {type(request).__name__}.")
        else:
            outcome.data["answer"] = request.serve(machine)

    return pack(result_of(serve, check))
