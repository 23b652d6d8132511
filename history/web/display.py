"""Figures, sizes, durations and times as people read them."""

import re
from collections.abc import Mapping
from datetime import datetime, tzinfo
from decimal import Decimal

from history.db.units import Unit
from history.queries.core import units
from si_events.names import MEMORY, NVIDIA_GPU, VCORE

Number = Decimal | float | int

_RESOURCE_NAMES = {VCORE: "CPU", MEMORY: "Memory", NVIDIA_GPU: "GPU", "pods": "Pods"}
resource_order, duration = units.resource_order, units.describe_duration
_WORDS = {
    "released": "ended",
    "not_for_gpus": "none for GPUs",
    "queue_quota": "queue quota",
    "user_quota": "user quota",
    "predicates": "no fitting node",
    "queue_max_applications": "queue's application limit",
    "user_max_applications": "user's application limit",
}


def number(value: Number) -> str:
    """Two decimals; below 1, as many as three significant digits need, so that little never reads as 0."""
    if isinstance(value, int):
        return f"{value:,}"
    if value and -1 < value < 1:
        return f"{Decimal(f'{value:.3g}'):f}"
    return f"{value:,.2f}" if value else "0"


def money(value: Number, currency: str | None = None) -> str:
    """Always two decimals, and never 0.00 for something."""
    text = f"{value:,.2f}"
    return in_currency("<0.01" if value > 0 and text == "0.00" else text, currency)


def in_currency(figure: str, currency: str | None) -> str:
    return f"{figure} {currency}" if currency else figure


def signed(value: Number, figure: str) -> str:
    """`figure` is the value's size."""
    return ("+" if value > 0 else "\N{MINUS SIGN}" * (value < 0)) + figure


def moves(part: Number | None, figure: str) -> bool:
    """Whether a part of a figure is large enough to change a digit that is shown."""
    decimals = sum(map(str.isdigit, figure.partition(".")[2]))
    return abs(float(part or 0)) >= 0.5 / pow(10.0, decimals)


def brief(value: Number) -> str:
    """For where no column of decimals needs lining up."""
    text = number(round(value) if abs(float(value)) >= 1000 else value)
    return text.rstrip("0").rstrip(".") if "." in text else text


def time_unit(longest_seconds: Number) -> tuple[str, int]:
    """The unit for an axis, and how many seconds it has."""
    return (
        ("hours", 3600)
        if longest_seconds > 7200
        else ("minutes", 60)
        if longest_seconds > 120
        else ("seconds", 1)
    )


def percent(share: Number) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def bar(share: float) -> str:
    """A share as a length in CSS."""
    return f"{min(share, 1):.1%}"


def clock(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def span(start: datetime, end: datetime, zone: tzinfo) -> str:
    """Both ends, without what the second would repeat."""
    start, end, length = start.astimezone(zone), end.astimezone(zone), (end - start).total_seconds()
    precision = "milliseconds" if length < 1 else "seconds" if length < 3600 else "minutes"
    first, last = (moment.time().isoformat(precision) for moment in (start, end))
    day = "" if end.date() == start.date() else f"{end:%Y-%m-%d} "
    return f"{start:%Y-%m-%d} {first} \N{EN DASH} {day}{last}"


def resource_name(resource: str) -> str:
    return _RESOURCE_NAMES.get(resource, resource)


def unit_of(resource: str) -> Unit:
    """The API counts GPUs and pods in `units`. People call them by their names."""
    if resource.endswith("/gpu"):
        return Unit("GPUs", "GPU-hours", 1)
    return Unit("pods", "pod-hours", 1) if resource == "pods" else units.unit_of(resource)


def amount_title(resource: str) -> str:
    name, unit = resource_name(resource), unit_of(resource).usage
    return unit if unit.startswith(name) else f"{name}, {unit}"


def size(resource: str, amount: int) -> str:
    return sizes({resource: amount})


def sizes(resources: Mapping[str, int]) -> str:
    """Every pod takes one of `pods`, so that count shows only where it is all that there is."""
    others = {name: amount for name, amount in resources.items() if name != "pods"}
    return with_gpus(units.describe_sizes(others or resources, brief))


def with_gpus(text: str) -> str:
    text = text.replace(f"unit-hours of {NVIDIA_GPU}", "GPU-hours")
    return re.sub(
        rf"([\d,.]+) {re.escape(NVIDIA_GPU)}\b", lambda its: f"{its[1]} GPU{'s' * (its[1] != '1')}", text
    )


def words(name: str) -> str:
    """A reason or a column's name, without its underscores."""
    return _WORDS.get(name, name.replace("_", " "))


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")
