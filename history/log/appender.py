"""Appending one source's facts. It reads nothing but the log, and so waits for no projection."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, Engine

from history.db import locks, schema, time_partitions
from history.db.clusters import ensure_cluster, find_cluster
from history.db.locks import ClusterBusyError, Lock
from history.log import side_streams
from history.log.facts.types import (
    Cursor,
    DeadLetter,
    Event,
    Fact,
    Heartbeat,
    NodeList,
    Observation,
    Resume,
    SideFact,
    stated_ns,
)
from history.log.ordering import segments
from history.log.ordering.ordered_stream import Item, with_resumes
from history.log.ordering.stretches import Stretch
from history.log.storage import cursors, seal, sources, streams
from history.log.storage.block_merges import merge_small_blocks
from history.log.storage.blocks import Kind, PlainEntry, line_of, pack
from history.log.storage.retractions import Struck
from history.log.storage.sources import Origin, Source

_EVENT = Kind.EVENT.value
_SIDE_FACTS = (SideFact, NodeList)


@dataclass
class Tally:
    events: int = 0
    duplicate_events: int = 0
    pruned_events: int = 0  # left out, as they are from before `pruned_before_ns`
    pruned_before_ns: int = 0
    observations: int = 0
    dead_letters: int = 0
    held_times: int = 0
    clock_steps: int = 0
    unknowns: Counter[str] = field(default_factory=Counter)


class Appended(NamedTuple):
    """What one call added to the scheduler's stream, for a projection that need not read it back."""

    first_position: int
    next_position: int
    items: list[Item]
    committed: Future[None]
    side_facts: int  # how many it added to the other streams


class Appender:
    """Use it from one thread. After any exception it is spent: close it and open another."""

    def __init__(self, engine: Engine, cluster: str, origin: Origin, wait_seconds: float) -> None:
        """A cluster has one follower or push at a time, for which this waits, and any number of imports."""
        self.cluster, self.tally = cluster, Tally()
        self.source: Source | None = None  # once it has logged anything
        self._origin = origin
        self._connection = connection = locks.own_connection(engine)
        # Postgres stores one batch while the next is read.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="append")
        self._committing: Future[None] | None = None
        self._stretch: Stretch | None = None
        self._weeks: set[int] = set()
        try:
            self.cluster_id = ensure_cluster(connection, cluster)
            connection.commit()
            if origin.kind != "import" and not locks.acquire(
                connection, Lock.CURSORS, self.cluster_id, wait_seconds
            ):
                raise ClusterBusyError(cluster)
            locks.share(connection, Lock.APPENDING, self.cluster_id)
            if find_cluster(connection, cluster) != self.cluster_id:  # it was dropped meanwhile
                raise ClusterBusyError(cluster)
            self._cursors = cursors.read_cursors(connection, self.cluster_id)
            connection.commit()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._thread.shutdown()
        locks.release(self._connection)

    @property
    def connection(self) -> Connection:
        """Its own connection, once the batch under way is in."""
        if self._committing:
            self._committing.result()
        return self._connection

    def next_event_id(self, instance: str) -> int | None:
        cursor = self._cursors.get(instance)
        return cursor.next_event_id if cursor else None

    def append(
        self, facts: Sequence[Fact], dead_letters: Sequence[DeadLetter] = (), cursor: Cursor | None = None
    ) -> Appended:
        """Log what is new, in one transaction, which may still be committing when this returns."""
        connection, cluster_id = self.connection, self.cluster_id
        stream = streams.lock_stream(connection, cluster_id)
        struck = Struck(connection, cluster_id)
        kinds, side_facts = set(map(type, facts)), []
        if any(issubclass(kind, _SIDE_FACTS) for kind in kinds):
            side_facts = [fact for fact in facts if isinstance(fact, _SIDE_FACTS)]
            facts = [fact for fact in facts if not isinstance(fact, _SIDE_FACTS)]
        seal.lift_for(connection, stream, map(stated_ns, facts))
        if cursor:
            facts, cursor = self._count_unreadable(facts, cursor)
        stretch = self._stretch_for(stream, struck, cursor)
        source, first_position = stretch.source, stream.next_position
        items: list[Item] = []
        unwritten: list[Item] = []
        opened = []
        for part in _split(facts) if Resume in kinds else [facts]:
            self._write(stream, source, unwritten)  # the next part is compared with it
            if part and type(part[0]) is Resume:
                stretch.resume(connection, stream, struck, part)
            sifted = stretch.take(connection, stream, struck, part, time.time_ns())
            unwritten = sifted.items
            items += (*sifted.revisions, *unwritten)
            opened += sifted.opened
            self._count(source, unwritten, sifted.repeated_events)
            if sifted.pruned_events:
                self.tally.pruned_events += sifted.pruned_events
                self.tally.pruned_before_ns = stream.sealed_ns
        if opened:
            span = (min(each.first_ns for each in opened), max(each.first_ns for each in opened))
            near = segments.read_segments(connection, cluster_id, struck.sources, *span)
            items = list(with_resumes(items, segments.resumes(near)))
        self._append_side_facts(source, side_facts)
        source.dead_letters += len(dead_letters)
        self.tally.dead_letters += len(dead_letters)

        def commit() -> None:
            self._write(stream, source, unwritten)
            cursors.keep_dead_letters(connection, cluster_id, dead_letters)
            if cursor:
                cursors.save_cursor(connection, cluster_id, cursor)
            sources.save_source(connection, cluster_id, source)
            streams.save_stream(connection, stream)
            connection.commit()

        self.source, self._committing = source, self._thread.submit(commit)
        return Appended(first_position, stream.next_position, items, self._committing, len(side_facts))

    def _count_unreadable(self, facts: Sequence[Fact], cursor: Cursor) -> tuple[Sequence[Fact], Cursor]:
        """The fold counts the events that it got against a `Resume`'s id, and dead letters are not lost."""
        earlier = self._cursors.get(cursor.instance)
        unreadable = earlier.unreadable if earlier else 0
        if unreadable:
            facts = [
                replace(fact, event_id=fact.event_id - unreadable)
                if type(fact) is Resume and fact.event_id
                else fact
                for fact in facts
            ]
        self._cursors[cursor.instance] = replace(cursor, unreadable=unreadable + cursor.unreadable)
        return facts, self._cursors[cursor.instance]

    def _stretch_for(self, stream: streams.Stream, struck: Struck, cursor: Cursor | None) -> Stretch:
        stretch = self._stretch
        instance = cursor.instance if cursor else stretch.source.instance if stretch else None
        if (
            stretch is None
            or stretch.source.instance != instance
            or stretch.source.source_id in struck.sources
        ):
            stretch = Stretch.open(self._connection, self.cluster, stream, struck, self._origin, instance)
        self._stretch = stretch
        return stretch

    def _count(self, source: Source, items: Sequence[Item], repeated_events: int) -> None:
        events = observations = 0
        for _, _, fact, correction in items:
            if type(fact) is Event:
                events += 1
                if fact.unknowns:
                    self.tally.unknowns.update(fact.unknowns)
            else:
                observations += type(fact) is Observation
            if correction:
                self.tally.held_times += bool(correction.held_ns) and type(fact) is not Heartbeat
                self.tally.clock_steps += bool(correction.step)
        self.tally.events += events
        self.tally.duplicate_events += repeated_events
        self.tally.observations += observations
        source.events += events
        source.repeated_events += repeated_events
        source.dumps += observations

    def _write(self, stream: streams.Stream, source: Source, items: Sequence[Item]) -> None:
        entries: list[PlainEntry] = []
        times = []
        for order_ns, position, fact, correction in items:
            if type(fact) is Event:
                entries.append((order_ns, position, _EVENT, fact.line, correction, source.source_id))
                times.append(fact.timestamp_ns)
            elif fact is not None:
                entries.append((order_ns, position, *line_of(fact), correction, source.source_id))
                times.append(stated_ns(fact) or order_ns)
        if entries:
            self._prepare_weeks(entries)
            blocks = pack(stream.stream, entries, times, is_urgent=source.kind != "import")
            streams.write_blocks(self._connection, stream, blocks)
            merge_small_blocks(self._connection, stream, source, entries)

    def _prepare_weeks(self, entries: Sequence[PlainEntry]) -> None:
        """So that a projection seldom has to make one in the middle of a long transaction."""
        new = time_partitions.weeks_of([entry[0] for entry in entries]) - self._weeks
        for table in (schema.events, schema.pods) if new else ():
            time_partitions.ensure(self._connection, table, new)
        self._weeks |= new

    def _append_side_facts(self, source: Source, facts: Sequence[SideFact | NodeList]) -> None:
        by_stream: dict[str, list[SideFact | NodeList]] = {}
        for fact in facts:
            if isinstance(fact, NodeList):
                source.listed_nodes += len(fact.nodes)
            name = streams.KUBERNETES if isinstance(fact, NodeList) else fact.stream
            by_stream.setdefault(name, []).append(fact)
        for name in sorted(by_stream):
            side_streams.write_facts(self._connection, self.cluster_id, name, source, by_stream[name])


def _split(facts: Sequence[Fact]) -> Iterator[Sequence[Fact]]:
    """Each part but the first starts with a `Resume` at which something may be missing, or may come again."""
    starts = [
        at
        for at, fact in enumerate(facts)
        if type(fact) is Resume and at and not (fact.joined and _is_before(facts[at - 1], fact))
    ]
    for start, end in itertools.pairwise([0, *starts, len(facts)]):
        yield facts[start:end]


def _is_before(fact: Fact, resume: Resume) -> bool:
    return type(fact) is Event and fact.timestamp_ns < resume.timestamp_ns
