"""Each queue's use against its guarantee and its maximum."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from operator import attrgetter
from typing import Any

from sqlalchemy import and_, select

from history.db.schema import partitions, queue_versions, queues
from history.errors import NotFoundError
from history.queries.core import units
from history.queries.core.base import Result, Row, Window
from history.queries.core.question import answers
from history.queries.core.reader import Reader
from history.queries.measures.budget import check_rows, check_sums
from history.queries.measures.levels import queue_levels
from history.queries.measures.periods import Periods
from history.queries.measures.scope import Grouping, Scope, in_order, resolve_ids, words
from history.queries.parameters.totals import Quotas
from history.queries.reports.blocked_time import Blocking
from history.queries.reports.frame import Frame
from history.usage.spans import held_at_once
from history.usage.sweep import Integers, Levels, size_ns
from history.usage.versions import version_spans
from history.wording import counted

_COLUMNS = (
    *("cluster", "partition", "queue", "queue_id", "resource", "unit", "mean_used", "peak_used"),
    *("guaranteed", "maximum", "seconds_over_guarantee", "seconds_at_limit", "seconds_blocked", "seconds"),
    "seconds_blocked_on_resource",
)


@dataclass(slots=True)
class _Piece:
    """A queue's use of a resource over a span in which neither the period nor the limits change."""

    period: int
    from_ns: int
    until_ns: int
    guaranteed: int | None
    maximum: int | None
    used: int = 0
    peak: int = 0
    over_ns: int = 0
    full_ns: int = 0

    def add(self, sizes: Integers, lengths_ns: Integers) -> None:
        self.used += size_ns(sizes, lengths_ns)
        self.peak = max(self.peak, int(sizes.max()))
        if self.guaranteed is not None:
            self.over_ns += int(lengths_ns @ (sizes > self.guaranteed))
        if self.maximum is not None:  # an empty queue is not at a maximum of 0
            self.full_ns += int(lengths_ns @ (sizes >= max(self.maximum, 1)))


@answers(Quotas)
def quotas(reader: Reader, asked: Quotas) -> Result:
    """A row for each period, queue and limited resource. A queue's use includes that of those below it.

    A queue that is named has rows for all that it used.
    `guaranteed` and `maximum` are those in force at the period's end.
    """
    filters = {**(asked.filters or {}), **({"queue": [asked.queue_id]} if asked.queue_id else {})}
    grouping = Grouping.of((), filters, choices=("cluster", "partition", "queue"))
    resources = words(asked.resources)
    frame = Frame(reader, "quotas", grouping, asked)
    if asked.queue_id and not any(
        resolve_ids(reader, each, queues, [asked.queue_id]) for each in frame.clusters
    ):
        raise NotFoundError(f"no queue has the id {asked.queue_id!r}: `yk-history queues` lists them")
    frame.notes += reader.notes_on_queues()
    rows: list[tuple[int, Row]] = []
    for scope in frame.scopes():
        if not (window := scope.cluster.observed(frame.periods.window)).empty:
            tree = _Tree(scope, window, frame.periods, resources, subtrees=not asked.queue_id)
            rows += tree.rows()
            if tree.undescribed:
                frame.notes.append(
                    f"The limits of {counted(tree.undescribed, 'queue')} of {scope.cluster.name} "
                    "were never seen."
                )
    if any(row["seconds_blocked_on_resource"] is None for _, row in rows):
        frame.notes.append(
            "The scheduler did not say which resource some blocked requests lacked, so that time is unknown "
            "for each resource that they asked for."
        )
    if frame.observed and not rows:
        frame.notes.append("No queue that matches had a guarantee or a maximum in this window.")
    return frame.result(_COLUMNS, [row for _, row in sorted(rows, key=lambda each: each[0])])


class _Tree:
    """The chosen queues of one cluster."""

    def __init__(
        self, scope: Scope, window: Window, periods: Periods, resources: Sequence[str], *, subtrees: bool
    ) -> None:
        self._scope, self._window, self._periods, self._resources = scope, window, periods, resources
        reader, cluster = scope.reader, scope.cluster
        same_partition = and_(partitions.c.cluster_id == cluster.id, partitions.c.id == queues.c.partition_id)
        listed = scope.shared().matching(
            select(queues.c.id.label("queue_id"), queues.c.path.label("queue"), partitions.c.name)
            .add_columns(queues.c.parent_id, queues.c.partition_id, queues.c.start_ns)
            .outerjoin(partitions, same_partition)
            .where(queues.c.cluster_id == cluster.id)
        )
        self._queues = {row.queue_id: row for row in reader.execute(select(listed))}
        asked = scope.grouping.filters.get("queue", ())
        self._named = {id for id, row in self._queues.items() if row.queue in asked}
        self._named.update(resolve_ids(reader, cluster, queues, asked))
        spans = version_spans(queues, queue_versions, cluster.id, window.start_ns, window.end_ns).subquery()
        self._versions: dict[str, list[Any]] = defaultdict(list)
        for span in reader.execute(select(spans).order_by(spans.c.from_ns)):
            if span.id in self._queues and (subtrees or span.id in self._named):
                self._versions[span.id].append(span)
        self._pieces: dict[tuple[str, str], list[_Piece]] = {}
        self._piece_count = self._row_count = 0
        unlimited = set(self._versions)
        for id, versions in self._versions.items():
            for version in versions:
                for resource in {**(version.guaranteed_resource or {}), **(version.max_resource or {})}:
                    self._watch(id, resource)
                    unlimited.discard(id)
        self.undescribed = sum(not any(each.described for each in self._versions[id]) for id in unlimited)

    def rows(self) -> Iterator[tuple[int, Row]]:
        if not self._pieces and not self._named:
            return
        queue_levels(self._scope, held_at_once, self._window, self._upward, self._is_wanted, self._add)
        blocking = Blocking(self._scope, self._window, self._periods, self._upward)
        for id, resource in sorted(self._pieces, key=self._place):
            queue, by_period = self._queues[id], defaultdict(list)
            names = {"cluster": self._scope.cluster.name, "partition": queue.name, "queue": queue.queue}
            names |= {"queue_id": id, "resource": resource, "unit": units.unit_of(resource).size}
            for piece in self._pieces[id, resource]:
                by_period[piece.period].append(piece)
            for period, pieces in by_period.items():
                figures = _figures(
                    resource, pieces, blocking.total_ns(id, period), blocking.on_ns(id, period, resource)
                )
                yield period, self._periods.label(period) | names | figures

    def _place(self, gauge: tuple[str, str]) -> tuple[Any, ...]:
        queue = self._queues[gauge[0]]
        return in_order([queue.name]), queue.queue.split("."), queue.start_ns, gauge

    def _watch(self, id: str, resource: str) -> None:
        if (id, resource) not in self._pieces and (not self._resources or resource in self._resources):
            pieces = self._pieces[id, resource] = [
                _Piece(
                    *piece,
                    (span.guaranteed_resource or {}).get(resource),
                    (span.max_resource or {}).get(resource),
                )
                for span in self._versions[id]
                for piece in self._periods.pieces(span.from_ns, span.until_ns)
            ]
            self._piece_count += len(pieces)
            self._row_count += len({piece.period for piece in pieces})
            check_sums(self._scope.reader, self._piece_count)
            check_rows(self._scope.reader, self._row_count)

    def _upward(self, id: str | None) -> Iterator[str]:
        """A queue and those above it, as far as they are reported on."""
        while id in self._queues:
            if id in self._versions:
                yield id
            id = self._queues[id].parent_id

    def _is_wanted(self, id: str, resource: str) -> bool:
        is_chosen = not self._resources or resource in self._resources
        return (id, resource) in self._pieces or (id in self._named and is_chosen)

    def _add(self, id: str, resource: str, levels: Levels) -> None:
        self._watch(id, resource)
        pieces, window = self._pieces[id, resource], Window(*levels.span)
        first = bisect_right(pieces, window.start_ns, key=attrgetter("until_ns"))
        for piece in pieces[first : bisect_left(pieces, window.end_ns, key=attrgetter("from_ns"))]:
            piece.add(*levels.within(piece.from_ns, piece.until_ns))


def _figures(resource: str, pieces: Sequence[_Piece], blocked_ns: int, on_resource_ns: int | None) -> Row:
    def size(amount: int | None) -> Decimal | None:
        return None if amount is None else units.size(resource, amount)

    span_ns = sum(piece.until_ns - piece.from_ns for piece in pieces)
    return {
        "mean_used": units.mean_size(resource, sum(piece.used for piece in pieces), span_ns),
        "peak_used": size(max(piece.peak for piece in pieces)),
        "guaranteed": size(pieces[-1].guaranteed),
        "maximum": size(pieces[-1].maximum),
        "seconds_over_guarantee": units.seconds(sum(piece.over_ns for piece in pieces)),
        "seconds_at_limit": units.seconds(sum(piece.full_ns for piece in pieces)),
        "seconds_blocked": units.seconds(blocked_ns),
        "seconds": units.seconds(span_ns),
        "seconds_blocked_on_resource": None if on_resource_ns is None else units.seconds(on_resource_ns),
    }
