"""What closed months would be billed today, less what has been billed for them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Row, delete, func, select

from history.billing.closed import closed_months, read_bills
from history.billing.lines import ADJUSTMENT, USAGE, Bill, Line
from history.billing.money import add_up, less
from history.billing.month_lines import Computation, stored_model
from history.billing.months import shifted, window_under
from history.billing.team_names import names_now, under_names
from history.db.schema import changed_days, revisions
from history.db.schema.billing import closed_statements
from history.pricing.model import CostModel
from history.queries.core.base import PrunedError
from history.queries.core.reader import Reader
from history.times import to_datetime

#: Ends the cause of an adjustment that takes back a whole cluster's cost.
GONE = "is gone"

Subject = tuple[str, str, str]


def months_adjusted_in(month: str, closed: set[str]) -> list[str]:
    """The closed months of which this is the first open one after."""
    found = []
    while (month := shifted(month, -1)) in closed:
        found.append(month)
    return found[::-1]


def adjustments(reader: Reader, model: CostModel, month: str) -> tuple[list[Line], list[str]]:
    """An open month's adjustments, and a note on the closed months that cannot be worked out again."""
    months = _perhaps_changed(reader, model, months_adjusted_in(month, closed_months(reader)))
    bills, lines, unchecked = read_bills(reader, months), list[Line](), []
    for each in months:
        # The later statements of the run hold its adjustments so far, and the last one closed the latest.
        settling = [bill for bill in bills.values() if bill.month >= each]
        billed = [
            line
            for bill in settling
            for line in under_names(
                (line for line in bill.lines if line.for_month == each), names_now(reader, bill)
            )
        ]
        try:
            lines += _adjust(reader, model, each, billed, settling[-1])
        except PrunedError:
            unchecked.append(each)
    note = "The cost model cannot be applied to pruned time, so nothing is adjusted for: "
    return lines, [f"{note}{', '.join(unchecked)}."] * bool(unchecked)


def _perhaps_changed(reader: Reader, model: CostModel, months: list[str]) -> list[str]:
    """The others were settled when the last month was closed. Each day's change may reach all later days."""
    last = select(closed_statements.c.positions).order_by(closed_statements.c.closed_at.desc()).limit(1)
    if not months or reader.scalars(last).one().keys() - {cluster.name for cluster in reader.clusters()}:
        return months
    since_ns = reader.scalars(select(func.min(changed_days.c.day_ns))).one()
    return [each for each in months if since_ns is not None and since_ns < window_under(model, each).end_ns]


def settled_changes(reader: Reader, month: str) -> Sequence[Row[Any]]:
    """The rows of `changed_days` that closing this month settles: all, if it adjusts every closed month."""
    closed = closed_months(reader)
    return (
        reader.execute(select(changed_days)).all() if closed == set(months_adjusted_in(month, closed)) else []
    )


def forget_changes(connection: Connection, settled: Sequence[Row[Any]]) -> None:
    """A day that has changed again since keeps its row."""
    for row in settled:
        connection.execute(
            delete(changed_days).where(
                *(changed_days.c[name] == value for name, value in row._mapping.items())
            )
        )


def restatements(reader: Reader, model: CostModel, month: str, settled_by: int) -> list[CostModel]:
    """The models as which a month was restated since a version settled it: from that one's to this one's."""
    found = [model]
    while (version := found[-1].of_month(month).version or 0) > settled_by:
        found.append(stored_model(reader, version - 1))
    return found[::-1]


def _lines_now(reader: Reader, model: CostModel, month: str) -> list[Line]:
    computed = Computation(reader, model, month)
    return under_names(computed.lines, computed.model.names_now)


def _adjust(reader: Reader, model: CostModel, month: str, billed: list[Line], last: Bill) -> Iterator[Line]:
    fresh = _lines_now(reader, model, month)
    changes = differences(fresh, billed, last.places)
    if not changes:
        return
    # From what was billed to today's lines, first the facts change, and then one version after another.
    models, steps = restatements(reader, model, month, last.model_version), []
    for each in models[:-1]:
        with suppress(PrunedError):  # what that version changed then counts for the next
            steps.append((each, _lines_now(reader, each, month)))
    steps.append((model, fresh))
    if steps[0][0] is not models[0]:
        steps.insert(0, (models[0], billed))
    by_facts = differences(steps[0][1], billed, last.places)
    by_version = {
        each.of_month(month).version: differences(lines, before, last.places)
        for (_, before), (each, lines) in pairwise(steps)
    }
    facts = _changed_facts(reader, model, month, last)
    cost_centers = {team.name: team.cost_center for team in model.teams}
    for subject, line in changes.items():
        causes = [f"cost model version {version}" for version, its in by_version.items() if subject in its]
        causes += facts if subject in by_facts or not causes else []
        yield replace(
            line,
            cost_center=cost_centers.get(line.team, line.cost_center),
            charge=ADJUSTMENT,
            adjusts=subject[1],
            cause="; ".join(causes),
        )


def differences(new: Iterable[Line], old: Iterable[Line], places: int) -> dict[Subject, Line]:
    """A line for each subject whose sums differ. A share of idle or system counts only if its cost does."""
    sides: dict[Subject, tuple[list[Line], list[Line]]] = {}
    for side, lines in enumerate((new, old)):
        for line in lines:
            sides.setdefault(line.subject, ([], []))[side].append(line)
    found = {}
    for subject, (now, before) in sides.items():
        change = {
            name: less(add_up(map(attrgetter(name), now)), add_up(map(attrgetter(name), before)))
            for name in ("amount", "cost", "estimated_amount", "unpriced_amount")
        }
        if change["cost"] or (subject[1] == USAGE and (change["amount"] or change["unpriced_amount"])):
            is_priced = any(line.cost is not None for line in (*now, *before))
            found[subject] = replace(
                (now or before)[-1],
                amount=change["amount"],
                cost=add_up([change["cost"]], places) if is_priced else None,
                estimated_amount=change["estimated_amount"],
                unpriced_amount=change["unpriced_amount"],
                mean_rate=None,
            )
    return found


def _changed_facts(reader: Reader, model: CostModel, month: str, last: Bill) -> list[str]:
    assert last.closing
    window, revised = window_under(model, month), revisions.c
    first, last_day = (to_datetime(ns).date() for ns in (window.start_ns, window.end_ns - 1))
    query = select(revised.cause).where(
        revised.day.between(first, last_day), revised.revised_at >= last.closing.at
    )
    then, now = last.closing.positions.keys(), {cluster.name for cluster in reader.clusters()}
    added = (
        each.name for each in reader.clusters() if each.name not in then and not each.observed(window).empty
    )
    causes = sorted(reader.scalars(query.distinct()))
    causes += [f"cluster {name} is new" for name in added] + [
        f"cluster {name} {GONE}" for name in sorted(then - now)
    ]
    return causes or ["late facts"]  # such as of nodes, which revise no usage
