"""A scheduler's pages as checked events. A long backlog is read by a second process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from history.log.facts.types import DeadLetter, Event
from history.sources.admission import admit_event
from history.sources.scheduler.client import SchedulerClient
from history.sources.scheduler.feed import EventFeed, FeedState
from history.sources.scheduler.follower_status import FollowerStatus
from history.sources.scheduler.pages import Page
from history.sources.scheduler.poll_settings import PollSettings
from history.sources.scheduler.target import Target
from history.sources.worker import Worker, WorkerEndedError

#: A shorter backlog is read before a second process would have started.
WORKER_EVENTS = 20_000
#: All clusters are folded in one interpreter, which one worker keeps busy. More would only take memory.
_WORKERS = threading.Semaphore(1)


@dataclass(frozen=True)
class CheckedPage:
    instance: str
    start: int  # the id of the first record
    end: int
    buffer_end: int  # the id that the scheduler would give next
    asked_at: float  # on the monotonic clock, which both processes share
    fault: str | None = None  # why the answer broke off
    events: list[Event] = field(default_factory=list, repr=False)
    letters: list[DeadLetter] = field(default_factory=list, repr=False)

    @property
    def count(self) -> int:
        """Of its records, readable or not."""
        return self.end - self.start

    @property
    def is_followed_at_once(self) -> bool:
        """More is waiting, and the scheduler answers well enough to be asked for it without a pause."""
        return self.start < self.end < self.buffer_end and not self.fault

    def emptied(self) -> "CheckedPage":
        return replace(self, events=[], letters=[])


#: What a worker sends for each page: its events and dead letters, and then the rest.
_Sent = Event | DeadLetter | tuple[CheckedPage, FeedState]


class PageReader:
    def __init__(
        self,
        client: SchedulerClient,
        cursor_of: Callable[[str], int | None],
        settings: PollSettings,
        status: FollowerStatus,
    ) -> None:
        """`cursor_of` tells how far an instance was read before."""
        self._client, self._cursor_of, self._settings = client, cursor_of, settings
        self._log = status.log
        self._feed = EventFeed(client, cursor_of, settings.page_size)
        self._worker: Worker[Any, _Sent] | None = None
        self._sent: Iterator[_Sent] | None = None  # while the worker reads
        self._ending = ExitStack()
        self._may_start_worker = True

    def read(self) -> CheckedPage:
        """As `EventFeed.read`. Until a worker is ready, this process reads on, as the buffer may wrap."""
        try:
            page = self._read_by_worker() or _check(self._feed.read())
        except BaseException:
            self.close()
            raise
        if not page.is_followed_at_once:
            self.close()
        elif page.buffer_end - page.end >= WORKER_EVENTS and not self._worker:
            self._start_worker()
        return page

    def close(self) -> None:
        """End the worker. What it has read ahead is read again."""
        self._worker = self._sent = None
        self._ending.close()

    def _start_worker(self) -> None:
        if self._may_start_worker and _WORKERS.acquire(blocking=False):
            self._ending.callback(_WORKERS.release)
            try:
                self._worker = self._ending.enter_context(closing(Worker(read_backlog)))
            except OSError as error:
                self._do_without_worker(f"a second process cannot start: {error}")

    def _read_by_worker(self) -> CheckedPage | None:
        if self._worker and not self._sent and self._worker.is_ready:
            self._sent = self._worker.run(self._client.target, self._settings, self._feed.state)
        if not self._sent:
            return None
        events, letters = [], []
        try:
            for item in self._sent:
                if isinstance(item, Event):
                    events.append(item)
                elif isinstance(item, DeadLetter):
                    letters.append(item)
                else:
                    page, state = item
                    self._feed = EventFeed(self._client, self._cursor_of, self._settings.page_size, state)
                    return replace(page, events=events, letters=letters)
        except WorkerEndedError as error:
            self._do_without_worker(str(error))
        self.close()
        return None

    def _do_without_worker(self, cause: str) -> None:
        """Another would most likely meet the same limit on memory or processes."""
        self._may_start_worker = False
        self.close()
        self._log.warning("backlogs are now read by one process, which is slower", error=cause)


class _OtherInstanceError(Exception):
    """Only the first process knows how far that one was read."""


def read_backlog(target: Target, settings: PollSettings, state: FeedState) -> Iterator[_Sent]:
    """The worker's job: all pages up to the first after which a reader would pause."""

    def cursor_of(instance: str) -> int | None:
        raise _OtherInstanceError

    feed = EventFeed(SchedulerClient(target, settings.timeout_seconds), cursor_of, settings.page_size, state)
    while True:
        try:
            page = _check(feed.read())
        except _OtherInstanceError:
            return
        yield from page.events
        yield from page.letters
        page = page.emptied()
        yield page, copy(feed.state)
        if not page.is_followed_at_once:
            return


def _check(page: Page) -> CheckedPage:
    checked = CheckedPage(page.instance, page.start, page.end, page.buffer_end, page.asked_at, page.fault)
    for event_id, record in enumerate(page.records, page.start):
        try:
            event = admit_event(record)
        except ValueError as error:
            problem: str | None = str(error)
        else:
            checked.events.append(event)
            problem = event.state_error
        if problem:
            checked.letters.append(DeadLetter(f"scheduler {page.instance}", event_id, problem, record))
    return checked
