"""Reading what another function writes, with no file between the two."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Iterator
from typing import IO


@contextlib.contextmanager
def output_of(write: Callable[[IO[bytes]], object]) -> Iterator[IO[bytes]]:
    """Give a stream of what `write` writes. If `write` fails, the stream ends and its fault is raised."""
    reading_end, writing_end = os.pipe()
    faults: list[BaseException] = []

    def work() -> None:
        with contextlib.suppress(BrokenPipeError), open(writing_end, "wb") as target:
            try:
                write(target)
            except BaseException as fault:
                faults.append(fault)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,))
    with contextlib.ExitStack() as stack:
        thread.start()
        stack.callback(thread.join)
        try:
            yield stack.enter_context(open(reading_end, "rb"))
        finally:
            # A later fault of the writer would only say that the reader has gone.
            if faults:
                raise faults[0]
