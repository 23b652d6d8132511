"""What to simulate."""

import math
from dataclasses import dataclass

from history.errors import BadInputError
from history.times import DAY, HOUR

MONDAY_2026_01_05 = 1_767_571_200 * 10**9


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The same scenario always gives the same bytes.

    `load` multiplies the arrivals, and from 1 up also the quotas and the nodes. Without `snapshots` the
    events are like Apache's, and a state dump every `dump_every_ns` tells what they leave out.
    """

    seed: int = 0
    start_ns: int = MONDAY_2026_01_05
    days: float = 30
    load: float = 1
    snapshots: bool = True
    dump_every_ns: int = 6 * HOUR
    restart: bool = True

    def __post_init__(self) -> None:
        for name in ("start_ns", "days", "load", "dump_every_ns"):
            if not 0 < getattr(self, name) < math.inf:
                raise BadInputError(f"a simulation's {name} must be above zero, not {getattr(self, name)}")

    @property
    def end_ns(self) -> int:
        return self.moment(1)

    def moment(self, fraction: float) -> int:
        """The time at which this much of the span has passed."""
        return self.start_ns + round(self.days * DAY * fraction)

    def scaled(self, size: int) -> int:
        """A quota or a number of nodes at this load. It never shrinks, so that every job still fits."""
        return math.ceil(size * max(self.load, 1))
