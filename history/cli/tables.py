"""Objects' rows for the eye: times in the reader's zone, and resources in cores and GiB."""

from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import Any

from history.cli.output import Format, print_rows

_RESOURCES = frozenset(
    {"resource", "capacity", "allocated", "occupied", "available", "pending", "headroom"}
    | {"max_resource", "guaranteed_resource"}
)
_FIRST = ("vcore", "memory")
_SINGULAR = {"cores": "core", "pods": "pod"}


def print_table(columns: Sequence[str], rows: Iterable[dict[str, Any]], zone: tzinfo) -> None:
    shown = ({name: cell(name, row.get(name), zone) for name in columns} for row in rows)
    print_rows(columns, shown, Format.TABLE)


def cell(column: str, value: Any, zone: tzinfo) -> Any:
    if isinstance(value, dict) and column in _RESOURCES:
        return describe_resources(value)
    if isinstance(value, datetime):
        return value.astimezone(zone).isoformat().replace("+00:00", "Z")
    if isinstance(value, Decimal) and column.endswith("seconds"):
        return round(value, 3)
    if isinstance(value, Decimal) and column.endswith("amount"):
        return round(value, 4)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    return value


def describe_resources(amounts: dict[str, int]) -> str:
    from history.queries.units import UNITS, ratio, unit_of

    parts = []
    for name in sorted(amounts, key=lambda name: (*_FIRST, name).index(name)):
        unit = unit_of(name)
        words = [] if unit == UNITS else [unit.size]
        words += [] if name in _FIRST else [name]
        size = format(ratio(amounts[name], unit.scale, 3), "f")
        parts.append(
            " ".join([size, *(_SINGULAR.get(word, word) if size == "1" else word for word in words)])
        )
    return ", ".join(parts)
