"""The time partitions of the big tables. Each is a week from Monday in UTC, or several where facts are few.

A query locks every partition that it cannot rule out, with all its indexes, so their number must follow
the amount of history and not the calendar.
"""

import re
import threading
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, Table, TextClause, func, select, text

from history.db.schema import DAY_NS, OPEN_NS, SCHEMA, blocks, events, pods

WEEK_NS = 7 * DAY_NS
FACTS_A_PARTITION = 10_000_000
_MOST_WEEKS = 26
#: A partition is at most this many times as wide as the one before, in case the quiet does not last.
_GROWTH = 4
_FIRST_MONDAY_NS = 4 * DAY_NS
_CREATION_LOCK = 0x796B68_7765656B
#: Clusters reach a week together, and would each take a connection only to wait for that lock.
_CREATING = threading.Lock()
#: The numbers that mostly rise as rows are added, and the times behind the public views' `…_at` columns.
_RANGES = {
    events: (("position", "timestamp_ns"), ("timestamp_ns",)),
    pods: (("start_ns", "end_ns"), ("requested_ns", "start_ns", "end_ns")),
}
#: A follower's blocks are written again when they are merged, and by default could leave a fifth unused.
_OFTEN_VACUUMED = "WITH (autovacuum_vacuum_scale_factor = 0.02)"
#: On Citus, attaching waits for every transaction that has written to the table, even for our own.
_WOULD_BLOCK_CITUS = text("""
    SELECT to_regclass('pg_dist_partition') IS NOT NULL AND EXISTS (
        SELECT FROM pg_locks
        WHERE pid = pg_backend_pid() AND relation = CAST(:parent AS regclass) AND mode <> 'AccessShareLock'
    )
""")
_PARTITIONS = text("""
    SELECT relname FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid
    WHERE inhparent = CAST(:parent AS regclass)
""")
#: Also those that are newer than the transaction's snapshot. It locks them all.
_PARTITIONS_NOW = text("SELECT relid::text FROM pg_partition_tree(CAST(:parent AS regclass)) WHERE level = 1")
_NAME = re.compile(r".*_(?:open|(?P<day>\d{8})(?:_(?P<weeks>\d+)w)?)")


class Span(NamedTuple):
    start_ns: int
    weeks: int

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.weeks * WEEK_NS

    def name(self, table: Table) -> str:
        if self == OPEN:
            return f"{SCHEMA}.{table.name}_open"
        day = datetime.fromtimestamp(self.start_ns // 10**9, UTC)
        return f"{SCHEMA}.{table.name}_{day:%Y%m%d}" + (f"_{self.weeks}w" if self.weeks > 1 else "")


#: Holds the pods that have not ended.
OPEN = Span(OPEN_NS, 1)


def week_of(at_ns: int) -> int:
    return at_ns if at_ns == OPEN_NS else at_ns - (at_ns - _FIRST_MONDAY_NS) % WEEK_NS


def weeks_of(times_ns: Sequence[int]) -> set[int]:
    ends = {week_of(min(times_ns)), week_of(max(times_ns))}
    return ends if len(ends) == 1 else set(map(week_of, times_ns))


def ensure(connection: Connection, table: Table, times_ns: Iterable[int]) -> set[Span]:
    """Make the partitions that rows of these times need, and return all that they lie in."""
    spans, needed = stored(connection, table), set()
    for week_ns in sorted({week_of(at_ns) for at_ns in times_ns}):
        if (span := _holding(spans, week_ns)) is None:
            spans.append(span := _make(connection, table, week_ns))
        needed.add(span)
    return needed


def stored(connection: Connection, table: Table, listing: TextClause = _PARTITIONS) -> list[Span]:
    names = connection.scalars(listing, {"parent": table.fullname})
    return sorted(_span_of(found) for name in names if (found := _NAME.fullmatch(name)))


def _holding(spans: list[Span], week_ns: int) -> Span | None:
    return next((span for span in spans if span.start_ns <= week_ns < span.end_ns), None)


def _make(connection: Connection, table: Table, week_ns: int) -> Span:
    if connection.scalar(_WOULD_BLOCK_CITUS, {"parent": table.fullname}):
        return _attach(connection, table, week_ns, _PARTITIONS_NOW)
    # Attaching keeps every other writer from doing so until the commit, which may be hours away.
    with _CREATING, connection.engine.begin() as short:
        short.execute(text("SET TRANSACTION ISOLATION LEVEL READ COMMITTED"))
        span = _attach(short, table, week_ns, _PARTITIONS)
    connection.execute(text(f"LOCK TABLE {span.name(table)} IN ROW EXCLUSIVE MODE"))  # to see it
    return span


def _attach(connection: Connection, table: Table, week_ns: int, listing: TextClause) -> Span:
    connection.execute(select(func.pg_advisory_xact_lock(_CREATION_LOCK)))  # clusters reach a week together
    spans = stored(connection, table, listing)
    if span := _holding(spans, week_ns):
        return span
    span = OPEN if week_ns == OPEN_NS else Span(week_ns, _weeks(connection, spans, week_ns))
    # Attaching, unlike CREATE TABLE ... PARTITION OF, waits for no reader and blocks none.
    name, bounds = span.name(table), f"FROM ({week_ns}) TO ({'MAXVALUE' if span == OPEN else span.end_ns})"
    storage = _OFTEN_VACUUMED if table is blocks else ""
    connection.execute(text(f"CREATE TABLE {name} (LIKE {table.fullname} INCLUDING DEFAULTS) {storage}"))
    connection.execute(text(f"ALTER TABLE {table.fullname} ATTACH PARTITION {name} FOR VALUES {bounds}"))
    if table in _RANGES and span != OPEN:  # that one is small, and each of its rows would change the index
        _index_ranges(connection, name, *_RANGES[table])
    return span


def _index_ranges(connection: Connection, name: str, numbers: Iterable[str], times: Iterable[str]) -> None:
    # Several ranges for each run of pages, or one long pod would make its neighbours match for weeks.
    keys = ", ".join(
        [f"{column} int8_minmax_multi_ops" for column in numbers]
        + [f"history.to_time({column}) timestamptz_minmax_multi_ops" for column in times]
    )
    index, options = f"{name}_ranges_idx", "autosummarize = on, pages_per_range = 32"
    connection.execute(
        text(
            f"CREATE INDEX {index.removeprefix(f'{SCHEMA}.')} ON {name} USING brin ({keys}) WITH ({options})"
        )
    )
    # It starts with a summary of the first pages, which each row would then have to rewrite.
    connection.execute(text(f"SELECT brin_desummarize_range('{index}', 0)"))


def _weeks(connection: Connection, spans: list[Span], week_ns: int) -> int:
    """As many as would fill it, at the rate at which all clusters logged during the one before."""
    before = max((span for span in spans if span.start_ns < week_ns), default=None)
    if before is None:
        return 1
    during = (blocks.c.last_order_ns >= before.start_ns, blocks.c.last_order_ns < before.end_ns)
    facts: int | None = connection.scalar(select(func.sum(blocks.c.fact_count)).where(*during))
    filling = FACTS_A_PARTITION * before.weeks // (facts or 1)
    room = ((span.start_ns - week_ns) // WEEK_NS for span in spans if span.start_ns > week_ns)
    return max(1, min(filling, _GROWTH * before.weeks, _MOST_WEEKS, *room))


def _span_of(name: re.Match[str]) -> Span:
    if name["day"] is None:
        return OPEN
    midnight = datetime.strptime(name["day"], "%Y%m%d").replace(tzinfo=UTC)
    return Span(int(midnight.timestamp()) * 10**9, int(name["weeks"] or 1))
