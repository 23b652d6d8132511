"""Which pod a measured span is of, and what it says of each resource. Python and SQL both ask here."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Double, MetaData, Numeric, Select, Subquery, cast, func, quoted_name, select, union_all
from sqlalchemy.dialects.postgresql import array

from history.db.holdings import Ns, Value, its_size
from history.db.schema import HOUR_NS, SCHEMA, measured_use, pods, resource_maps
from si_events.names import MEMORY, NVIDIA_GPU, VCORE

#: What is measured, and the word for each in the names of columns.
NAMES = {VCORE: "cpu", MEMORY: "memory", NVIDIA_GPU: "gpu"}
RESOURCES = tuple(NAMES)
#: A team's reader leaves a schema in quotes whole. The holdings that these are matched to are the team's.
_EVERY_SPAN = measured_use.to_metadata(MetaData(), schema=quoted_name(SCHEMA, quote=True))


def sized(held: Select[Any]) -> Select[Any]:
    """`holdings`, as `matched` and `summed` take them."""
    rows = held.outerjoin(resource_maps, its_size())
    return rows.add_columns(pods.c.key.label("allocation_key"), resource_maps.c.resources)


def matched(held: Subquery, cluster_id: int | Value, start_ns: Ns, end_ns: Ns) -> Subquery:
    """The parts of a window's holdings that have samples, with their own `from_ns` and `until_ns`.

    `held` must have `allocation_key`, `namespace` and `pod_name`. A span is of the pod that has its uid, or
    if it has none, of whichever had its name at the time. Use is taken to be even within a span.
    """
    use = _EVERY_SPAN.c
    length_ms = cast(func.nullif(use.until_ns - use.from_ns, 0), Double).op("/")(10**6)
    overlaps = select(
        *(column for column in held.c if column.name not in ("from_ns", "until_ns")),
        func.greatest(use.from_ns, held.c.from_ns).label("from_ns"),
        func.least(use.until_ns, held.c.until_ns).label("until_ns"),
        # Means, in the scheduler's units.
        (cast(use.cpu_ms, Double) * 1000).op("/")(length_ms).label("cpu"),
        cast(use.memory_mean, Double).label("memory"),
        cast(use.gpu_ms, Double).op("/")(length_ms).label("gpu"),
        cast(use.memory_peak, Double).label("memory_peak"),
    ).where(
        use.cluster_id == cluster_id,
        use.hour_ns > start_ns - HOUR_NS,
        use.hour_ns < end_ns,
        use.from_ns < held.c.until_ns,
        func.greatest(use.until_ns - 1, use.from_ns) >= held.c.from_ns,  # a lone sample has no length
    )
    by_name = (use.uid.is_(None), use.namespace == held.c.namespace, use.pod_name == held.c.pod_name)
    return union_all(overlaps.where(use.uid == held.c.allocation_key), overlaps.where(*by_name)).subquery()


def summed(spans: Subquery, groups: Sequence[str]) -> Select[Any]:
    """Rows of `matched` that have `resources`, summed by some of their columns and by `resource`.

    `covered` is the time that has samples, `measured` what was requested in it and `used` what was used,
    both as size x nanoseconds. `request` is the largest size. `peak` is the highest sample of memory, and
    otherwise the highest mean of a span.
    """
    length_ns = spans.c.until_ns - spans.c.from_ns
    means = [spans.c[name] for name in NAMES.values()]
    aggregates: dict[str, list[Value]] = {
        "covered": [func.sum(length_ns).filter(mean.is_not(None)) for mean in means],
        # A sum of floats would depend on their order.
        "used": [func.sum(cast(mean * func.nullif(length_ns, 0), Numeric)) for mean in means],
        "peak": [func.max(each) for each in (spans.c.cpu, spans.c.memory_peak, spans.c.gpu)],
    }
    # Sizes are unpacked only after this, once for each group.
    keys = [*(spans.c[name] for name in groups), spans.c.resources]
    unnested = (func.unnest(array(values)).label(name) for name, values in aggregates.items())
    rows = (
        select(*keys, func.unnest(array(RESOURCES)).label("resource"), *unnested).group_by(*keys).subquery()
    )
    size = func.coalesce(cast(rows.c.resources.op("->>")(rows.c.resource), Numeric), 0)
    cell = [*(rows.c[name] for name in groups), rows.c.resource]
    return (
        select(
            *cell,
            func.sum(rows.c.covered).label("covered"),
            func.sum(size * rows.c.covered).label("measured"),
            func.sum(rows.c.used).label("used"),
            cast(func.max(rows.c.peak), Numeric).label("peak"),
            func.max(size).label("request"),
        )
        .where(rows.c.covered.is_not(None), (size > 0) | (rows.c.resource != NVIDIA_GPU))
        .group_by(*cell)
    )
