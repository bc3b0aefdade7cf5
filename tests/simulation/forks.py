"""Many faults from one run. It forks at each fault's request, so what comes before runs only once."""

import gc
import os
import pickle
import traceback

from .cluster import read_controller_files, write_controller_files


class _AllTried(BaseException):
    """The parent's run has passed the last fault."""


class Forks:
    """Stands in for a `Fault`. What a child adds to the set `shared`, the later children have too."""

    def __init__(self, faults, shared):
        self._waiting = sorted(faults, key=lambda fault: fault.number)
        self._shared = shared
        self._outcomes = {}
        self._crashes = []
        # Only a child has it.
        self._to_parent = None

    def run(self, attempt):
        """Return what `attempt` gives for each fault."""
        try:
            outcome = attempt(self)
            crash = ""
        except BaseException as error:
            if not (self._to_parent or isinstance(error, _AllTried)):
                raise
            outcome = None
            crash = traceback.format_exc()
        finally:
            gc.unfreeze()
        if self._to_parent:
            self._end_child(outcome, crash)
        assert not self._crashes, self._crashes[0]
        assert not self._waiting, f"The run has ended before {self._waiting[0]}: {outcome}"
        return self._outcomes

    def kind_at(self, number):
        if self._to_parent:
            return None
        if not self._waiting:
            raise _AllTried
        while self._waiting and self._waiting[0].number == number:
            fault = self._waiting.pop(0)
            if self._fork(fault):
                return fault.kind
        return None

    def _fork(self, fault):
        """Return True in the child, and False in the parent once the child has ended."""
        files = read_controller_files()
        reading, writing = os.pipe()
        # Else a collection in the child would touch, and so copy, all of the parent's memory.
        gc.freeze()
        own = os.getpid()
        child = os.fork()
        if not child:
            # The run's lock names the process that holds it.
            os.getpid = lambda: own
            self._to_parent = writing
            return True
        os.close(writing)
        with open(reading, "rb") as pipe:
            self._outcomes[fault], crash, shared = pickle.load(pipe)
        os.waitpid(child, 0)
        self._shared |= shared
        if crash:
            self._crashes.append(f"{fault}: {crash}")
        write_controller_files(files)
        return False

    def _end_child(self, outcome, crash):
        try:
            with open(self._to_parent, "wb") as pipe:
                pickle.dump((outcome, crash, self._shared), pipe)
        finally:
            os._exit(0)
