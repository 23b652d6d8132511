"""Carries one scheduler's facts to a sink, a page at a time."""

import time
from collections import deque

from history.log.facts.types import Cursor, DeadLetter, Fact, Heartbeat, Observation, Resume
from history.sources.scheduler.client import SchedulerClient, SchedulerError
from history.sources.scheduler.clock import SchedulerClock
from history.sources.scheduler.enrichment import Enricher
from history.sources.scheduler.follower_status import FollowerStatus
from history.sources.scheduler.page_reader import CheckedPage, PageReader
from history.sources.scheduler.poll_settings import PollSettings, retry_seconds
from history.sources.sink import Sink

#: A reader that never quite catches up still brings the tables up to date this often.
_FLUSH_SECONDS = 10


def spare_seconds(before: CheckedPage, page: CheckedPage, now: float) -> float:
    """For how long a reader may pause, and still take twice as many events as the scheduler sends."""
    seconds_an_event = (page.asked_at - before.asked_at) / max(page.buffer_end - before.buffer_end, 1)
    return max(0, page.asked_at + page.count / 2 * seconds_an_event - now)


class EventPoller:
    def __init__(
        self, client: SchedulerClient, sink: Sink, settings: PollSettings, status: FollowerStatus
    ) -> None:
        self._client, self._sink, self._settings, self._status = client, sink, settings, status
        self._pages = PageReader(client, self._cursor_of, settings, status)
        self._clock = SchedulerClock()
        self._enricher: Enricher | None = None
        self._instance: str | None = None
        self._next_id = 0
        self._resume: Resume | None = None  # waits for a fact to take its time from
        self._marks: deque[tuple[int, float]] = deque()  # where the buffer ended, and when
        self._current_at = float("-inf")  # all that the scheduler had sent by then is appended
        self._timed_at = time.monotonic()  # when the log last learnt the scheduler's time
        self._unflushed_at: float | None = None
        self._last_page: CheckedPage | None = None  # without its events
        self.spare_seconds = 0.0

    def step(self) -> float:
        """Store the next page, and return the seconds to wait. The sink's errors pass through."""
        self.spare_seconds = 0.0
        try:
            page = self._pages.read()
        except SchedulerError as error:
            self._status.fail("cannot read events", str(error))
            self._flush()
            return retry_seconds(self._status.failures)
        if page.fault:
            self._status.warn("a page of events broke off", page.fault)
        enricher = self._enricher if page.instance == self._instance else None
        self._store(page, enricher or self._meet(page))
        if enricher and self._last_page:
            self.spare_seconds = spare_seconds(self._last_page, page, time.monotonic())
        self._last_page = page.emptied()
        caught_up = page.end >= page.buffer_end
        if caught_up or time.monotonic() - (self._unflushed_at or page.asked_at) > _FLUSH_SECONDS:
            self._flush()
        self._status.polled_at, self._status.lag_events = page.asked_at, page.buffer_end - page.end
        self._status.current_at = max(self._status.current_at, self._current_at)
        self._status.recover()
        if not page.is_followed_at_once:
            return max(page.asked_at + self._settings.poll_seconds - time.monotonic(), 0)
        return 0

    def close(self) -> None:
        self._pages.close()
        if self._enricher:
            self._enricher.close()

    def _cursor_of(self, instance: str) -> int | None:
        self._flush()
        return self._sink.next_event_id(instance)

    def _flush(self) -> None:
        if self._unflushed_at is not None:
            self._sink.flush()
            self._unflushed_at = None

    def _meet(self, page: CheckedPage) -> Enricher:
        """Turn to another instance. What was asked of the last one may have been answered by this one."""
        cursor = self._cursor_of(page.instance)
        self._next_id, self._clock, self._resume = cursor or 0, SchedulerClock(), None
        if cursor is None:
            self._resume = Resume(0, page.instance, fresh=page.start == 0, event_id=page.start)
        elif self._instance is not None:
            self._status.warn("an earlier scheduler instance is back", "only one may be behind the URL")
            self._resume = Resume(0, page.instance)
        else:
            self._clock.hear(self._sink.observed_ns or 0, float("-inf"), time.monotonic())
        self._status.log.info("following", instance=page.instance, next_event_id=page.start)
        self._instance = page.instance
        self._marks.clear()
        if self._enricher:
            self._enricher.close()
        self._enricher = Enricher(self._client, self._settings, self._clock, self._status)
        return self._enricher

    def _store(self, page: CheckedPage, enricher: Enricher) -> None:
        if page.start > self._next_id:
            self._status.log.warning(
                "events left the scheduler's buffer unread: raise event.ringBufferCapacity",
                events_lost=page.start - self._next_id,
            )
            self._resume = Resume(0, page.instance, event_id=page.start)
            self._clock.miss_events()
            enricher.repair()
        events, letters = page.events, list(page.letters)
        if letters:
            self._status.log.warning(
                "dead letters", count=len(letters), event_id=letters[0].line, reason=letters[0].reason
            )
        heard = self._clock.hear_events(events, self._current_at)
        enricher.notice(events)
        self._advance(page)
        answers = list(enricher.collect(self._current_at))
        observations = [answer for answer in answers if isinstance(answer, Observation)]
        letters += [answer for answer in answers if isinstance(answer, DeadLetter)]
        facts: list[Fact] = [*heard, *(answer for answer in answers if not isinstance(answer, DeadLetter))]
        if self._resume and (events or observations):
            self._resume.timestamp_ns = (events or observations)[0].timestamp_ns
            self._resume.fresh &= bool(events)
            if self._resume.event_id is not None:
                self._resume.event_id = page.start
            facts.insert(0, self._resume)
            self._resume = None
        if events:
            self._timed_at = page.asked_at
        elif self._heartbeat_is_due(page):
            self._timed_at = page.asked_at
            facts.append(Heartbeat(self._clock.at(page.asked_at)))
        if facts or letters:
            cursor = Cursor(page.instance, page.end, page.count - len(events))
            self._sink.append(facts, dead_letters=letters, cursor=cursor)
            self._unflushed_at = self._unflushed_at or time.monotonic()
        enricher.plan()

    def _advance(self, page: CheckedPage) -> None:
        self._next_id = page.end
        self._marks.append((page.buffer_end, page.asked_at))
        while self._marks and self._marks[0][0] <= page.end:
            self._current_at = self._marks.popleft()[1]

    def _heartbeat_is_due(self, page: CheckedPage) -> bool:
        quiet = (
            page.end >= page.buffer_end and page.asked_at - self._timed_at >= self._settings.heartbeat_seconds
        )
        return quiet and self._resume is None and self._clock.heard_ns > 0
