"""A scheduler's events in the order of their ids, across its restarts and the faults of its ring buffer."""

import time
from collections.abc import Callable
from dataclasses import replace

from history.sources.scheduler.client import SchedulerClient, SchedulerError
from history.sources.scheduler.pages import MAX_PAGE_BYTES, Page, read_page

#: No scheduler is expected to cap its pages below this, until one is seen to.
_SMALL_PAGE = 100
_MAX_TRIES = 12


class EventFeed:
    def __init__(
        self, client: SchedulerClient, cursor_of: Callable[[str], int | None], page_size: int
    ) -> None:
        """`cursor_of` tells how far an instance was read before."""
        self._client = client
        self._cursor_of = cursor_of
        self._page_size = page_size
        self._instance: str | None = None
        self._next = 0
        self._count = min(page_size, 5 * _SMALL_PAGE)  # until the size of a record is known
        self._ceiling = page_size
        self._proven = _SMALL_PAGE  # the scheduler's cap is at least this
        self._held: Page | None = None

    def read(self) -> Page:
        """The next page, perhaps empty. It starts past the last one's end if the buffer has moved on."""
        for _ in range(_MAX_TRIES):
            self._held = self._held or self._find()
            if page := self._confirm(self._held):
                self._next = page.end
                return page
        raise SchedulerError(f"{self._client.target.url} gives different events for the same id")

    def _find(self) -> Page:
        start, margin = self._next, 0
        for _ in range(_MAX_TRIES):
            page = self._fetch(start, self._count if self._instance else 1)
            if page.instance != self._instance:
                self._next = self._cursor_of(page.instance) or 0
                self._instance, margin = page.instance, 0
                if start != self._next:
                    start = max(self._next, page.lowest)
                    continue
            if start > page.buffer_end:
                raise SchedulerError(
                    f"{self._client.target.url} has sent events only up to {page.highest}, "
                    f"but instance {page.instance} was already read up to {start - 1}"
                )
            if start >= page.lowest:
                return page
            # A full buffer drops its oldest event for each new one. After a miss, aim ahead of that.
            if start != self._next:
                margin = 2 * (margin + page.lowest - start)
            start = min(page.lowest + margin, page.highest)
        raise SchedulerError(
            f"{self._client.target.url} changes faster than it can be read: "
            "check that one scheduler is behind the URL, and raise event.ringBufferCapacity"
        )

    def _confirm(self, page: Page) -> Page | None:
        """The page, once its ids are certain; None if it has to be asked for again.

        A wrapped buffer may add its newest records to a page. They follow the first `count`, or fewer
        if the scheduler caps its pages. So the next page is asked for one id early, and has to agree.
        """
        if page.end == page.buffer_end:
            self._ceiling = self._page_size
        if page.lowest == 0 or page.end == page.buffer_end or len(page.records) <= 1:
            self._held = None
            return page
        following = self._fetch(page.end - 1, self._count + 1)
        self._held = None
        if following.instance != page.instance or not following.records:
            return page.first(self._proven)
        if following.records[0] != page.records[-1]:
            self._count = self._ceiling = len(page.records) // 2
            self._proven = 1
            return None
        self._proven = max(self._proven, len(page.records))
        if len(following.records) > 1:
            self._held = replace(following, start=page.end, records=following.records[1:])
        return page

    def _fetch(self, start: int, count: int) -> Page:
        page = read_page(self._client, start, count, time.monotonic())
        if page.records and count > 1:
            mean_size = sum(map(len, page.records)) // len(page.records)
            self._count = max(1, min(self._ceiling, MAX_PAGE_BYTES * 3 // 4 // mean_size))
        return page
