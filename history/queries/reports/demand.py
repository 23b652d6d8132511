"""What pods asked for at once, running or pending, and what would have shortened their waits."""

from typing import Any

from history.dimensions import POOL
from history.errors import BadInputError
from history.queries.core import units
from history.queries.core.base import Result, Row, Window
from history.queries.core.question import answers
from history.queries.core.reader import EVERYTHING, Reader
from history.queries.demand.advice import advice
from history.queries.demand.figures import FIGURES, Cell
from history.queries.demand.pools import PoolDemand
from history.queries.demand.queues import QueueDemand
from history.queries.measures.budget import check_rows
from history.queries.measures.scope import Grouping, Scope, in_order, words
from history.queries.parameters.totals import Demand
from history.queries.reports.frame import Frame
from history.wording import counted

_COLUMNS = (
    *("cluster", "partition", "queue", "queue_id", "resource", "unit", *FIGURES, "guaranteed", "maximum"),
    *("seconds_over_maximum", "seconds", "advice", "suggested_maximum", "seconds_at_stake", "pools"),
)
_OF_POOLS = (
    *("cluster", "partition", POOL, "resource", "unit", *FIGURES, "mean_capacity", "peak_capacity"),
    *("seconds_over_capacity", "seconds", "advice", "seconds_at_stake"),
)


@answers(Demand)
def demand(reader: Reader, asked: Demand) -> Result:
    """A row for each period, queue or pool, and resource. Those with the most waiting at stake come first.

    A queue's demand includes that of those below it. Its limits are those in force at the period's end.
    """
    by = Grouping.of(asked.by, choices=("queue", POOL)).by or ("queue",)
    if len(by) > 1:
        raise BadInputError("demand is by queue or by pool: for one queue's pools, filter by that queue")
    grouping = Grouping.of(by, asked.filters, asked.depth, choices=("cluster", "partition", "queue", *by))
    if POOL in grouping.filters:
        raise BadInputError("demand cannot be filtered by pool: by pool, it has a row for each")
    frame = Frame(reader, "demand", grouping, asked)
    frame.notes += reader.notes_on_queues()
    columns = _OF_POOLS if POOL in by else _COLUMNS
    found: list[tuple[Cell, Row]] = []
    for scope in frame.scopes():
        if not (window := scope.cluster.observed(frame.periods.window)).empty:
            for cell, row in _rows(frame, scope, window, asked).items():
                row |= {"cluster": scope.cluster.name, "partition": cell.partition, "resource": cell.resource}
                row["unit"] = units.unit_of(cell.resource).size
                found.append((cell, {name: row.get(name) for name in columns}))
            check_rows(reader, len(found))
    listed = [frame.periods.label(cell.period) | row for cell, row in sorted(found, key=_place)]
    return frame.result(columns, listed, f"No {by[0]} that matches had a pod or a limit in this window.")


def _rows(frame: Frame, scope: Scope, window: Window, asked: Demand) -> dict[Cell, Row]:
    resources, by_pool = words(asked.resources), POOL in scope.grouping.by
    measured = (PoolDemand if by_pool else QueueDemand)(scope, window, frame.periods, resources)
    rows = dict(measured.rows())
    # Advice rests on all pods. It would tell a team of others', and not fit a pool's figures for one queue.
    if (
        not asked.advised
        or scope.reader.teams is not EVERYTHING
        or (by_pool and "queue" in scope.grouping.filters)
    ):
        return rows
    hidden = 0
    for cell, advised in advice(scope, window, frame.periods, measured.peaks).items():
        if resources and cell.resource not in resources:
            hidden += 1
        elif row := rows.get(cell) or measured.without_figures(cell):
            rows[cell] = advised | row
        elif scope.grouping.depth:
            hidden += 1
    if hidden and not scope.has_filters:
        frame.notes.append(
            f"{counted(hidden, 'more row')} of {scope.cluster.name} {'has' if hidden == 1 else 'have'} "
            "advice, for another resource or depth."
        )
    return rows


def _place(found: tuple[Cell, Row]) -> tuple[Any, ...]:
    cell, row = found
    urgency = (-(row["seconds_at_stake"] or 0), row["advice"] is None)
    path = (cell.name is None, (cell.name or "").split("."))
    return cell.period, urgency, row["cluster"], in_order([cell.partition]), path, cell.resource
