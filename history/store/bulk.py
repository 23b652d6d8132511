"""Set-based writes: COPY for the big tables, and one statement for all of a small table's rows."""

from collections.abc import Iterable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, Literal

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    any_,
    literal,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from history.db.schema import SCHEMA
from history.db.weeks import ensure_weeks, week_of

_COPY_TYPES = (
    (BigInteger, "int8"),
    (SmallInteger, "int2"),
    (Integer, "int4"),
    (Boolean, "bool"),
    (Text, "text"),
    (LargeBinary, "bytea"),
    (JSONB, "jsonb"),
)


def name_in(connection: Connection, table: Table) -> str:
    """The table's name, in the scratch schema if the connection is directed to one."""
    schema = (connection.get_execution_options().get("schema_translate_map") or {}).get(SCHEMA, SCHEMA)
    return f"{schema}.{table.name}"


def is_among(column: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
    """Like IN, but with one parameter however many the values."""
    element = Text() if isinstance(column.type, Text) else BigInteger()
    return column == any_(literal(list(values), ARRAY(element)))


def copy(connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """Append rows that have every column, in the table's order."""
    if not rows:
        return
    name = name_in(connection, table)
    if table.info["split_by"] and name == table.fullname:
        times = list(map(itemgetter(table.columns.keys().index(table.info["split_by"])), rows))
        first, last = min(times), max(times)
        ensure_weeks(connection, table, [first] if week_of(first) == week_of(last) else times)
    columns = ", ".join(f'"{column.name}"' for column in table.columns)
    cursor = connection.connection.cursor()
    with cursor.copy(f"COPY {name} ({columns}) FROM STDIN (FORMAT BINARY)") as stream:
        stream.set_types(_copy_types(table))
        write = stream.write_row
        for row in rows:
            write(row)


@cache
def _copy_types(table: Table) -> list[str]:
    return [
        next(name for kind, name in _COPY_TYPES if isinstance(column.type, kind)) for column in table.columns
    ]


def upsert(
    connection: Connection,
    table: Table,
    cluster_id: int,
    rows: Iterable[dict[str, Any]],
    on_conflict: Literal["keep", "replace", "add"] = "replace",
) -> None:
    """Write rows that all have the same columns, less the cluster. No two may have one key."""
    listed = list(rows)
    if not listed:
        return
    name = name_in(connection, table)
    key = table.primary_key.columns.keys()
    columns = [f'"{column}"' for column in listed[0]]
    values = [f'"{column}"' for column in listed[0] if column not in key]
    addend = "stored.{0} + " if on_conflict == "add" else ""
    assignments = ", ".join(("{0} = " + addend + "excluded.{0}").format(column) for column in values)
    action = "NOTHING" if on_conflict == "keep" else f"UPDATE SET {assignments}"
    connection.exec_driver_sql(
        f"INSERT INTO {name} AS stored (cluster_id, {', '.join(columns)}) "
        f"SELECT %s, {', '.join(columns)} FROM json_populate_recordset(NULL::{name}, %s::json) "
        f"ON CONFLICT ({', '.join(key)}) DO {action}",
        (cluster_id, msgspec.json.encode(listed).decode()),
    )
