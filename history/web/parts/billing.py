"""What the pages of billing share: the month, its tabs, its caveats and its sums of money."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from fastapi import Response

from history.billing.budgets import budget_rows
from history.billing.lines import ADJUSTMENT, Bill, Line
from history.billing.month_statement import PROVISIONAL, bill_of
from history.billing.months import first_day
from history.queries.core import caveats
from history.queries.core.base import Result, Row, gaps_touching
from history.queries.core.reader import EVERYTHING, Reader
from history.queries.reports.frame import covered_ns
from history.times import from_datetime
from history.web import display
from history.web.context import PageContext, address
from history.web.parts.cells import Cell
from history.web.parts.navigation import Choice
from history.web.responses import page
from history.wording import counted


class Caveats(NamedTuple):
    """Notes that are folded under one line."""

    summary: str
    notes: list[str]


def without_months(context: PageContext) -> Response:
    return page("no_billing.html", context, {"months": twin("billing/months")})


def twin(route: str, **parameters: Any) -> str:
    return address(f"/api/v2/{route}", {name: value or None for name, value in parameters.items()})


def month_name(month: str) -> str:
    return f"{first_day(month):%B %Y}"


def last_whole(months: Result) -> str:
    """The latest month is seldom over."""
    month: str = months.rows[:2][-1]["month"]
    return month


def frame(context: PageContext, months: Result, month: str, current: str) -> dict[str, Any]:
    """The menu of months, and the tabs. Each tab has its own usual month, until one is chosen."""
    tabs = {"Statement": "/billing", "Budgets": "/billing/budgets"}
    tabs |= {"Cloud bill": "/billing/reconcile"} if context.service.teams is EVERYTHING else {}
    chosen, context.chosen = context.get("month") and month, {"month": month}
    return {
        "month": month_name(month),
        "months": [
            Choice(
                f"{month_name(row['month'])}, {row['state']}",
                context.here(month=row["month"]),
                row["month"] == month,
            )
            for row in months
        ],
        "tabs": [
            Choice(text, context.link_afresh(path, month=chosen), text == current)
            for text, path in tabs.items()
        ],
    }


def estimated_cost(lines: Iterable[Line]) -> float:
    return sum(
        abs(float(line.cost * line.estimated_amount / line.amount))
        for line in lines
        if line.cost and line.amount
    )


def spending(reader: Reader, month: str) -> tuple[Bill, list[Row]]:
    """The rows of `budgets`, each with its `estimated_cost`."""
    bill = bill_of(reader, month, adjusted=False)
    own = [line for line in bill.lines if line.charge != ADJUSTMENT]
    return bill, [
        row | {"estimated_cost": estimated_cost(line for line in own if line.team == row["team"])}
        for row in budget_rows(reader, bill)
    ]


def observed_share(context: PageContext, bill: Bill) -> float:
    """How much of its month lies within the history."""
    seen_ns = covered_ns(each.observed(bill.window) for each in context.clusters)
    return seen_ns / (bill.window.end_ns - bill.window.start_ns)


def fold(context: PageContext, bill: Bill, notes: Iterable[str]) -> Caveats | None:
    """Tables that are not current can change any figure, so those notes stay in the open."""
    grave = caveats.of_tables(context.clusters)
    context.note(*grave)
    if not (folded := [note for note in notes if note not in grave]):
        return None
    doubts = "; ".join(_doubts(context, bill))
    about = f": {doubts}" if doubts else " on how this was worked out"
    return Caveats(f"{counted(len(folded), 'note')}{about}.", folded)


def _doubts(context: PageContext, bill: Bill) -> Iterator[str]:
    """How much each kind of caveat could matter."""
    total, window = bill.total(), bill.window
    if 0 < (share := observed_share(context, bill)) < 1:
        yield f"the history covers {display.percent(share)} of the month"
    if display.moves(estimated := estimated_cost(bill.lines), figure(total)):
        yield f"{display.money(estimated, bill.currency)} of the total is estimated"
    with context.reading() as reader:
        gaps = gaps_touching(reader, context.clusters, window)
    missed = (window.within(from_datetime(gap.started_at), from_datetime(gap.ended_at)) for gap in gaps)
    if share and (missed_ns := covered_ns(missed)):
        worth = abs(float(total)) * missed_ns / (share * (window.end_ns - window.start_ns))
        yield (
            f"{display.duration(missed_ns / 1e9)} was not observed, "
            f"which is worth {display.money(worth, bill.currency)} at the month's mean rate"
        )
    if any(line.unpriced_amount for line in bill.lines):
        yield "some usage has no price, and is not billed"
    if any(note.startswith(PROVISIONAL) for note in bill.notes):
        yield "some nodes have the model's prices until their cloud bill arrives"


def figure(value: Decimal, currency: str | None = None) -> str:
    """With the decimals that the statement has, which are the currency's."""
    return display.in_currency(f"{value:,f}", currency)


def money(
    value: Decimal | None, href: str | None = None, *, estimated: float = 0, otherwise: str = ""
) -> Cell:
    """`estimated` is a part of the value."""
    if value is None:
        return Cell(otherwise, "number unknown")
    made = Cell(figure(value), "number", href if value else None)
    if display.moves(estimated, made.text):
        made.estimate = f"{display.money(estimated)} of this is estimated"
    return made
