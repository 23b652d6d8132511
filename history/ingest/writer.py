"""Where a source's facts go: into the log, and then on to the projections, which the log never waits for."""

import time
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Protocol, Self

from sqlalchemy import Engine

from history.db.rule_versions import VERSIONS
from history.log.appender import Appended, Appender
from history.log.facts.types import Cursor, DeadLetter, Fact
from history.log.storage import sources
from history.log.storage.sources import Origin
from history.log.storage.streams import read_stream
from history.projections.positions import read_position
from history.projections.runner import Projector

#: A follower makes way within a second or two, unless it is folding again.
_MAKE_WAY_SECONDS = 3.0
_LOOK_SECONDS = 0.1
_BULK_SIDE_FACTS = 10_000


class Projecting(Protocol):
    def take(self, appended: Appended) -> None: ...

    def flush(self) -> None: ...

    def close(self) -> None: ...


class InlineProjector:
    """Projects on the caller's thread, if no other process does."""

    def __init__(
        self, engine: Engine, cluster_id: int, wait_seconds: float, *, may_rebuild: bool = True
    ) -> None:
        self.has_refolded = self.is_behind = False
        self._engine, self._cluster_id = engine, cluster_id
        self._wait_seconds, self._may_rebuild = wait_seconds, may_rebuild
        self._has_late_facts = False
        self._projector: Projector | None = None
        try:
            if projector := self._acquire(min(wait_seconds, _MAKE_WAY_SECONDS)):
                projector.catch_up()
                projector.has_refolded = False
        except BaseException:
            self.close()
            raise

    def _acquire(self, wait_seconds: float) -> Projector | None:
        projector = self._projector = self._projector or Projector.acquire(
            self._engine, self._cluster_id, wait_seconds
        )
        if projector and projector.is_outdated and not self._may_rebuild:
            self.close()
        return self._projector

    def take(self, appended: Appended) -> None:
        """Late facts wait for `flush`, so that what comes after them is folded again only once."""
        if not self._projector or self._has_late_facts:
            return
        # Many side facts are projected now, while the worker reads the next, and not all at the end.
        if not self._projector.take([appended]) or appended.side_facts >= _BULK_SIDE_FACTS:
            appended.committed.result()
            self._has_late_facts = not self._projector.catch_up(in_order_only=True)

    def flush(self) -> None:
        """All that was appended is committed."""
        deadline = time.monotonic() + self._wait_seconds
        with self._engine.connect() as connection:
            logged = {
                name: read_stream(connection, self._cluster_id, name).next_position for name in VERSIONS
            }
        while not self._acquire(min(_MAKE_WAY_SECONDS, deadline - time.monotonic())):
            with self._engine.connect() as connection:
                reached = {name: read_position(connection, self._cluster_id, name) for name in logged}
            self.is_behind = any(reached[name].position < position for name, position in logged.items())
            if not self.is_behind or time.monotonic() >= deadline:
                return
            time.sleep(_LOOK_SECONDS)  # the lock may be free while the tables wait for a rebuild
        assert self._projector
        self._projector.catch_up()
        self.has_refolded |= self._projector.has_refolded
        self._has_late_facts = self.is_behind = False

    def close(self) -> None:
        if self._projector:
            self._projector.close()
            self._projector = None


class ClusterWriter:
    """Use it from one thread. After any exception, close it and open another."""

    def __init__(
        self,
        engine: Engine,
        cluster: str,
        origin: Origin,
        *,
        wait_seconds: float = 60,
        projecting: Callable[[int], Projecting] | None = None,
    ) -> None:
        """`projecting` is given the cluster's number. Without it, the projections are made inline."""
        self.appender = Appender(engine, cluster, origin, wait_seconds)
        self.cluster, self.cluster_id, self.tally = cluster, self.appender.cluster_id, self.appender.tally
        try:
            self.projecting = (
                projecting(self.cluster_id)
                if projecting
                else InlineProjector(engine, self.cluster_id, wait_seconds)
            )
        except BaseException:
            self.appender.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if kind is None:
                self.flush()
        finally:
            self.close()

    def close(self) -> None:
        try:
            self.appender.close()
        finally:
            self.projecting.close()

    @property
    def observed_ns(self) -> int | None:
        """The scheduler's time, as it was last stated to a follower or in a push."""
        connection = self.appender.connection
        earlier = sources.live_sources(connection, self.cluster_id)
        newest_ns = read_stream(connection, self.cluster_id).newest_ns
        connection.commit()
        return (earlier[0].bookkeeping.clock.stated_ns if earlier else min(newest_ns, time.time_ns())) or None

    def next_event_id(self, instance: str) -> int | None:
        return self.appender.next_event_id(instance)

    def append(
        self, facts: Sequence[Fact], *, dead_letters: Sequence[DeadLetter] = (), cursor: Cursor | None = None
    ) -> None:
        self.projecting.take(self.appender.append(facts, dead_letters, cursor))

    def flush(self) -> None:
        _ = self.appender.connection
        self.projecting.flush()
