"""A month's cloud bills against its statement. Each side adds up to the cent."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from sqlalchemy import func, select

from history.billing.left_out import dearest_first, other_costs
from history.billing.lines import ADJUSTMENT, FIXED, Bill
from history.billing.money import apportion, decimal, nearest
from history.billing.month_lines import stored_model
from history.billing.month_statement import bill_of
from history.billing.month_usage import LEAST_UNBILLED_NS, unbilled_nodes
from history.db.schema import DAY_NS, node_bills, nodes
from history.db.schema.bills import billed_machines, bills
from history.queries.core import caveats
from history.queries.core.base import Result, Row, Window
from history.queries.core.question import answers
from history.queries.core.reader import EVERYTHING, NotForTeamsError, Reader
from history.queries.core.stored import alive_in
from history.queries.core.units import ratio
from history.queries.parameters.billing import Reconciliation
from history.times import HOUR
from history.usage import node_bills as billed
from history.wording import counted

COLUMNS = ["month", "item", "cluster", "name", "hours", "cost", "currency"]
BILLED, NOT_MACHINES, NO_NODE, OTHER_MONTHS = "billed", "not_machines", "no_node", "other_months"
MATCHED, NO_BILL, CLUSTER_TOTAL = "matched", "no_bill", "cluster_total"
SINCE_CLOSING, UNEXPLAINED, STATEMENT = "changed_since_closing", "unexplained", "statement"
OF_BILL = (MATCHED, NOT_MACHINES, NO_NODE, OTHER_MONTHS)
OTHER = "(other)"


@answers(Reconciliation)
def reconcile(reader: Reader, asked: Reconciliation) -> Result:
    if reader.teams is not EVERYTHING:
        raise NotForTeamsError("the cloud bills")
    statement = bill_of(reader, asked.month)
    model, unit = stored_model(reader).of_month(statement.month), 10**statement.places
    matched = {each.name: _matched(reader, each.id, statement.window) * unit for each in reader.clusters()}
    unbilled = {
        (cluster, node): (unbilled_ns, cost * unit)
        for cluster, node, unbilled_ns, cost in unbilled_nodes(reader, model, statement.window)
    }
    billed_rows = list(_bill_side(reader, statement, matched, asked.top))
    rows = [*billed_rows, *_statement_side(statement, matched, unbilled, asked.top)]
    for row in rows:
        cost = None if row["cost"] is None else decimal(row["cost"], statement.places)
        row |= {"month": statement.month, "cost": cost, "currency": statement.currency}
    notes = list(_notes(reader, statement, rows))
    return Result(COLUMNS, [{name: row.get(name) for name in COLUMNS} for row in rows], notes)


def _row(item: str, cost: int | None, **more: Any) -> Row:
    """The cost is in the currency's minor unit."""
    return {"item": item, "cost": cost, **more}


def _matched(reader: Reader, cluster_id: int, window: Window) -> Fraction:
    day_ns = node_bills.c.day_ns
    span = (func.greatest(day_ns, window.start_ns), func.least(day_ns + DAY_NS, window.end_ns))
    query = select(func.sum(billed.between(*span)["node_cost"]))
    query = query.where(billed.days_between(cluster_id, window.start_ns, window.end_ns))
    return Fraction(int(reader.scalars(query).one() or 0), billed.COST_SCALE)


def _bill_side(reader: Reader, statement: Bill, matched: Mapping[str, Fraction], top: int) -> Iterator[Row]:
    """Of the bills whose billing period is this month."""
    unit, in_month = Fraction(10**statement.places, billed.BILL_SCALE), bills.c.month == statement.month
    found = reader.scalars(select(bills.c.machine_cost).where(in_month)).all()
    others = other_costs(reader, statement.month)
    names = select(nodes.c.machines).where(nodes.c.machines.is_not(None))
    known = {name for its in reader.scalars(names) for name in its}
    part = billed_machines.c
    costs = (
        select(part.machine, func.sum(part.cost)).join(bills, bills.c.bill_id == part.bill_id).where(in_month)
    )
    strangers = {
        name: int(cost) for name, cost in reader.execute(costs.group_by(part.machine)) if name not in known
    }
    parts: dict[tuple[str, str | None], Fraction] = {
        **{(NOT_MACHINES, name): cost * unit for name, cost in others.items()},
        **{(NO_NODE, name): cost * unit for name, cost in _with_rest(strangers, top).items()},
    }
    whole = (sum(map(int, found)) + sum(others.values())) * unit
    ours = sum(matched.values(), Fraction())
    if elsewhere := whole - ours - sum(parts.values()):
        parts[OTHER_MONTHS, None] = elsewhere
    yield _row(BILLED, nearest(whole) if found else None)
    for (item, name), cost in apportion(nearest(whole) - nearest(ours), parts).items():
        yield _row(item, cost, name=name)


def _statement_side(
    statement: Bill,
    matched: Mapping[str, Fraction],
    unbilled: Mapping[tuple[str, str], tuple[int, Fraction]],
    top: int,
) -> Iterator[Row]:
    ours = sum(matched.values(), Fraction())
    of_nodes = nearest(ours + sum(cost for _, cost in unbilled.values()))
    priced = apportion(of_nodes - nearest(ours), {key: cost for key, (_, cost) in unbilled.items()})
    for cluster, cost in apportion(nearest(ours), matched).items():
        own = {
            node: each
            for (its, node), each in priced.items()
            if its == cluster and (each or unbilled[its, node][0] >= LEAST_UNBILLED_NS)
        }
        if not (matched[cluster] or own):
            continue
        yield _row(MATCHED, cost, cluster=cluster)
        shown = _with_rest(own, top)
        for node, each in shown.items():
            names = [node] if node in own else own.keys() - shown.keys()
            time_ns, exact = (
                sum(column) for column in zip(*(unbilled[cluster, name] for name in names), strict=True)
            )
            yield _row(
                NO_BILL, each if exact else None, cluster=cluster, name=node, hours=ratio(time_ns, HOUR, 6)
            )
        is_known = matched[cluster] or any(unbilled[cluster, node][1] for node in own)
        yield _row(CLUSTER_TOTAL, cost + sum(own.values()) if is_known else None, cluster=cluster)

    def minor(cost: Decimal) -> int:
        return int(Fraction(cost) * 10**statement.places)

    rest = minor(statement.total()) - of_nodes
    for charge in (FIXED, ADJUSTMENT):
        if lines := [line for line in statement.lines if line.charge == charge]:
            rest -= minor(statement.total(lines))
            yield _row(charge, minor(statement.total(lines)))
    if rest:
        yield _row(SINCE_CLOSING if statement.closing else UNEXPLAINED, rest)
    yield _row(STATEMENT, minor(statement.total()))


def _with_rest(costs: Mapping[str, int], top: int) -> dict[str, int]:
    ordered = sorted(costs.items(), key=dearest_first)
    return dict(ordered[:top]) | ({OTHER: sum(cost for _, cost in ordered[top:])} if ordered[top:] else {})


def _notes(reader: Reader, statement: Bill, rows: list[Row]) -> Iterator[str]:
    items = {row["item"] for row in rows}
    if rows[0]["cost"] is None:
        yield f"No bill is stored for {statement.month}: `yk-history billing import` reads them."
    if OTHER_MONTHS in items:
        yield (
            f"`{OTHER_MONTHS}` is what this month's bills charge for other months, less what theirs charge "
            f"for this one: corrections, and the hours by which months in {statement.timezone} differ."
        )
    if SINCE_CLOSING in items:
        yield "The month is closed. What has changed since is an adjustment in a later statement."
    if NO_BILL in items and rows[0]["cost"] is not None:
        lacking = select(func.count(nodes.c.name.distinct())).where(
            nodes.c.machines.is_(None), alive_in(nodes, statement.window)
        )
        unbilled = {row["cluster"] for row in rows if row["item"] == NO_BILL}
        for cluster in (each for each in reader.clusters() if each.name in unbilled):
            if count := reader.scalars(lacking.where(nodes.c.cluster_id == cluster.id)).one():
                yield (
                    f"Kubernetes has told of no cloud's providerID for {counted(count, 'node')} of cluster "
                    f"{cluster.name}, so no bill can match them."
                )
    yield from caveats.of_tables(reader.clusters())
