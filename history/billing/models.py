"""`billing apply` and `billing show`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from difflib import unified_diff

from sqlalchemy import Connection, Engine, select

from history.access.teams import follow_renames
from history.billing.closed import closed_months
from history.billing.lines import team_order
from history.billing.lock import changing_billing
from history.billing.model_warnings import doubts
from history.billing.money import add_up, less, minor_places
from history.billing.month_lines import Computation
from history.billing.months import month_at, parse_month, shifted
from history.db.schema.billing import closed_statements, cost_models
from history.db.schema.bills import bills
from history.errors import RefusedError
from history.log.storage.sources import current_actor
from history.pricing.model import CostModel
from history.pricing.versions import store_model
from history.queries.core.base import PrunedError, Result
from history.queries.core.reader import Reader, reading
from history.usage.refresh import refresh_all

_EFFECTS = ("month", "state", "team", "cost_before", "cost", "change")


@dataclass(frozen=True)
class Plan:
    model: CostModel  # with the version that it would get
    is_new: bool  # not if it is the latest version, and holds for all that it is to restate already
    changed_lines: list[str]
    doubts: list[str]
    effects: Result  # on each team's cost, in the months that it restates and the latest open ones


def model_versions(reader: Reader) -> Result:
    columns = ["version", "applied_at", "applied_by", "content", "restates_from"]
    query = select(*(cost_models.c[name] for name in columns))
    found = reader.execute(query.order_by(cost_models.c.version)).mappings()
    return Result(columns, list(map(dict, found)))


def plan_model(engine: Engine, model: CostModel, from_month: str | None = None) -> Plan:
    """It restates the closed months from `from_month` on, and without that none."""
    from_month = None if from_month is None else parse_month(from_month, model.month_zone)
    with reading(engine) as reader:
        latest = reader.cost_model()
        _check_currency(reader, model)
        before, version = (latest.content, latest.version or 0) if latest else ("", 0)
        names = (f"version {version}", f"version {version + 1}")
        changed = list(
            unified_diff(before.splitlines(), model.content.splitlines(), *names, n=2, lineterm="")
        )
        if latest and not changed and not any(from_month and from_month <= month for month in latest.kept):
            return Plan(latest, False, [], doubts(reader, latest), Result(list(_EFFECTS), []))
        model = reader.next_cost_model(model, from_month)
        return Plan(model, True, changed, doubts(reader, model), _effects(reader, latest, model))


def _effects(reader: Reader, latest: CostModel | None, model: CostModel) -> Result:
    closed, places, zone = closed_months(reader), minor_places(model.currency), model.month_zone
    last = month_at(max((cluster.observed_ns for cluster in reader.clusters()), default=0), zone)
    result = Result(list(_EFFECTS), [])
    for month in sorted({*closed, shifted(last, -1), last} - model.kept.keys()):
        before, after = _team_costs(reader, latest, month, model.was), _team_costs(reader, model, month, {})
        for team in sorted({*(before or ()), *after}, key=team_order) if after is not None else ():
            old, new = (
                None if costs is None else add_up([costs.get(team)], places) for costs in (before, after)
            )
            if old != new:
                change = None if old is None else less(new, old, places)
                state = "closed" if month in closed else "open"
                result.rows.append(dict(zip(_EFFECTS, (month, state, team, old, new, change), strict=True)))
    if any(row["state"] == "closed" for row in result):
        result.notes.append(
            "Closed statements stay as they are: their changes become adjustments in the next open month."
        )
    if model.kept:
        result.notes.append(
            f"Closed months keep the version that they have: {len(model.kept):,}, up to {max(model.kept)}. "
            "To restate them, give --from MONTH."
        )
    return result


def _team_costs(
    reader: Reader, model: CostModel | None, month: str, renamed: Mapping[str, str]
) -> dict[str, Decimal] | None:
    """None where they cannot be told, which a doubt says."""
    if model is None:
        return None
    try:
        computed = Computation(reader, model, month)
    except PrunedError:
        return None
    costs: dict[str, Decimal] = {}
    for line in computed.lines:
        team = computed.model.name_now(line.team)
        team = renamed.get(team, team)
        costs[team] = add_up([costs.get(team), line.cost])
    return costs


def apply_model(engine: Engine, plan: Plan) -> None:
    """Store it together with the keys and teams that follow from it, so that readers have all or none."""
    if not plan.is_new:
        return
    model = plan.model
    with changing_billing(engine, models=True) as connection:
        reader = Reader(connection)
        if (latest := reader.cost_model()) and (latest.version or 0) + 1 != model.version:
            raise RefusedError(f"Version {latest.version} was applied meanwhile. Nothing was stored.")
        _check_currency(reader, model)
        add_version(connection, model, datetime.now(UTC), current_actor())
        first = model.restates_from
        refresh_all(connection, model.month_start_ns(first) if first else None)


def add_version(connection: Connection, model: CostModel, applied_at: datetime, applied_by: str) -> None:
    store_model(connection, model, applied_at, applied_by)
    follow_renames(connection, model.was)


def _check_currency(reader: Reader, model: CostModel) -> None:
    billed = reader.scalars(select(bills.c.currency).limit(1)).first()
    if billed and model.currency and billed != model.currency.upper():
        raise RefusedError(f"the currency is {model.currency}, but the cloud bills are in {billed}")
    closed = closed_statements.c
    query = select(closed.month, closed.currency).where(closed.currency.is_distinct_from(model.currency))
    if other := reader.execute(query.limit(1)).first():
        raise RefusedError(
            f"the currency is {model.currency or 'not named'}, but {other.month} was closed in "
            f"{other.currency or 'an unnamed one'}: its adjustments could not be worked out"
        )
