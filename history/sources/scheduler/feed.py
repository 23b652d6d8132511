"""A scheduler's events in the order of their ids, across its restarts and the faults of its ring buffer."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from history.sources.scheduler.client import SchedulerClient, SchedulerError
from history.sources.scheduler.pages import MAX_PAGE_BYTES, Page, read_page

#: No scheduler is expected to cap its pages below this, until one is seen to.
_SMALL_PAGE = 100
_MAX_TRIES = 12


@dataclass
class FeedState:
    """Where a feed is, and what it has learnt of the scheduler's pages. Another feed can go on from it."""

    count: int  # of records to ask for
    ceiling: int  # the most that `count` may become
    proven: int = _SMALL_PAGE  # the scheduler's cap is at least this
    instance: str | None = None
    next_id: int = 0


class EventFeed:
    def __init__(
        self,
        client: SchedulerClient,
        cursor_of: Callable[[str], int | None],
        page_size: int,
        state: FeedState | None = None,
    ) -> None:
        """`cursor_of` tells how far an instance was read before."""
        self._client = client
        self._cursor_of = cursor_of
        self._page_size = page_size
        # Pages are small until the size of a record is known.
        self.state = state or FeedState(count=min(page_size, 5 * _SMALL_PAGE), ceiling=page_size)
        self._held: Page | None = None

    def read(self) -> Page:
        """The next page, perhaps empty. It starts past the last one's end if the buffer has moved on."""
        for _ in range(_MAX_TRIES):
            self._held = self._held or self._find()
            if page := self._confirm(self._held):
                self.state.next_id = page.end
                return page
        raise SchedulerError(f"{self._client.target.url} gives different events for the same id")

    def _find(self) -> Page:
        state = self.state
        start, margin = state.next_id, 0
        for _ in range(_MAX_TRIES):
            page = self._fetch(start, state.count if state.instance else 1)
            if page.instance != state.instance:
                state.next_id = self._cursor_of(page.instance) or 0
                state.instance, margin = page.instance, 0
                if start != state.next_id:
                    start = max(state.next_id, page.lowest)
                    continue
            if start > page.buffer_end:
                raise SchedulerError(
                    f"{self._client.target.url} has sent events only up to {page.highest}, "
                    f"but instance {page.instance} was already read up to {start - 1}"
                )
            if start >= page.lowest:
                return page
            # A full buffer drops its oldest event for each new one. After a miss, aim ahead of that.
            if start != state.next_id:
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
        state = self.state
        if page.end == page.buffer_end:
            state.ceiling = self._page_size
        if page.lowest == 0 or page.end == page.buffer_end or len(page.records) <= 1:
            self._held = None
            return page
        following = self._fetch(page.end - 1, state.count + 1)
        self._held = None
        if following.instance != page.instance or not following.records:
            return page.first(state.proven)
        if following.records[0] != page.records[-1]:
            state.count = state.ceiling = len(page.records) // 2
            state.proven = 1
            return None
        state.proven = max(state.proven, len(page.records))
        if len(following.records) > 1:
            self._held = replace(following, start=page.end, records=following.records[1:])
        return page

    def _fetch(self, start: int, count: int) -> Page:
        page = read_page(self._client, start, count, time.monotonic())
        if page.records and count > 1:
            mean_size = sum(map(len, page.records)) // len(page.records)
            self.state.count = max(1, min(self.state.ceiling, MAX_PAGE_BYTES * 3 // 4 // mean_size))
        return page
