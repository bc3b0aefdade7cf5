"""A virtual clock. Each task is a greenlet, so every run is the same, and can be forked at any point."""

import contextvars
import heapq
import itertools

import greenlet

from . import Unmodelled

FOR_EVER = 10**7


class Task:
    def __init__(self):
        self.greenlet = None
        self.done = False
        self.result = None
        self.error = None
        # The task that waits for this one's end.
        self.waiter = None
        # Only the newest of its entries in the queue wakes it.
        self.ticket = None

    def outcome(self):
        if self.error:
            raise self.error
        return self.result


class Clock:
    def __init__(self, now):
        self.now = now
        # The test's own task gives the others their turns, while it sleeps.
        self._main = Task()
        self.current = self._main
        self.tasks = []
        self._queue = []
        self._tickets = itertools.count()

    def call_later(self, seconds, function):
        heapq.heappush(self._queue, (self.now + seconds, next(self._tickets), function))

    def _wake_later(self, seconds, task):
        task.ticket = next(self._tickets)
        heapq.heappush(self._queue, (self.now + seconds, task.ticket, task))

    def _next_task(self):
        while True:
            when, ticket, entry = heapq.heappop(self._queue)
            if isinstance(entry, Task) and ticket != entry.ticket:
                continue
            self.now = max(self.now, when)
            if isinstance(entry, Task):
                self.current = entry
                return entry
            entry()

    def sleep(self, seconds):
        own = self.current
        self._wake_later(seconds, own)
        if own is self._main:
            while (task := self._next_task()) is not own:
                task.greenlet.parent = greenlet.getcurrent()
                task.greenlet.switch()
        else:
            own.greenlet.parent.switch()

    def spawn(self, work):
        task = Task()

        def live():
            try:
                task.result = work()
            except BaseException as error:
                task.error = error
            task.done = True
            if task.waiter:
                self._wake_later(0, task.waiter)

        self.tasks.append(task)
        self._wake_later(0, task)
        task.greenlet = greenlet.greenlet(live)
        task.greenlet.gr_context = contextvars.copy_context()
        return task

    def join(self, task, seconds=FOR_EVER):
        """Return whether the task has ended within that time."""
        if not task.done:
            task.waiter = self.current
            self.sleep(seconds)
            task.waiter = None
        if seconds == FOR_EVER and not task.done:
            raise Unmodelled("A task waits with no deadline.")
        return task.done

    def side_by_side(self, job, items, at_once):
        items = list(items)
        if len(items) < 2:
            return list(map(job, items))
        tasks = []
        for item in items:
            if len(tasks) >= at_once:
                self.join(tasks[-at_once])
            tasks.append(self.spawn(lambda item=item: job(item)))
        for task in tasks:
            self.join(task)
        return [task.outcome() for task in tasks]

    def finish(self):
        """Let every task end, also those that nobody waits for."""
        while self.tasks:
            task = self.tasks.pop()
            self.join(task)
            if isinstance(task.error, Unmodelled):
                raise task.error
