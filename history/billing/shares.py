"""From what was measured to a month's lines, which add up to the cost of the capacity."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, TypeVar

from history.billing.lines import IDLE, SYSTEM, USAGE, Line, in_order, rounding_order
from history.billing.money import apportion, decimal, minor_places, nearest
from history.billing.month_usage import Figures, Measured, Pool, PoolUse
from history.pricing.model import UNSHARED, CostModel
from history.queries.core import units
from history.times import HOUR

#: Every pod takes one of these. It is a limit of the node, and is billed only if it has a price.
_SLOTS = "pods"
#: Exact shares of many pools would add up to fractions with thousands of digits.
_SHARE_PLACES = 30
#: A machine's cost is split into rates of 18 decimals. What that loses must not tip half a minor unit.
_SURE_PLACES = 6
_RATE_PLACES = 6

K = TypeVar("K")
N = TypeVar("N", int, Fraction)

#: By team, and then by charge and resource.
_Charges = dict[str, dict[tuple[str, str], Figures]]


class Share(NamedTuple):
    team: str
    charge: str
    resource: str
    figures: Figures
    pool: Pool | None  # None for all of them
    part: Fraction = Fraction(1)  # of what was left over there


def month_lines(measured: Measured, model: CostModel, month: str) -> list[Line]:
    """The total is rounded first, then each team's, then each line. None moves by a whole minor unit."""
    sums: dict[tuple[str, str, str], Figures] = {}
    for team, charge, resource, figures in _charges(measured, model):
        sums[team, charge, resource] = sums.get((team, charge, resource), Figures()) + figures
    charges: _Charges = {}
    # Of equal remainders, the earlier is rounded up.
    for (team, charge, resource), figures in sorted(sums.items(), key=lambda each: each[0][2]):
        if figures.amount or figures.cost:
            charges.setdefault(team, {})[charge, resource] = figures
    places = minor_places(model.currency)
    exact = {
        team: {key: figures.cost * 10**places for key, figures in charges[team].items()}
        for team in rounding_order(charges, model)
    }
    exact_totals = {team: sum(costs.values(), Fraction()) for team, costs in exact.items()}
    lines = []
    whole = nearest(round(sum(exact_totals.values(), Fraction()), _SURE_PLACES))
    for team, total in apportion(whole, exact_totals).items():
        known = model.team(team)
        for (charge, resource), cost in apportion(total, exact[team]).items():
            figures = charges[team][charge, resource]
            is_unpriced = not figures.cost and figures.unpriced == figures.amount
            line = Line(
                team,
                known.cost_center if known else None,
                charge,
                month,
                resource,
                units.unit_of(resource).usage,
                hours(resource, figures.amount),
                None if is_unpriced else decimal(cost, places),
                hours(resource, figures.estimated),
                hours(resource, figures.unpriced),
                mean_rate=_mean_rate(resource, figures),
            )
            lines.append(line)
    return in_order(lines)


def hours(resource: str, size_ns: Fraction) -> Decimal:
    return units.hours(resource, nearest(size_ns))


def _mean_rate(resource: str, figures: Figures) -> Decimal | None:
    if not (priced := figures.amount - figures.unpriced):
        return None
    rate = figures.cost * units.unit_of(resource).scale * HOUR / priced
    return units.ratio(*rate.as_integer_ratio(), _RATE_PLACES)


def _charges(measured: Measured, model: CostModel) -> Iterator[tuple[str, str, str, Figures]]:
    priced = {price.resource for price in model.prices}
    for resource, usage in measured.whole.usage.items():
        if resource in priced or resource != _SLOTS:
            yield from ((team, USAGE, resource, figures) for team, figures in usage.items())
    yield from (share[:4] for share in shares(measured, model))


def shares(measured: Measured, model: CostModel) -> Iterator[Share]:
    """Each team's part of the idle and system cost."""
    teams = model.teams_among({team for by_team in measured.whole.usage.values() for team in by_team})
    for charge in (IDLE, SYSTEM):
        sharing = model.shared[charge]
        by_pool = sharing == "usage" and not model.as_release_2
        pools: list[tuple[Pool | None, PoolUse]] = (
            [*measured.pools.items()] if by_pool else [(None, measured.whole)]
        )
        for pool, use in pools:
            for resource, figures in _left_over(use, charge):
                usage = use.usage.get(resource, {})
                weights = {team.name: Fraction(1) for team in teams if sharing == "even"}
                # Pods on unknown nodes are not given their cost back as negative idle cost.
                if sharing == "usage" and (resource in use.capacity or not by_pool):
                    weights = usage_weights(
                        {team: (its.amount, its.cost) for team, its in usage.items()}, by_pool=by_pool
                    )
                whole = sum(weights.values())
                for team, weight in weights.items():
                    part = round(weight / whole, _SHARE_PLACES) if len(pools) > 1 else weight / whole
                    yield Share(team, charge, resource, figures * part, pool, part)
                if not weights:
                    yield Share(UNSHARED, charge, resource, figures, pool)


def shares_by_pool(measured: Measured, model: CostModel) -> Iterator[Share]:
    """As `shares`, but one of all pools is divided by where it arose. Release 2 knew no pools."""
    for share in shares(measured, model):
        if share.pool or model.as_release_2:
            yield share
            continue
        for pool, use in measured.pools.items():
            yield share._replace(figures=_left(use, share.charge, share.resource) * share.part, pool=pool)


def usage_weights(usage: Mapping[K, tuple[N, N]], *, by_pool: bool) -> dict[K, N]:
    """Of amounts and costs: the costs. In a pool whose usage cost nothing, the amounts."""
    costs = {key: cost for key, (_, cost) in usage.items() if cost > 0}
    return costs if costs or not by_pool else {key: amount for key, (amount, _) in usage.items()}


def _left_over(use: PoolUse, charge: str) -> Iterator[tuple[str, Figures]]:
    for resource in sorted({*use.capacity, *use.system, *use.usage}):
        if use.capacity.get(resource, Figures()).cost or _held(use, resource).cost:
            yield resource, _left(use, charge, resource)


def _left(use: PoolUse, charge: str, resource: str) -> Figures:
    if charge == SYSTEM:
        return use.system.get(resource, Figures())
    held = _held(use, resource)
    idle = use.capacity.get(resource, Figures()) + held * -1
    # What was inferred of the pods is as much in doubt of the room that they left.
    return replace(idle, estimated=min(held.estimated, abs(idle.amount)))


def _held(use: PoolUse, resource: str) -> Figures:
    return sum(use.usage.get(resource, {}).values(), use.system.get(resource, Figures()))
