"""When each queue's pods held or asked for which size, in a form that arrays are made from."""

from typing import Any

from sqlalchemy import LargeBinary, Select, Subquery, func, literal, select
from sqlalchemy.dialects.postgresql import aggregate_order_by

from history.db import holdings
from history.db.holdings import OF_POD, Value
from history.db.schema import pods

QUEUE_COLUMNS = ("partition_id", "queue_id", "queue")


def held(cluster_id: int, start_ns: int, end_ns: int) -> Select[Any]:
    rows = select(OF_POD["queue_id"], pods.c.resource_map_id).select_from(holdings.joined())
    return _of_queues(holdings.held_at_once(rows, cluster_id, start_ns, end_ns))


def asked(cluster_id: int, start_ns: int, end_ns: int) -> Select[Any]:
    return _of_queues(holdings.asked_at_once(cluster_id, start_ns, end_ns))


def _of_queues(rows: Select[Any]) -> Select[Any]:
    return rows.add_columns(OF_POD["partition_id"], OF_POD["queue"]).where(
        OF_POD["queue_id"].is_not(None), pods.c.resource_map_id.is_not(None)
    )


def packed(rows: Subquery) -> Value:
    """From, until and the size's id, as three big-endian integers of 64 bits."""
    first, second, third = (func.int8send(each) for each in rows.c["from_ns", "until_ns", "resource_map_id"])
    return first.concat(second).concat(third)


def joined(some: Value, *, in_order: bool = False) -> Value:
    """Aggregates packed spans."""
    nothing = literal(b"")
    return func.string_agg(
        some, aggregate_order_by(nothing, some) if in_order else nothing, type_=LargeBinary
    )
