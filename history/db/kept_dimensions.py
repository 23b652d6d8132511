"""The dimensions that the totals keep beyond their fixed ones, because a cost model has named them.

They are named as in a question, `label:team`, or with the one value that is kept, `application=etl`. A key's
column `further` has their values as JSON, in the shape of the columns of `holdings`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, Select, Table, Text, case, cast, func, literal, null, select
from sqlalchemy.dialects.postgresql import JSONB

from history.db import bulk
from history.db.holdings import FIXED_COLUMNS, OF_POD, Value
from history.db.schema import kept_dimensions, usage_keys
from history.db.schema.billing import cost_models
from history.dimensions import BY_NAME, CLUSTER, STORED_DIMENSIONS, Dimension

_FURTHER = [each for each in STORED_DIMENSIONS if each.column not in FIXED_COLUMNS]
#: The columns of `holdings` that `further` may have a part of.
FURTHER_COLUMNS = tuple(each.column for each in _FURTHER)


def names_to_keep(fits: Mapping[str, str]) -> list[str]:
    """What the totals must keep to tell whether these values of dimensions fit."""
    return [
        f"{name}={value}" if dimension.kept_by_value else name
        for name, value in fits.items()
        if name != CLUSTER and (dimension := BY_NAME[name.partition(":")[0]]) in _FURTHER
    ]


def read(connection: Connection, cluster_id: int) -> dict[str, int]:
    """Each, and from when on all usage has it."""
    kept = kept_dimensions.c
    query = select(kept.dimension, kept.from_ns).where(kept.cluster_id == cluster_id)
    return dict(connection.execute(query).all())


def add(connection: Connection, cluster_id: int, from_ns: Mapping[str, int]) -> None:
    rows = ({"dimension": name, "from_ns": ns} for name, ns in from_ns.items())
    bulk.upsert(connection, kept_dimensions, cluster_id, rows, "keep")


def missing(connection: Connection, cluster_id: int) -> set[str]:
    """Those that a stored model names and the totals lack. Until they have them, questions read the pods."""
    named = set(connection.scalars(select(func.unnest(cost_models.c.dimensions, type_=Text)).distinct()))
    return named - read(connection, cluster_id).keys() if named else named


def further(names: Iterable[str]) -> Value:
    """The column `further` for a row of `holdings`."""
    names, values = sorted(names), {}
    for dimension in _FURTHER:
        column = OF_POD[dimension.column]
        if keys := _after(f"{dimension.name}:", names):
            tags = (f"{dimension.key_prefix}{key}" for key in keys)
            values[dimension.column] = _object({tag: _text_at(column, tag) for tag in tags})
        elif dimension.name in names:
            values[dimension.column] = column
        elif chosen := _after(f"{dimension.name}=", names):
            values[dimension.column] = case((bulk.is_among(cast(column, Text), chosen), column))
    return cast(_object(values) if values else null(), Text).label("further")


def described_keys(cluster_id: int, table: Table = usage_keys) -> Select[Any]:
    """A cluster's keys, with the columns of `holdings` as far as they are kept."""
    keys = table.c
    own = [column for column in keys if column.name not in ("cluster_id", "further")]
    # OFFSET 0 parses each key once, however many rules read it.
    parsed = select(*own, cast(keys.further, JSONB)).where(keys.cluster_id == cluster_id).offset(0).subquery()
    kept = (_column(parsed.c.further, each) for each in _FURTHER if each.column not in keys)
    return select(*list(parsed.c)[:-1], *kept)


def kept_values(cluster_id: int, name: str) -> Select[Any]:
    """The values of one kept dimension. They outlast `prune`."""
    family, _, key = name.partition(":")
    dimension = BY_NAME[family]
    value = _column(cast(usage_keys.c.further, JSONB), dimension)
    value = _text_at(value, f"{dimension.key_prefix}{key}") if key else value
    return select(value).where(usage_keys.c.cluster_id == cluster_id)


def _column(document: Value, dimension: Dimension) -> Value:
    name = dimension.column
    value = document.op("->", return_type=JSONB)(literal(name, Text))
    return (value if dimension.keyed else _text_at(document, name)).label(name)


def _text_at(document: Value, key: str) -> Value:
    return document.op("->>", return_type=Text)(literal(key, Text))


def _after(prefix: str, names: Iterable[str]) -> list[str]:
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def _object(values: Mapping[str, Value]) -> Value:
    """Without its nulls, and null if that leaves nothing."""
    pairs = (part for name, value in values.items() for part in (literal(name, Text), value))
    return func.nullif(func.jsonb_strip_nulls(func.jsonb_build_object(*pairs)), func.jsonb_build_object())
