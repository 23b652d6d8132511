"""The pods behind a statement's lines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from history.billing.adjustment_parts import parts_of_adjustments
from history.billing.line_parts import (
    BILLED_BEFORE,
    CHANGED,
    FIXED_CHARGE,
    NO_USAGE,
    PLACES,
    Part,
    Totals,
    add_parts,
    parts_of_lines,
    unspread,
)
from history.billing.lines import ADJUSTMENT, FIXED, USAGE, Bill, Line
from history.billing.money import decimal, less
from history.billing.month_lines import Computation, stored_model
from history.billing.month_statement import bill_of, of_teams
from history.billing.months import parse_month
from history.dimensions import STORED_DIMENSIONS, spellings
from history.errors import BadInputError
from history.queries.core import units
from history.queries.core.base import Result
from history.queries.core.filters import OTHER
from history.queries.core.question import answers
from history.queries.core.reader import Reader
from history.queries.measures.budget import check_rows
from history.queries.measures.ranks import largest
from history.queries.measures.scope import Grouping, Key, in_order
from history.queries.parameters.billing import Explanation
from history.wording import counted

NOT_PODS = (NO_USAGE, BILLED_BEFORE, CHANGED, FIXED_CHARGE, OTHER)

#: By resource.
_Totals = dict[str, Totals]


@answers(Explanation)
def explain(reader: Reader, asked: Explanation) -> Result:
    """A share of idle or system cost is spread over the team's usage of that resource in its pool."""
    by = Grouping.of(asked.by, choices=spellings(STORED_DIMENSIONS)).by
    if not by or (asked.top is not None and asked.top < 1):
        raise BadInputError("name a dimension to explain by, and a `top` of at least 1 if any")
    bill = of_teams(
        reader,
        bill_of(reader, asked.month, adjusted=ADJUSTMENT in (asked.charge or [ADJUSTMENT])),
        asked.team,
    )
    for_month = asked.for_month and parse_month(asked.for_month, stored_model(reader).month_zone)
    lines = [
        line
        for line in bill.lines
        if line.charge in (asked.charge or [line.charge])
        and line.resource in (asked.resources or [line.resource])
        and (not asked.adjusts or line.adjusts == asked.adjusts)
        and line.for_month == (for_month or line.for_month)
    ]
    within = {name: value for name in ("workload", "application") if (value := getattr(asked, name))}
    totals: _Totals = defaultdict(dict)
    of_usage: _Totals = defaultdict(dict)
    # The lines are only those that the reader may see.
    for line, parts in _parts_within(reader.whole(), bill, lines, by, within):
        add_parts(totals[line.resource], parts)
        add_parts(of_usage[line.resource], parts if line.charge == USAGE else ())
        if not asked.top:
            check_rows(reader, sum(map(len, totals.values())))
    fixed_units = {line.resource: line.unit for line in lines if line.subject[1] == FIXED}
    result = _ranked(totals, of_usage, by, asked.top, bill.currency, fixed_units)
    check_rows(reader, len(result))
    total = f"{bill.total(lines):,f} {bill.currency or ''}".rstrip()
    whose = f"the cost of {counted(len(lines), 'line')} of the statement of {bill.month}"
    result.notes.append(f"These {'are a part of' if within else 'add up to'} {total}, {whose}.")
    return result


def _parts_within(
    reader: Reader, bill: Bill, lines: list[Line], by: tuple[str, ...], within: Mapping[str, str]
) -> Iterator[tuple[Line, list[Part]]]:
    """The whole line is divided first, so that a part costs the same here as in the list that led to it."""
    wider = tuple(dict.fromkeys((*by, *within)))
    wanted = [(wider.index(name), value) for name, value in within.items()]
    for line, parts in _parts(reader, bill, lines, wider):
        chosen = (part for part in parts if all(part[0][place] == value for place, value in wanted))
        yield line, [(key[: len(by)], amount, cost) for key, amount, cost in chosen]


def _parts(
    reader: Reader, bill: Bill, lines: list[Line], by: tuple[str, ...]
) -> Iterator[tuple[Line, Iterable[Part]]]:
    by_month: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        if line.subject[1] == FIXED:
            yield line, [unspread(FIXED_CHARGE, len(by), line.amount, line.cost)]
        else:
            by_month[line.for_month].append(line)
    for month, its_lines in sorted(by_month.items()):
        yield from (_own_parts if month == bill.month else parts_of_adjustments)(reader, bill, its_lines, by)


def _own_parts(
    reader: Reader, bill: Bill, lines: list[Line], by: tuple[str, ...]
) -> Iterator[tuple[Line, Iterable[Part]]]:
    today, fresh = Computation(reader, stored_model(reader, bill.model_version), bill.month), {}
    for line, parts in parts_of_lines(reader, today, {line.subject for line in lines}, by):
        fresh[line.subject] = line
        yield line, parts
    for line in lines:
        now = fresh.get(line.subject)
        amount, cost = (
            (less(line.amount, now.amount), less(line.cost, now.cost)) if now else (line.amount, line.cost)
        )
        if amount or cost:
            known = cost if cost or line.cost is not None else None
            yield line, [unspread(CHANGED, len(by), amount, known)]


def _ranked(
    totals: _Totals,
    of_usage: _Totals,
    by: tuple[str, ...],
    top: int | None,
    currency: str | None,
    fixed_units: Mapping[str, str],
) -> Result:
    """The dearest first, each with all its resources, and then what stands for no pod."""
    costs: dict[Key, int] = defaultdict(int)
    for figures in totals.values():
        for key, (_, cost) in figures.items():
            costs[key] += cost or 0
    real = {key: cost for key, cost in costs.items() if key[0] not in NOT_PODS}
    dearest = sorted(largest(real, top) if top else real, key=lambda key: (-real[key], in_order(key)))[:top]
    ranks, other = {key: rank for rank, key in enumerate(dearest)}, (OTHER,) * len(by)

    def with_rest(found: _Totals) -> _Totals:
        merged: _Totals = defaultdict(dict)
        for resource, figures in found.items():
            parts = (
                (other if key in real and key not in ranks else key, *its) for key, its in figures.items()
            )
            add_parts(merged[resource], parts)
        return merged

    shown, of_usage, rows = with_rest(totals), with_rest(of_usage), []
    for key, resource in sorted(
        ((key, resource) for resource, figures in shown.items() for key in figures),
        key=lambda cell: (ranks.get(cell[0], len(ranks)), in_order(cell[0]), units.resource_order(cell[1])),
    ):
        amount, cost = shown[resource][key]
        _, usage_cost = of_usage[resource].get(key, (0, 0))
        unit = (
            fixed_units[resource]
            if key[0] == FIXED_CHARGE and resource in fixed_units
            else units.unit_of(resource).usage
        )
        rows.append(
            dict(zip(by, key, strict=True))
            | {"resource": resource, "unit": unit}
            | {"amount": units.ratio(amount, 10**units.PLACES)}
            | {"cost": None if cost is None else decimal(cost, PLACES), "currency": currency}
            | {"usage_cost": None if usage_cost is None else decimal(usage_cost, PLACES)}
        )
    return Result([*by, "resource", "unit", "amount", "cost", "currency", "usage_cost"], rows)
