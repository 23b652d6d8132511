"""From the scheduler's millicores, bytes and nanoseconds to what people read."""

from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from history.times import HOUR, SECOND
from si_events.names import EPHEMERAL_STORAGE, HUGEPAGES_PREFIX, MEMORY, VCORE

#: Decimal places of an amount. A millicore for a millisecond, 3e-10 core-hours, still shows.
PLACES = 12

_ZERO = Decimal(0)


class Unit(NamedTuple):
    size: str  # of what is held at one moment
    usage: str  # of size x time
    scale: int  # how many of the scheduler's units make one


CORES = Unit("cores", "core-hours", 1000)
GIBIBYTES = Unit("GiB", "GiB-hours", 2**30)
UNITS = Unit("units", "unit-hours", 1)


@lru_cache(maxsize=1024)
def unit_of(resource: str) -> Unit:
    if resource == VCORE:
        return CORES
    if resource in (MEMORY, EPHEMERAL_STORAGE, "storage") or resource.startswith(HUGEPAGES_PREFIX):
        return GIBIBYTES
    return UNITS


def ratio(numerator: int, denominator: int, places: int = PLACES) -> Decimal:
    """The quotient rounded once, half up, without trailing zeros, whatever the caller's decimal context."""
    if not numerator:
        return _ZERO
    digits = (2 * numerator * 10**places + denominator) // (2 * denominator)
    while places and digits % 10 == 0:
        digits, places = digits // 10, places - 1
    return Decimal(f"{digits}e-{places}")


def hours(resource: str, size_ns: int) -> Decimal:
    """A sum of size x nanoseconds in core-hours, GiB-hours or unit-hours."""
    return ratio(size_ns, unit_of(resource).scale * HOUR)


def size(resource: str, amount: int) -> Decimal:
    """A size in cores, GiB or units."""
    return ratio(amount, unit_of(resource).scale)


def mean_size(resource: str, size_ns: int, span_ns: int) -> Decimal:
    """The size that, held for the whole span, gives this sum of size x nanoseconds."""
    return ratio(size_ns, unit_of(resource).scale * span_ns)


def seconds(ns: int) -> Decimal:
    return ratio(ns, SECOND)
