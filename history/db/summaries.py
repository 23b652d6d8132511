"""What the reports need of each day's closed pods, so that a long window does not read them one by one.

A summary is of the pods that *closed* on a day, whenever they ran: an open pod, which keeps changing, is in
none. Each statement here sums the rows that a question would otherwise read, by the same rules.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Select, Table, exists, func, literal, select

from history.db import endings, holdings, kept_dimensions, measured, runs, schema, spans
from history.db.holdings import Value
from history.db.schema import DAY_NS, OPEN_NS, kubernetes_pods, pods, summary_keys

#: The columns of a key, in the order in which its id hashes them.
KEY_COLUMNS = tuple(str(column.name) for column in summary_keys.c if not column.primary_key)
TABLES = (
    schema.summed_holdings,
    schema.summed_use,
    schema.summed_endings,
    schema.summed_runs,
    schema.packed_spans,
    schema.unmatched_pods,
)
_DAYS = ("closed_day_ns", "day_ns")


def read_until(connection: Connection, cluster_id: int) -> int:
    table = schema.summarized.c
    return connection.scalar(select(table.until_ns).where(table.cluster_id == cluster_id)) or 0


def first_day(pods_from_ns: int) -> int:
    """A day of which `prune` has taken any pods has no summary."""
    return pods_from_ns + -pods_from_ns % DAY_NS


def statements(
    cluster_id: int, kept: Iterable[str], first_ns: int, start_ns: int, end_ns: int
) -> Iterable[tuple[Table, Select[Any]]]:
    """For the pods that closed between two midnights, of which none began before `first_ns`.

    The columns are named as the table's, but a key is given by its own columns.
    """
    closed = (pods.c.cluster_id == cluster_id, pods.c.closed_ns >= start_ns, pods.c.closed_ns < end_ns)
    closed_day, further = _day_of(pods.c.closed_ns).label("closed_day_ns"), kept_dimensions.further(kept)

    def of_closed(rows: Select[Any]) -> Select[Any]:
        return rows.add_columns(closed_day, further).where(*closed)

    held = of_closed(holdings.holdings(0, OPEN_NS))
    yield schema.summed_holdings, _holdings(held)
    yield schema.summed_use, _use(held, cluster_id, first_ns, end_ns)
    yield schema.summed_endings, _endings(of_closed(endings.of_pods()))
    yield schema.summed_runs, _runs(of_closed(runs.pods_of_runs(cluster_id, 0, OPEN_NS)))
    for is_asked, chosen in enumerate((spans.held, spans.asked)):
        found = chosen(cluster_id, 0, OPEN_NS).add_columns(closed_day).where(*closed)
        yield schema.packed_spans, _spans(found, is_asked=bool(is_asked))
    yield schema.unmatched_pods, _unmatched(cluster_id, start_ns, end_ns)


def _day_of(ns: Value) -> ColumnElement[int]:
    return ns - ns % DAY_NS


def _holdings(held: Select[Any]) -> Select[Any]:
    rows = held.add_columns(endings.IS_TOLD_LAST.label("is_told"), endings.IS_OOM_KILLED.label("killed"))
    pod = rows.subquery().c
    series = func.generate_series(_day_of(pod.from_ns), pod.until_ns - 1, literal(DAY_NS, BigInteger))
    days = select(*pod, series.label("day_ns")).subquery().c
    next_ns = days.day_ns + DAY_NS
    is_last = days.is_told & (days.until_ns <= next_ns)
    cell = days[*_DAYS, *KEY_COLUMNS, "application_id", "resource_map_id", "estimated"]
    return select(
        *cell,
        func.sum(func.least(days.until_ns, next_ns) - func.greatest(days.from_ns, days.day_ns)).label(
            "held_ns"
        ),
        func.count().filter(is_last).label("told_pods"),
        func.count().filter(is_last & days.killed).label("oom_kills"),
    ).group_by(*cell)


def _use(held: Select[Any], cluster_id: int, first_ns: int, end_ns: int) -> Select[Any]:
    found = measured.matched(measured.sized(held).subquery(), cluster_id, first_ns, end_ns)
    by_day = select(found, _day_of(found.c.from_ns).label("day_ns")).subquery()
    return measured.summed(by_day, [*_DAYS, *KEY_COLUMNS])


def _endings(ended: Select[Any]) -> Select[Any]:
    end_ns = ended.selected_columns.end_ns
    pod = ended.add_columns(_day_of(end_ns).label("day_ns")).where(end_ns.is_not(None)).subquery().c
    cell = pod[*_DAYS, *KEY_COLUMNS, *endings.ALIKE]
    sums = (func.sum(pod[name]).label(name) for name in ("pods", "held_ns"))
    return select(*cell, *sums).group_by(*cell)


def _runs(of_runs: Select[Any]) -> Select[Any]:
    day = _day_of(of_runs.selected_columns.submitted_ns).label("day_ns")
    rows = of_runs.add_columns(day).subquery()
    return runs.as_one(rows, list(rows.c[*_DAYS, *KEY_COLUMNS, "submitted_ns"]))


def _spans(found: Select[Any], *, is_asked: bool) -> Select[Any]:
    rows = found.add_columns(_day_of(found.selected_columns.from_ns).label("day_ns")).subquery()
    cell = rows.c[*_DAYS, *spans.QUEUE_COLUMNS]
    packed = spans.joined(spans.packed(rows), in_order=True)
    return select(*cell, literal(is_asked).label("is_asked"), packed.label("packed")).group_by(*cell)


def _unmatched(cluster_id: int, start_ns: int, end_ns: int) -> Select[Any]:
    told = kubernetes_pods.c
    day_ns = _day_of(told.finished_ns)
    is_matched = exists().where(
        *(pods.c.cluster_id == cluster_id, pods.c.closed_ns >= start_ns, pods.c.closed_ns < end_ns),
        *(pods.c.key == told.uid, _day_of(pods.c.closed_ns) == day_ns),
    )
    return (
        select(told.uid)
        .add_columns(*(day_ns.label(name) for name in _DAYS))
        .select_from(holdings.with_templates(kubernetes_pods))
        .where(told.cluster_id == cluster_id, told.finished_ns >= start_ns, told.finished_ns < end_ns)
        .where(holdings.KIND_BY_KUBERNETES == "pod", ~is_matched)
    )
