"""A statement as rows, and what its reader should know about them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from history.billing.closed import read_bills
from history.billing.lines import ADJUSTMENT, FIXED, LINE_FIELDS, USAGE, Bill, Line, in_order
from history.billing.money import add_up, decimal, less
from history.billing.month_statement import bill_of, of_teams
from history.billing.months import month_at, shifted
from history.billing.team_names import asked_names, names_now, under_names
from history.errors import BadInputError
from history.formats import to_text
from history.pricing.model import UNASSIGNED, UNSHARED
from history.queries.core.base import Result, Row, Subject
from history.queries.core.comparison import name_largest_changes
from history.queries.core.question import answers
from history.queries.core.reader import Reader
from history.queries.parameters.billing import Months, Statement

_AFTER_COST = LINE_FIELDS.index("cost") + 1
_COLUMNS = (*LINE_FIELDS[:_AFTER_COST], "currency", *LINE_FIELDS[_AFTER_COST:])
TOTAL = "(total)"
_COMPARED = ("previous_amount", "previous_cost", "cost_change")


@answers(Statement)
def statement(reader: Reader, asked: Statement) -> Result:
    bill = of_teams(reader, bill_of(reader, asked.month), asked.team)
    return compared(reader, bill, asked.team) if asked.compare else to_result(bill)


@answers(Statement)
def whole_statement(reader: Reader, asked: Statement) -> Bill:
    """For the formats that show more than rows."""
    if asked.compare:
        raise BadInputError("`compare` is for a table, JSON or CSV")
    return of_teams(reader, bill_of(reader, asked.month), asked.team)


@answers(Months)
def months(reader: Reader, asked: Months) -> Result:
    columns, model = ["month", "state", "closed_at", "model_version"], reader.cost_model()
    if model is None:
        return Result(columns, [], ["No cost model is stored."])
    zone, closed = model.month_zone, read_bills(reader)
    found = set(closed)
    for cluster in reader.clusters():
        month = month_at(cluster.first_ns, zone)
        while cluster.observed_ns and month <= month_at(cluster.observed_ns, zone):
            found.add(month)
            month = shifted(month, 1)
    rows: list[Row] = []
    for month in sorted(found, reverse=True):
        rows.append({"month": month, "state": "closed" if month in closed else "open"})
        if (bill := closed.get(month)) and bill.closing:
            rows[-1] |= {"closed_at": bill.closing.at, "model_version": bill.model_version}
    return Result(columns, rows)


def to_result(bill: Bill) -> Result:
    rows = [line_row(bill, line) for line in bill.lines]
    return Result(line_columns(bill), rows, remarks(bill), subject=Subject(is_final=True))


def line_columns(bill: Bill) -> list[str]:
    return [name for name in _COLUMNS if name != "mean_rate" or not bill.from_release_2]


def line_row(bill: Bill, line: Line) -> Row:
    row = vars(line) | {"currency": bill.currency}
    return {name: row[name] for name in line_columns(bill)}


def summary_columns(bill: Bill) -> list[str]:
    return ["team", "cost_center", *bill.charges, "total", "currency"]


def summary(bill: Bill) -> list[Row]:
    """A row for each team, and last the total."""
    groups: list[tuple[Row, list[Line]]] = [
        ({"team": team, "cost_center": lines[0].cost_center}, lines) for team, lines in bill.by_team().items()
    ]
    return [
        names | bill.by_charge(lines) | {"total": bill.total(lines), "currency": bill.currency}
        for names, lines in [*groups, ({"team": TOTAL, "cost_center": None}, bill.lines)]
    ]


def compared(reader: Reader, bill: Bill, teams: Sequence[str]) -> Result:
    """Each of the month's own lines beside the month before's. Adjustments are not compared."""
    earlier = bill_of(reader, shifted(bill.month, -1), adjusted=False)
    before = _lines_before(reader, bill, earlier, teams)
    zero, own = Decimal(0), {line.subject for line in bill.lines if line.charge != ADJUSTMENT}
    nothing = decimal(0, bill.places)
    ended = [
        replace(
            line,
            for_month=bill.month,
            amount=zero,
            cost=nothing,
            estimated_amount=zero,
            unpriced_amount=zero,
            mean_rate=None,
        )
        for subject, line in before.items()
        if subject not in own
    ]
    lines = in_order([*bill.lines, *ended])
    result = to_result(replace(bill, lines=lines))
    result.columns += _COMPARED
    result.notes += [f"Of {earlier.month}: {note}" for note in earlier.notes]
    if not earlier.lines:
        result.notes.append(f"Nothing is billed for {earlier.month}, so there is nothing to compare with.")
        return result
    changes: dict[str, Decimal] = {}
    for line, row in zip(lines, result.rows, strict=True):
        if line.charge != ADJUSTMENT:
            amount, cost = (old.amount, old.cost) if (old := before.get(line.subject)) else (zero, nothing)
            change = None if None in (cost, line.cost) else less(line.cost, cost, bill.places)
            row |= dict(zip(_COMPARED, (amount, cost, change), strict=True))
            changes[f"{line.team}'s {line.charge} of {line.resource}"] = change or zero
    result.notes += name_largest_changes(changes, bill.currency or "", earlier.month, bill.places)
    return result


def _lines_before(
    reader: Reader, bill: Bill, earlier: Bill, teams: Sequence[str]
) -> dict[tuple[str, str, str], Line]:
    """By subject, under the names that the teams have in `bill`."""
    whole, wanted = reader.whole(), asked_names(reader, bill, teams)
    used_names = {names_now(whole, bill).get(team, team): team for team in bill.by_team()}
    found: dict[tuple[str, str, str], Line] = {}
    for line in under_names(under_names(earlier.lines, names_now(whole, earlier)), used_names):
        if line.charge != ADJUSTMENT and (not teams or line.team in wanted):
            if merged := found.get(line.subject):
                cost = None if line.cost is merged.cost is None else add_up([line.cost, merged.cost])
                line = replace(line, amount=add_up([line.amount, merged.amount]), cost=cost)
            found[line.subject] = line
    return found


def remarks(bill: Bill) -> list[str]:
    """They depend on nothing but the bill, so a closed month's never change."""
    theirs = (note for team in sorted(bill.team_notes) for note in bill.team_notes[team])
    return [heading(bill), *_about_lines(bill), *theirs, *bill.notes]


def heading(bill: Bill) -> str:
    subject = f"{bill.month} ({bill.timezone})"
    if not bill.closing:
        return f"{subject} is open, and may change. It follows cost model version {bill.model_version}."
    positions = "; ".join(
        f"{cluster} ({', '.join(f'{stream} {position:,}' for stream, position in sorted(streams.items()))})"
        for cluster, streams in sorted(bill.closing.positions.items())
    )
    at = to_text(bill.closing.at.replace(microsecond=0))
    return (
        f"{subject} was closed at {at}, by cost model version {bill.model_version}. "
        f"The tables were up to date with the log, at these positions: {positions}."
    )


def _about_lines(bill: Bill) -> Iterator[str]:
    def money(lines: list[Line]) -> str:
        return f"{bill.total(lines):,f} {bill.currency or ''}".rstrip()

    usage = [line for line in bill.lines if line.charge == USAGE]
    for name, opening in (
        ("estimated_amount", "Estimated"),
        ("unpriced_amount", "Without a price, and not billed"),
    ):
        parts = []
        for resource, unit in dict.fromkeys((line.resource, line.unit) for line in usage):
            if amount := add_up(getattr(line, name) for line in usage if line.resource == resource):
                parts.append(f"{amount:,.{max(2, 2 - amount.adjusted())}f} {unit} of {resource}")
        if parts:
            yield f"{opening}: {', '.join(parts)}."
    teams = replace(bill, lines=[line for line in bill.lines if line.charge != ADJUSTMENT]).by_team()
    if UNASSIGNED in teams:
        yield f"No team's rule fits some usage: {UNASSIGNED} has {money(teams[UNASSIGNED])}."
    if UNSHARED in teams:
        kinds = (
            "idle, system or fixed"
            if FIXED in {line.charge for line in teams[UNSHARED]}
            else "idle or system"
        )
        yield f"Some {kinds} cost is not shared: {UNSHARED} has {money(teams[UNSHARED])}."
    adjusted = [line for line in bill.lines if line.charge == ADJUSTMENT]
    for month in sorted({line.for_month for line in adjusted}):
        total = money([line for line in adjusted if line.for_month == month])
        yield f"The adjustments for {month} come to {total}."
    if not bill.lines:
        yield "Nothing is billed."
