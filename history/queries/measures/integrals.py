"""Exact sums of size x nanoseconds, period by period."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Executable, Numeric, Select, and_, cast, func, select, true

from history.db.schema import resource_maps
from history.queries.measures.budget import check_sums
from history.queries.measures.dimensions import Key, Scope
from history.queries.measures.timeline import period_of

#: [amount, the estimated part of it] by (period, key, resource).
Sums = dict[tuple[int, Key, str], list[int]]


def add(sums: Sums, cell: tuple[int, Key, str], amount: int, estimated: int) -> None:
    if (total := sums.get(cell)) is None:
        sums[cell] = [amount, estimated]
    else:
        total[0] += amount
        total[1] += estimated


def integrate(
    scope: Scope, spans: Select[Any], edges: Sequence[int], resources: Sequence[str], sums: Sums
) -> None:
    """Add spans that lie within the edges to `sums`.

    They have `from_ns`, `until_ns`, `estimated`, and their size as its id or as `resources`. No span is
    cut up: those that start in one period and end in another are summed together, and then shared out.
    Rows that lie in one period each may give `held_ns` in place of `until_ns`.
    """
    steps: dict[tuple[Key, str, bool], dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for *values, first, last, estimated, resource, size, starts, ends in scope.reader.execute(
        _totals(scope, spans, edges, resources)
    ):
        key, size, starts, ends = tuple(values), int(size), int(starts), int(ends)
        if first == last:
            parts = [(first, ends - starts)]
        else:
            parts = [(first, size * edges[first + 1] - starts), (last, ends - size * edges[last])]
            steps[key, resource, estimated][first + 1] += size
            steps[key, resource, estimated][last] -= size
        for period, amount in parts:
            add(sums, (period, key, resource), amount, amount * estimated)
    # What is held through whole periods.
    for (key, resource, estimated), changes in steps.items():
        check_sums(scope.reader, len(sums))
        level = 0
        for start, end in pairwise(sorted(changes)):
            level += changes[start]
            for period in range(start, end) if level else ():
                amount = level * (edges[period + 1] - edges[period])
                add(sums, (period, key, resource), amount, amount * estimated)


def _totals(scope: Scope, spans: Select[Any], edges: Sequence[int], resources: Sequence[str]) -> Executable:
    rows, keys = scope.keyed(spans)
    first = period_of(rows.c.from_ns, edges).label("first_period")
    starts = func.sum(rows.c.from_ns)
    last_ns: ColumnElement[int]
    if "held_ns" in rows.c:
        last_ns, ends = rows.c.from_ns, starts + func.sum(rows.c.held_ns)
    else:
        last_ns, ends = rows.c.until_ns - 1, func.sum(rows.c.until_ns)
    last = period_of(last_ns, edges).label("last_period")
    by_id = "resource_map_id" in rows.c
    groups = [*keys, first, last, rows.c.estimated, rows.c.resource_map_id if by_id else rows.c.resources]
    # Sizes are unpacked only after this, once for each group.
    grouped = (
        select(*groups, func.count().label("spans"), starts.label("starts"), ends.label("ends"))
        .group_by(*groups)
        .subquery()
    )
    same_resource_map = and_(
        resource_maps.c.cluster_id == scope.cluster.id,
        resource_maps.c.resource_map_id == grouped.c.get("resource_map_id"),
    )
    source = grouped.join(resource_maps, same_resource_map) if by_id else grouped
    entry = func.jsonb_each_text((resource_maps if by_id else grouped).c.resources).table_valued(
        "key", "value"
    )
    size = cast(entry.c.value, BigInteger)
    cell = [*list(grouped.c)[: len(groups) - 1], entry.c.key]
    return (
        select(
            *cell, *(func.sum(size * cast(grouped.c[name], Numeric)) for name in ("spans", "starts", "ends"))
        )
        .select_from(source.join(entry, true()))
        .where(size != 0, entry.c.key.in_(resources) if resources else true())
        .group_by(*cell)
    )
