"""When and where the jobs of one fit run: side by side on threads, and before a deadline."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event, Lock
from typing import Any, Generic, TypeVar

from tqdm.auto import tqdm

Value = TypeVar("Value")


class OutOfTimeError(Exception):
    """Work that the fit can do without was stopped at its deadline."""


class Job(Generic[Value]):
    """Runs once, on the first thread that takes it up. One that nobody asks for may never run."""

    def __init__(self, work: Callable[[], Value], waiting: "deque[Job[Any]]") -> None:
        self._work: Callable[[], Value] | None = partial(copy_context().run, work)
        self._waiting = waiting
        self._taken = Lock()
        self._future: Future[Value] = Future()

    def run(self) -> None:
        """Do the work, unless it is taken."""
        if self._taken.acquire(blocking=False) and (work := self._work):
            self._work = None
            try:
                self._future.set_result(work())
            except BaseException as error:
                self._future.set_exception(error)
                if not isinstance(error, Exception):
                    raise

    def result(self) -> Value:
        """The work's value. While another thread is at it, this one takes up waiting jobs."""
        self.run()
        with suppress(IndexError):
            while not self._future.done():
                self._waiting.popleft().run()
        return self._future.result()

    def cancel(self) -> None:
        """Drop the work if it has not begun."""
        if self._taken.acquire(blocking=False):
            self._work = None
            self._future.cancel()


@dataclass(frozen=True)
class Schedule:
    """Without helpers, a job runs when its result is asked for. A job must own its randomness."""

    deadline: float = math.inf  # on the clock of `time.monotonic`
    verbose: bool = False
    helpers: ThreadPoolExecutor | None = None
    stopped: Event = field(default_factory=Event)  # set once no result is wanted any more
    waiting: deque[Job[Any]] = field(default_factory=deque)

    @classmethod
    def of(cls, time_limit: float | None, verbose: bool) -> "Schedule":
        """From now on."""
        return cls(time.monotonic() + (time_limit or math.inf), verbose)

    @property
    def limited(self) -> bool:
        """Whether there is a deadline."""
        return self.deadline < math.inf

    @property
    def left(self) -> float:
        """The seconds until it."""
        return 0.0 if self.stopped.is_set() else max(self.deadline - time.monotonic(), 0.0)

    def share(self, fraction: float) -> "Schedule":
        """For a part of the work that may take this fraction of the time that is left."""
        return replace(self, deadline=time.monotonic() + fraction * self.left)

    def check(self) -> None:
        """Raise `OutOfTimeError` at the deadline."""
        if not self.left:
            raise OutOfTimeError

    def submit(self, work: Callable[..., Value], *arguments: Any) -> Job[Value]:
        """Offer the work to the helpers."""
        job = Job(partial(work, *arguments), self.waiting)
        if self.helpers and not self.stopped.is_set():
            self.waiting.append(job)
            self.helpers.submit(self._help)
        return job

    def map(self, work: Callable[..., Value], arguments: Iterable[Any]) -> Iterator[Value]:
        """The results for each tuple of arguments. Closing the iterator drops what is left."""
        jobs = [self.submit(work, *one) for one in arguments]

        def results() -> Iterator[Value]:
            try:
                yield from map(Job.result, jobs)
            finally:
                for job in jobs:
                    job.cancel()

        return results()

    def say(self, message: str) -> None:
        """Tell of progress, if the user asked for it."""
        if self.verbose:
            tqdm.write(message)

    def _help(self) -> None:
        with suppress(IndexError):
            self.waiting.popleft().run()
