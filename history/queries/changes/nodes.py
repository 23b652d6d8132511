"""Nodes that joined, left, were resized or were cordoned, with each burst in a pool summed."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import func, select

from history.db.schema import node_versions, nodes, partitions
from history.queries.changes import lives
from history.queries.core import stored
from history.queries.core.base import Cluster, Row, Window
from history.queries.core.reader import Reader
from history.queries.core.units import describe_sizes
from history.queries.parameters.lists import Changes
from history.times import MINUTE
from history.usage import holdings, keys

#: A burst ends at a pause of this length, and lasts at most the other.
_PAUSE_NS, _LONGEST_NS = 2 * MINUTE, 15 * MINUTE
#: The shim announces each node as cordoned, and lifts that within this time.
_ANNOUNCING_NS = MINUTE
#: A restarted scheduler has announced its nodes within this time.
_RECOVERY_NS = 15 * MINUTE
_NAMES_SAID = 3
_VERBS = {"added": "joined", "removed": "left"}

Sizes = dict[str, int] | None
_node, _version = nodes.c, node_versions.c


class _Step(NamedTuple):
    """What happened to one node."""

    at_ns: int
    change: str
    pool: str | None
    estimated: bool
    node: Any  # the version that it began, or else the last
    before: Sizes = None  # of a resize


def changes_of(
    reader: Reader, cluster: Cluster, window: Window, asked: Changes, restarts: Sequence[int]
) -> Iterator[Row]:
    model = reader.cost_model()

    def pool(at_ns: Any) -> Any:
        own = holdings.pool_at(cluster.id, at_ns)
        label = model.pool_label if model else None
        return keys.pool_of(own, holdings.node_labels_at(at_ns), label)

    query = (
        select(
            *_node["id", "name", "start_ns", "end_ns", "closed_ns", "start_estimated", "end_estimated"],
            *_version["from_ns", "estimated", "capacity", "schedulable"],
            partitions.c.name.label("partition"),
            pool(_version.from_ns).label("pool"),
            pool(func.coalesce(_node.end_ns, _version.from_ns)).label("last_pool"),
        )
        .join_from(nodes, node_versions, stored.refers(nodes, "id", node_versions))
        .outerjoin(partitions, stored.refers(nodes, "partition_id", partitions))
        .where(_node.cluster_id == cluster.id, lives.touched(nodes, node_versions, cluster, window))
    )
    if asked.partition is not None:
        query = query.where(stored.is_partition(asked.partition))
    found = reader.execute(query.order_by(_node.serial, _version.version))
    steps = [
        step
        for _, versions in groupby(found, lambda row: row.id)
        for step in _steps(list(versions), cluster, window, restarts)
        if asked.pool in (None, step.pool) and window.start_ns <= step.at_ns < window.end_ns
    ]
    return map(_row, _bursts(sorted(steps, key=lambda step: step.at_ns)))


def _steps(
    versions: Sequence[Any], cluster: Cluster, window: Window, restarts: Sequence[int]
) -> Iterator[_Step]:
    first, last = versions[0], versions[-1]
    if lives.was_added(first, cluster, window):
        yield _Step(first.start_ns, "added", first.pool, first.start_estimated, first)
    is_announcing = _is_announcement(versions, 0, restarts)
    for index in range(1, len(versions)):
        old, new = versions[index - 1], versions[index]
        if old.capacity not in (None, new.capacity):
            yield _Step(new.from_ns, "resized", new.pool, new.estimated, new, old.capacity)
        if old.schedulable not in (None, new.schedulable):
            if not new.schedulable:
                is_announcing = _is_announcement(versions, index, restarts)
            if not is_announcing:
                change = "uncordoned" if new.schedulable else "cordoned"
                yield _Step(new.from_ns, change, new.pool, new.estimated, new)
    if lives.was_removed(last, window):
        yield _Step(last.end_ns, "removed", last.last_pool, last.end_estimated, last)


def _is_announcement(versions: Sequence[Any], index: int, restarts: Sequence[int]) -> bool:
    """Whether this cordon is brief, and the first that a scheduler told of the node."""
    from_ns = versions[index].from_ns
    if index:
        earlier = bisect_right(restarts, from_ns)
        since_ns = max(versions[index - 1].from_ns, from_ns - _RECOVERY_NS)
        if not earlier or restarts[earlier - 1] < since_ns:
            return False
    lifted_ns = next((each.from_ns for each in versions[index:] if each.schedulable), None)
    return lifted_ns is not None and lifted_ns < from_ns + _ANNOUNCING_NS


def _bursts(steps: Iterable[_Step]) -> list[list[_Step]]:
    """A node is in a burst only once, so that its size is too."""
    bursts: list[dict[str, _Step]] = []
    latest: dict[tuple[Any, ...], tuple[dict[str, _Step], int, int]] = {}
    for step in steps:
        alike = (step.change, step.pool, step.node.partition)
        burst, first_ns, last_ns = latest.get(alike, ({}, 0, 0))
        is_over = step.at_ns > min(last_ns + _PAUSE_NS, first_ns + _LONGEST_NS)
        if not burst or is_over or step.node.id in burst:
            burst, first_ns = {}, step.at_ns
            bursts.append(burst)
        burst[step.node.id] = step
        latest[alike] = burst, first_ns, step.at_ns
    return [list(burst.values()) for burst in bursts]


def _row(burst: list[_Step]) -> Row:
    first, change = burst[0], burst[0].change
    size = _sum([step.node.capacity for step in burst])
    field, before, after = {
        "added": ("capacity", None, size),
        "removed": ("capacity", size, None),
        "resized": ("capacity", _sum([step.before for step in burst]), size),
        "cordoned": ("schedulable", True, False),
        "uncordoned": ("schedulable", False, True),
    }[change]
    return {
        "at_ns": first.at_ns,
        "last_ns": burst[-1].at_ns if len(burst) > 1 else None,
        "kind": "node",
        "change": change,
        "partition": first.node.partition,
        "name": first.pool,
        "id": first.node.id if len(burst) == 1 else None,
        "nodes": [step.node.name for step in burst],
        "field": field,
        "before": before,
        "after": after,
        "estimated": any(step.estimated for step in burst),
        "description": _describe(burst, size),
    }


def _sum(sizes: Sequence[Sizes]) -> Sizes:
    """None if one of them is unknown."""
    total: Counter[str] = Counter()
    for size in sizes:
        if size is None:
            return None
        total.update(size)
    return dict(total)


def _describe(burst: list[_Step], size: Sizes) -> str:
    first, count = burst[0], len(burst)
    subject = f"Node {first.node.name}" if count == 1 else f"{count:,} nodes"
    verb = _VERBS.get(first.change) or f"{'was' if count == 1 else 'were'} {first.change} in"
    # A pool may be named for its nodes' size.
    pool = f'pool "{first.pool}"' if " " in (first.pool or "") else f"pool {first.pool}"
    text = f"{subject} {verb} {pool if first.pool else 'the cluster'}"
    if size and (before := _sum([step.before for step in burst])) is not None:
        differing = [name for name in before | size if before.get(name, 0) != size.get(name, 0)] or list(size)
        old, new = (
            describe_sizes({name: each.get(name, 0) for name in differing}) for each in (before, size)
        )
        text += f", from {old} to {new}" + " in all" * (count > 1)
    elif size and (offered := {name: amount for name, amount in size.items() if name != "pods"}):
        text += f", with {describe_sizes(offered)}" + " in all" * (count > 1)
    if count > 1:
        text += ": " + ", ".join(step.node.name for step in burst[:_NAMES_SAID])
        text += f" and {count - _NAMES_SAID:,} more" * (count > _NAMES_SAID)
    return f"{text}."
