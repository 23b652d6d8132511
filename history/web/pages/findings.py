"""The month's spend, and a short list of what to look at. The front pages load it after themselves."""

from collections.abc import Iterator
from decimal import Decimal
from math import sqrt
from typing import NamedTuple

from fastapi import APIRouter, Response

from history.billing.budgets import OVER, PROJECTED_OVER
from history.billing.lines import IDLE, Bill
from history.billing.statements import months
from history.errors import RefusedError
from history.queries.core.base import Row
from history.queries.core.comparison import window_before
from history.queries.objects.applications import apps
from history.queries.reports import REPORTS
from history.queries.reports.failures import failure_rates
from history.usage.causes.names import Cause
from history.web import display
from history.web.context import EVERY_CLUSTER, Context, PageContext, fixed_times
from history.web.parts import billing, objects
from history.web.parts.cells import application_name
from history.web.parts.tiles import Tile, total
from history.web.responses import page
from history.wording import counted

router = APIRouter()

_MOST_BUDGETS, _MOST_WASTEFUL, _MOST_FAILED, _MOST_SUSPECTS = 3, 2, 1000, 50
#: Fewer failures than the first figure, or a past of fewer pods than the second, tell nothing.
_LEAST_FAILURES, _LEAST_PAST = 3, 10
_LEAST_WAIT_SECONDS = 60
_WAITED_FOR = {
    Cause.APPLICATION_LIMIT: "a limit on applications",
    Cause.USER_LIMIT: "their users' quotas",
    Cause.QUEUE_LIMIT: "a queue's quota",
    Cause.GANG: "their gangs",
    Cause.NO_NODE: "a node to join",
    Cause.CLUSTER_FULL: "room in a full cluster",
    Cause.FRAGMENTED: "enough room on one node",
    Cause.RESERVED: "a node that was not reserved",
    Cause.CONSTRAINTS: "a node that fits their constraints",
}


class Finding(NamedTuple):
    amount: str
    text: str
    href: str
    money: Decimal = Decimal(0)  # they rank by it


@router.get("/findings")
def findings_page(context: Context) -> Response:
    context.open_on()
    bill, spending = _spending(context)
    found = [
        *_budgets(context, spending),
        *_idle(context, bill),
        *_waste(context),
        *_failed_applications(context),
    ]
    found += [
        *_failing(context, ("node",)),
        *_failing(context, ("workload", "namespace")),
        *_waiting(context),
    ]
    twins = {
        name: context.twin(f"reports/{name}", **context.times) for name in ("efficiency", "failures", "waits")
    }
    context.notes.clear()  # the pages that it leads to have them
    return page(
        "findings.html",
        context,
        twins,
        tiles=_month_tiles(context, bill, spending) if bill and spending else [],
        findings=sorted(found, key=lambda each: -each.money),
    )


def _spending(context: PageContext) -> tuple[Bill | None, list[Row]]:
    """Of the latest month that was observed, in all clusters."""
    try:
        with context.reading() as reader:
            known = months(reader)
            bill, rows = billing.spending(reader, known[0]["month"]) if known else (None, [])
    except RefusedError:
        context.withheld = True
        return None, []
    return bill, [row for row in rows if row["spend"] is not None]


def _month_tiles(context: PageContext, bill: Bill, rows: list[Row]) -> list[Tile]:
    def summed(column: str) -> str:
        return billing.figure(Decimal(total(rows, column)), bill.currency)

    details = ["all clusters, with idle and system cost, without adjustments"]
    details += ["some usage has no price"] * any(row["unpriced"] for row in rows)
    is_marked = display.moves(total(rows, "estimated_cost"), summed("spend"))
    link, budgets = (context.link_afresh(path, month=bill.month) for path in ("/billing", "/billing/budgets"))
    outlook = "if spending goes on as it has"
    if all(row["budget"] is not None for row in rows):
        outlook += f". The budget is {summed('budget')}"
    return [
        Tile(
            f"Spend in {billing.month_name(bill.month)}", summed("spend"), "; ".join(details), is_marked, link
        ),
        Tile("By the month's end", summed("projected"), outlook, not bill.closing, budgets),
    ]


def _budgets(context: PageContext, spending: list[Row]) -> Iterator[Finding]:
    over = [row for row in spending if row["outlook"] in (OVER, PROJECTED_OVER)]
    for row in sorted(over, key=lambda row: row["budget"] - row["projected"])[:_MOST_BUDGETS]:
        excess, budget = row["projected"] - row["budget"], billing.figure(row["budget"], row["currency"])
        text = f"Team {row['team']} will end the month this far over its budget of {budget}"
        text += ", which it has already passed" * (row["outlook"] == OVER)
        link = context.link_afresh("/billing/budgets", month=row["month"])
        yield Finding(billing.figure(excess, row["currency"]), text, link, excess)


def _idle(context: PageContext, bill: Bill | None) -> Iterator[Finding]:
    """Only an operator can give nodes back."""
    if bill and not context.service.teams and (cost := bill.by_charge(bill.lines)[IDLE]) > 0:
        link = context.link(
            "/reports/utilization", cluster=EVERY_CLUSTER, by="pool", **fixed_times(bill.window)
        )
        text = f"Capacity that nothing held in {billing.month_name(bill.month)}"
        yield Finding(billing.figure(cost, bill.currency), text, link, cost)


def _workload_link(context: PageContext, row: Row, anchor: str) -> str:
    return context.link_to_workload(row["workload"], namespace=row["namespace"]) + anchor


def _waste(context: PageContext) -> Iterator[Finding]:
    for rows in objects.wasteful_workloads(context, _MOST_WASTEFUL, context.service.prices):
        row = max(rows, key=lambda row: row.get("unused_cost") or 0)
        cost = row.get("wasted_cost") or Decimal(0)
        unused = f"{display.brief(row['unused'])} {display.unit_of(row['resource']).usage}"
        used = f"{display.percent(row['efficiency'])} of its {display.resource_name(row['resource'])}"
        text = f"Workload {row['workload']} requested this and did not use it. It used {used}"
        amount = display.money(cost, row["currency"]) if cost else unused
        yield Finding(amount, text, _workload_link(context, row, "#requests"), cost)


def _failed_applications(context: PageContext) -> Iterator[Finding]:
    failed = context.try_in_window(apps, results=["failed"], when="finished", limit=_MOST_FAILED)
    if failed.rows:
        latest = application_name(failed[0]["application_id"], failed[0]["workload"])
        amount = "over " * bool(failed.next) + counted(len(failed), "application")
        link = context.link_in_window("/applications", result="failed", when="finished")
        yield Finding(
            amount, f"Failed or {'were' if len(failed) > 1 else 'was'} rejected. The latest is {latest}", link
        )


def _failing(context: PageContext, by: tuple[str, ...]) -> Iterator[Finding]:
    """The node or workload that fails most above its own past, or without one above the others."""
    now = context.try_on_pods(failure_rates, by=by).rows
    suspects = [row for row in now if row["pods"] >= _LEAST_FAILURES and row[by[0]]]
    suspects = sorted(suspects, key=lambda row: -row["pods"])[:_MOST_SUSPECTS]
    if not suspects:
        return
    before = window_before(context.window, context.zone)
    asked = {
        "from_ns": before.start_ns,
        "to_ns": before.end_ns,
        "filters": {by[0]: [row[by[0]] for row in suspects]},
    }
    past = {tuple(map(row.get, by)): row for row in context.ask_quietly(failure_rates, by=by, **asked)}
    all_failed, all_ended, found = total(now, "pods"), total(now, "ended_pods"), []
    for row in suspects:
        failed, ended, against = (
            all_failed - row["pods"],
            all_ended - row["ended_pods"],
            f"for other {by[0]}s",
        )
        if (own := past.get(tuple(map(row.get, by)))) and own["ended_pods"] >= _LEAST_PAST:
            failed, ended, against = own["pods"], own["ended_pods"], "in the time before"
        # One failure is added, so that a past without any does not make every later one a surprise.
        expected = row["ended_pods"] * float(failed + 1) / float(ended + 1)
        # Among hundreds of nodes, some are two deviations above their mean by chance.
        if row["pods"] >= max(2 * expected, expected + 3 * sqrt(expected)):
            found.append(
                (row["pods"] - expected, row, f"{display.percent(float(failed) / float(ended))} {against}")
            )
    if found:
        _, row, against = max(found, key=lambda each: each[0])
        share = f"{display.percent(row['pods'] / row['ended_pods'])} of its pods"
        text = f"{by[0].capitalize()} {row[by[0]]} fails more than usual: {share}, against {against}"
        link = (
            context.link_in_window("/find", q=row["node"], kind="node") + "#failures"
            if by[0] == "node"
            else _workload_link(context, row, "#failures")
        )
        yield Finding(counted(row["pods"], "failed pod"), text, link)


def _waiting(context: PageContext) -> Iterator[Finding]:
    waits = context.try_on_pods(REPORTS["waits"])
    known = [
        (seconds, cause, row)
        for row in waits
        for cause, seconds in row["causes"].items()
        if cause in _WAITED_FOR and seconds >= _LEAST_WAIT_SECONDS
    ]
    if known:
        seconds, cause, row = max(known, key=lambda each: each[0])
        unit, size = display.time_unit(seconds)
        share = display.percent(seconds / sum(sum(row["causes"].values()) for row in waits))
        queue = row["queue"] or "an unknown queue"
        text = f"Pods of {queue} waited for {_WAITED_FOR[cause]}: {share} of all waiting"
        link = context.link_in_window("/reports/waits", queue=row["queue"], by="workload")
        yield Finding(f"{display.brief(seconds / size)} pod-{unit}", text, link)
