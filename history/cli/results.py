"""Prints a query's result: the rows on standard output, and what to know about them on standard error."""

from decimal import Decimal
from typing import TYPE_CHECKING, Any

from history.cli.output import Format, note, print_rows

if TYPE_CHECKING:
    from history.queries.core.base import Result

_LEAST_DECIMALS = 3


def print_result(result: "Result", format: Format) -> None:
    print_rows(result.columns, _rounded(result) if format == Format.TABLE else result.rows, format)
    for remark in result.remarks():
        note(remark)


def _rounded(result: "Result") -> list[dict[str, Any]]:
    """For the eye, each column gets just the decimals that show two digits of its smallest figure."""
    from history.columns import type_of, types
    from history.queries.core.units import describe_duration

    rows = [dict(row) for row in result.rows]
    for name in result.columns:
        for row in rows:
            if isinstance(row.get(name), dict) and type_of(name, row[name]) is types.WORD_SECONDS:
                row[name] = ", ".join(f"{word} {describe_duration(its)}" for word, its in row[name].items())
        cells = [row for row in rows if isinstance(row.get(name), Decimal)]
        if figures := [row[name] for row in cells if row[name]]:
            given = max(-figure.as_tuple().exponent for figure in figures)
            needed = max(_LEAST_DECIMALS, 1 - min(figure.adjusted() for figure in figures))
            for row in cells:
                row[name] = Decimal(f"{row[name]:.{max(0, min(given, needed))}f}")
    return rows
