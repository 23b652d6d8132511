"""Prints rows on standard output and notes on standard error."""

import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from enum import StrEnum
from typing import Any

# Control characters, and those that reorder text or break lines.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_MEASURED_ROWS = 10_000
_MEASURED_CHARACTERS = 2**24
_WIDEST_PADDING = 120


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def print_rows(columns: Sequence[str], rows: Iterable[Any], format: Format | str = Format.TABLE) -> None:
    """Print mappings from column name to value, as they come."""
    from history import formats

    # A query that fails at once leaves no header behind.
    rows = iter(rows)
    rows = itertools.chain(list(itertools.islice(rows, 1)), rows)
    if format == Format.TABLE:
        chunks = _table_lines(columns, rows)
    else:
        chunks = (formats.json_chunks if format == Format.JSON else formats.csv_chunks)(columns, rows)
        if sys.stdout.isatty():
            chunks = (_escape_lines(chunk) for chunk in chunks)
    sys.stdout.writelines(chunks)
    sys.stdout.flush()


def note(message: str) -> None:
    """Tell the user something that is not part of the answer."""
    print(_escape_lines(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """The text with whatever would steer a terminal spelled out."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _escape_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _table_lines(columns: Sequence[str], rows: Iterator[Any]) -> Iterator[str]:
    """Aligned columns, never cut or wrapped, so that an id can always be copied or piped."""
    from rich.cells import cell_len

    from history.formats import json_texts, to_text
    from history.packed import Packed

    def cells(row: Any) -> list[str | Packed]:
        values = (row.get(name) for name in columns)
        return [
            each if isinstance(each, Packed) and each.is_long else printable(to_text(each)) for each in values
        ]

    def width_of(text: str | Packed) -> int:
        return cell_len(text) if isinstance(text, str) else text.size

    def line(texts: Sequence[str | Packed]) -> Iterator[str]:
        written = ""
        for text, width, right in zip(texts, widths, numeric, strict=True):
            if isinstance(text, Packed):
                yield written
                yield from map(printable, json_texts(text))
                written = "  "
            else:
                padding = " " * (width - cell_len(text))
                written += (padding + text if right else text + padding) + "  "
        yield written.rstrip() + "\n"

    header, body, numeric, size = [printable(name) for name in columns], [], [False] * len(columns), 0
    for row in itertools.islice(rows, _MEASURED_ROWS):
        body.append(cells(row))
        numeric = [
            was or type(row.get(name)) in (int, float, Decimal)
            for was, name in zip(numeric, columns, strict=True)
        ]
        size += sum(len(text) if isinstance(text, str) else text.size for text in body[-1])
        if size > _MEASURED_CHARACTERS:
            break
    widths = [min(max(map(width_of, texts)), _WIDEST_PADDING) for texts in zip(header, *body, strict=True)]
    yield from line(header)
    yield from line(["-" * width for width in widths])
    for texts in itertools.chain(body, map(cells, rows)):
        yield from line(texts)
