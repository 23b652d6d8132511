"""What a statement is made of."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from decimal import Decimal

from history.billing.money import add_up, minor_places
from history.pricing.model import UNASSIGNED, UNSHARED, CostModel
from history.queries.core import units
from history.queries.core.base import Window
from history.queries.parameters.billing import CHARGES

USAGE, IDLE, SYSTEM, FIXED, ADJUSTMENT = CHARGES


@dataclass(frozen=True)
class Line:
    team: str
    cost_center: str | None
    charge: str
    for_month: str
    resource: str
    unit: str
    amount: Decimal
    cost: Decimal | None  # None if none of the amount has a price
    estimated_amount: Decimal
    unpriced_amount: Decimal
    adjusts: str | None = None  # of an adjustment: which charge, and why
    cause: str | None = None
    #: The cost of one `unit` that has a price, before the cost was rounded. Only of usage, idle and system.
    mean_rate: Decimal | None = None

    @property
    def subject(self) -> tuple[str, str, str]:
        """What it charges for. An adjustment has the subject of the line that it adjusts."""
        return self.team, self.adjusts or self.charge, self.resource


LINE_FIELDS = tuple(field.name for field in fields(Line))


@dataclass(frozen=True)
class Closing:
    at: datetime
    by: str
    positions: dict[str, dict[str, int]]  # by cluster and stream: the statement holds the log before these


@dataclass(frozen=True)
class Bill:
    """A month's statement."""

    month: str
    window: Window
    timezone: str
    currency: str | None
    model_version: int
    lines: list[Line]
    notes: list[str]  # about the month as a whole. They name no team and no amount, since a team reads them
    closing: Closing | None = None
    team_notes: dict[str, list[str]] = field(default_factory=dict)
    #: It was closed then, and keeps the columns that it had. The exports of release 2 lack this field.
    from_release_2: bool = True

    def only(self, teams: Collection[str]) -> "Bill":
        """What concerns these teams."""
        return replace(
            self,
            lines=[line for line in self.lines if line.team in teams],
            team_notes={team: notes for team, notes in self.team_notes.items() if team in teams},
        )

    @property
    def places(self) -> int:
        return minor_places(self.currency)

    @property
    def charges(self) -> list[str]:
        """The columns of its summary. One that was closed before there were fixed charges stays the same."""
        return [each for each in CHARGES if each != FIXED or any(line.charge == FIXED for line in self.lines)]

    def total(self, lines: Iterable[Line] | None = None) -> Decimal:
        return add_up((line.cost for line in (self.lines if lines is None else lines)), self.places)

    def by_team(self) -> dict[str, list[Line]]:
        teams: dict[str, list[Line]] = {}
        for line in self.lines:
            teams.setdefault(line.team, []).append(line)
        return teams

    def by_charge(self, lines: Iterable[Line]) -> dict[str, Decimal]:
        listed = list(lines)
        return {charge: self.total(line for line in listed if line.charge == charge) for charge in CHARGES}


def team_order(team: str) -> tuple[bool, bool, str]:
    return team == UNSHARED, team == UNASSIGNED, team


def rounding_order(teams: Iterable[str], model: CostModel) -> list[str]:
    """Of equal remainders, the earlier team's is rounded up. A new name must not move that cent."""
    return sorted(teams, key=lambda team: team_order(model.first_name(team)))


def in_order(lines: Iterable[Line]) -> list[Line]:
    return sorted(
        lines,
        key=lambda line: (
            team_order(line.team),
            CHARGES.index(line.charge),
            line.for_month,
            CHARGES.index(line.subject[1]),
            units.resource_order(line.resource),
        ),
    )
