"""A virtual clock. Each task is a thread, and only one runs at a time, so every run is the same."""

import contextvars
import heapq
import itertools
import threading

from . import Unmodelled

FOR_EVER = 10**7


class Task:
    def __init__(self):
        self.turn = threading.Semaphore(0)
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
        self.current = Task()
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
        if self._next_task() is not own:
            self.current.turn.release()
            own.turn.acquire()

    def spawn(self, work):
        task = Task()

        def live():
            task.turn.acquire()
            try:
                task.result = work()
            except BaseException as error:
                task.error = error
            task.done = True
            if task.waiter:
                self._wake_later(0, task.waiter)
            self._next_task().turn.release()

        self.tasks.append(task)
        self._wake_later(0, task)
        threading.Thread(target=contextvars.copy_context().run, args=[live], daemon=True).start()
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
