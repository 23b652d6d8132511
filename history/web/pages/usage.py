"""Who used what, when, and what it cost."""

from typing import Any

from fastapi import APIRouter, Response

from history.queries.base import Result
from history.queries.units import unit_of
from history.queries.usage import DIMENSIONS, usage
from history.web import display, navigation
from history.web.charts import TOP, Chart, Periods
from history.web.navigation import Choice
from history.web.questions import Answer, Question
from history.web.rendering import page
from history.web.tables import Column, Table, long_table
from history.web.tiles import Tile, amount_tile, total
from history.web.view import View, Viewed

router = APIRouter()

_MOST_BARS = 400
_USUAL_BARS = 40


@router.get("/usage")
def usage_page(view: Viewed) -> Response:
    view.allow_every_cluster()
    view.open_on()
    question, every = Question(view, DIMENSIONS, ["queue"]), bool(view.get("all_resources"))
    parameters = question.parameters(
        resource=None if every else view.resource, depth=view.get("depth"), top=view.get("top")
    )
    answer = None
    with view.attempt():
        answer = _answer(question, parameters, every)
    whole = "All, with cost" if view.service.prices else "All"
    tabs = [tab._replace(current=tab.current and not every) for tab in navigation.resources(view)]
    return page(
        "usage.html",
        view,
        {"usage": view.twin("usage", **parameters)},
        question=question,
        answer=answer,
        csv=view.twin("usage", **parameters, format="csv"),
        resources=[*tabs, Choice(whole, view.here(all_resources="1"), every)],
    )


def _answer(question: Question, parameters: dict[str, Any], every: bool) -> Answer:
    view, prices = question.view, question.view.service.prices
    options = question.options() | {
        "depth": view.count("depth"),
        "resources": [] if every else [view.resource],
    }
    rows = view.service.limits.whole(
        view.ask_in_window(usage, **options, top=view.count("top"), prices=prices)
    )
    title, subtitle, chart = _chart(question, options, costs=every and bool(prices))
    command = question.command("usage", parameters, *(["--prices", "PRICES.toml"] if prices else []))
    return Answer(title, subtitle, chart, _table(question, rows, every), command, _tiles(view, rows))


def _chart(question: Question, options: dict[str, Any], *, costs: bool) -> tuple[str, str, Chart]:
    """Bars of sums for the chosen step, and otherwise areas of means."""
    view, prices = question.view, question.view.service.prices
    periods = Periods(view, question.step)
    stepped = bool(question.step) and len(periods.edges) <= _MOST_BARS
    if not stepped:
        periods = Periods(view, most=_USUAL_BARS) if costs else Periods(view)
    options = options | periods.options
    if costs and prices:
        # No `top` here: it ranks each resource apart, and a cost is over all of them.
        priced = [row for row in view.try_in_window(usage, **options, prices=prices) if row["cost"]]
        chart = periods.chart(periods.stack(priced, question.by, "cost", "bar"), prices.currency or "")
        return "Cost", f"{prices.currency or 'sum'} per {periods.step}, all resources", chart
    top = TOP if question.by else None
    rows = view.try_in_window(usage, **options | {"resources": [view.resource]}, top=top)
    series = [*periods.stack(rows, question.by, style="bar" if stepped else "area")]
    series.append(periods.estimated(rows, mean=not stepped))
    unit = unit_of(view.resource)
    subtitle = f"{unit.usage} per {periods.step}" if stepped else f"mean {unit.size} in use"
    chart = periods.chart(series, unit.usage if stepped else unit.size)
    return display.resource_name(view.resource), subtitle, chart


def _table(question: Question, result: Result, every: bool) -> Table:
    view, rows = question.view, result.rows
    columns: list[Column] = [*["period_start"] * bool(question.step), *question.by]
    columns += ["resource", "amount", "unit"] if every else [("amount", unit_of(view.resource).usage)]
    columns.append(("estimated_amount", "Of which estimated"))
    if prices := view.service.prices:
        columns.append(("cost", f"Cost, {prices.currency}" if prices.currency else "Cost"))
        columns += [("unpriced_amount", "Without a price")] * any(row["unpriced_amount"] for row in rows)
    if not every and (whole := total(rows, "amount")):
        rows = [row | {"share": row["amount"] / whole} for row in rows]
        columns.append("share")
    return long_table(view, rows, columns, sort="" if question.step or every else "-amount")


def _tiles(view: View, rows: Result) -> list[Tile]:
    names = sorted({row["resource"] for row in rows}, key=display.resource_order)
    tiles = [amount_tile(display.resource_name(name), name, rows) for name in names]
    if (prices := view.service.prices) and any(row["cost"] is not None for row in rows):
        unpriced = "some usage has no price" * any(row["unpriced_amount"] for row in rows)
        detail = ", ".join(filter(None, [prices.currency, unpriced]))
        estimated = any(row["estimated_amount"] for row in rows if row["cost"])
        title = "Cost" if len(names) > 1 else f"Cost of {display.resource_name(names[0])}"
        tiles.append(Tile(title, display.number(total(rows, "cost")), detail, estimated))
    return tiles
