"""Rows as JSON and CSV text, for the command line and the API alike."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec

Row = Mapping[str, Any]

_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
_SURROGATE = re.compile("[\ud800-\udfff]")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def to_json(value: object) -> bytes:
    """JSON in which Decimals are numbers with all their digits, times RFC 3339 and intervals seconds."""
    return _ENCODER.encode(_plain(value))


def to_text(value: object) -> str:
    """One cell: nothing for null, JSON for what is nested."""
    plain = _plain(value)
    if plain is None:
        return ""
    return plain if isinstance(plain, str) else _ENCODER.encode(plain).decode()


def json_chunks(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    """An array of objects, one a line, in pieces that can be streamed."""
    empty = True
    for row in rows:
        yield ("[\n" if empty else ",\n") + to_json({name: row.get(name) for name in columns}).decode()
        empty = False
    yield "[]\n" if empty else "\n]\n"


def csv_chunks(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    """A header and then the rows, one record a piece."""
    yield _csv_record(columns)
    for row in rows:
        yield _csv_record(row.get(name) for name in columns)


def _csv_record(values: Iterable[object]) -> str:
    buffer = io.StringIO()
    # The writer quotes only the line breaks that its terminator holds, so it gets both.
    csv.writer(buffer, lineterminator="\r\n").writerow(map(_csv_cell, values))
    return buffer.getvalue().removesuffix("\r\n") + "\n"


def _csv_cell(value: object) -> str:
    # A leading apostrophe keeps a spreadsheet from running a user's text as a formula.
    return "'" + to_text(value) if isinstance(value, str) and _FORMULA.match(value) else to_text(value)


def _plain(value: object) -> object:
    """The value in types that the encoder writes as we want them."""
    match value:
        case Enum():
            return _plain(value.value)
        case str():
            return str(value) if value.isascii() else _SURROGATE.sub("\ufffd", value)
        case None | int() | float() | msgspec.Raw():
            return value
        case Decimal():
            return msgspec.Raw(format(value, "f")) if value.is_finite() else None
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes() | memoryview():
            return "\\x" + value.hex()
        case Mapping():
            return {to_text(key): _plain(item) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [_plain(item) for item in value]
    return _plain(msgspec.to_builtins(value, builtin_types=(Decimal, datetime, timedelta), enc_hook=str))
