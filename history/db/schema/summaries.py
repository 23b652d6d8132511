"""What the pods that closed on one day in UTC add up to. `history.db.summaries` says how."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, Numeric, Table, Text

from history.db.schema.base import Ulid, cluster_table, required
from history.db.schema.scheduler import key_columns


def _summary(name: str, *columns: Column[Any]) -> Table:
    return cluster_table(
        name,
        None,
        required("closed_day_ns", BigInteger),
        required("day_ns", BigInteger),  # that the row is about
        *columns,
        Index(f"{name}_days_idx", "cluster_id", "closed_day_ns", "day_ns"),
    )


#: The summaries are those of exactly the pods that closed before this midnight.
summarized = cluster_table("summarized", (), required("until_ns", BigInteger))

#: As `usage_keys`, with two more dimensions.
summary_keys = cluster_table(
    "summary_keys", ("key_id",), *key_columns(), Column("workload", Text), Column("creator", Text)
)

#: For how long each size was held.
summed_holdings = _summary(
    "summed_holdings",
    required("key_id", BigInteger),
    Column("resource_map_id", BigInteger),
    required("told_pods", Integer),  # that ran last on this day, and that Kubernetes told of
    required("oom_kills", Integer),
    required("estimated", Boolean),
    required("held_ns", Numeric),
    required("application_id", Text),
)

#: The rows of `history.db.measured.summed`.
summed_use = _summary(
    "summed_use",
    required("key_id", BigInteger),
    required("resource", Text),
    *(Column(name, Numeric) for name in ("measured", "used", "peak", "request")),
)

#: How pods ended, by the day of that.
summed_endings = _summary(
    "summed_endings",
    required("key_id", BigInteger),
    Column("resource_map_id", BigInteger),
    Column("exit_code", Integer),
    required("pods", Integer),
    required("estimated", Boolean),
    *(Column(name, Text) for name in ("phase", "exit_reason", "end_reason")),
    required("held_ns", Numeric),
)

#: A run's pods as one, by the day on which their application began.
summed_runs = _summary(
    "summed_runs",
    required("key_id", BigInteger),
    required("submitted_ns", BigInteger),
    required("first_ns", BigInteger),
    *(Column(name, BigInteger) for name in ("start_ns", "end_ns", "decided_ns")),
    Column("failed", Integer),
    required("has_ended", Boolean),
    Column("application_failed", Boolean),
    required("run", Text),
)

#: When each pod of a queue held or asked for which size, by the day on which that began.
packed_spans = _summary(
    "packed_spans",
    required("is_asked", Boolean),
    Column("partition_id", Ulid),
    required("queue_id", Ulid),
    Column("queue", Text),
    required("packed", LargeBinary),
)

#: Kubernetes's pods for YuniKorn that finished on the day, if the scheduler closed no such pod on it.
unmatched_pods = _summary("unmatched_pods", required("uid", Text))
