"""Whole queue trees, as the scheduler announces them at its start and at a configuration reload.

Up to 1.6 and on the fork, a reload announces a throwaway tree for each partition, and then the queues
that are really new once more. A tree can be told from another only when it is complete, so its
events are put aside until some other fact comes.
"""

from collections import Counter
from typing import NamedTuple

from history.fold import partitions, queues, snapshots
from history.fold.records import SECOND_NS, Partition
from history.fold.state import State
from history.log.facts import Event
from history.log.parsing import parse_event
from si_events.names import ROOT_QUEUE, Change, Detail, EventType

#: One reload's events are this close together at least.
_BURST_NS = SECOND_NS


class _Held(NamedTuple):
    position: int
    event: Event


def is_configured(event: Event) -> bool:
    return event.change == Change.ADD and event.detail == Detail.DETAILS_NONE


def continues_burst(state: State, event: Event) -> bool:
    memo = state.memo
    paused = (memo.burst or memo.announcing) and event.timestamp_ns - memo.heard_ns > _BURST_NS
    # A start may be slow, but a tree that comes after a pause is a reload's.
    if paused and (not memo.starting or (is_configured(event) and event.object_id == ROOT_QUEUE)):
        return False
    if event.type == EventType.QUEUE:
        return is_configured(event) or event.change == Change.SET
    return event.type == EventType.USERGROUP


def on_queue_event(state: State, event: Event) -> str | None:
    """Fold an event about a queue itself, or put it aside."""
    memo = state.memo
    starts_tree = is_configured(event) and event.object_id == ROOT_QUEUE
    view = snapshots.read(event, snapshots.QUEUE) if starts_tree or memo.burst or memo.announcing else None
    partition_ulid = view.partition_id if view else None
    if starts_tree and memo.starting and (memo.announcing or not state.partitions):
        memo.announcing = partitions.begin(state, event.timestamp_ns, partition_ulid, None, exact=True).id
    announcing = state.things.get(memo.announcing or "")
    if isinstance(announcing, Partition):
        return queues.apply(state, event, None if partition_ulid else announcing)
    if (starts_tree or memo.burst or _is_stray(state, event)) and not partitions.lookup(
        state, partition_ulid, None
    ):
        memo.burst.append((event.timestamp_ns, state.position, event.line))
        return None
    return queues.apply(state, event)


def _is_stray(state: State, event: Event) -> bool:
    """Part of a throwaway tree whose root was announced while we did not watch."""
    if not is_configured(event):
        return False
    if view := snapshots.read(event, snapshots.QUEUE):
        return bool(view.partition_id and not partitions.lookup(state, view.partition_id, None))
    unseen = state.memo.unseen
    follows_gap = bool(unseen) and event.timestamp_ns - unseen[-1][1] < _BURST_NS
    return follows_gap and any(queue.end_ns is None for queue in state.queues.get(event.object_id, ()))


def end_burst(state: State) -> None:
    memo = state.memo
    trees: list[list[_Held]] = []
    for _, position, line in memo.burst:
        event = parse_event(line)
        if is_configured(event) and event.object_id == ROOT_QUEUE:
            trees.append([])
        if trees:
            trees[-1].append(_Held(position, event))
    starting, position = memo.starting, state.position
    memo.burst, memo.starting, memo.announcing = [], False, None
    if starting:
        _fold_restart(state, trees)
    else:
        _fold_reload(state, trees)
    state.position = position


def _announced(tree: list[_Held]) -> Counter[str]:
    return Counter(held.event.object_id for held in tree if is_configured(held.event))


def _fold_restart(state: State, trees: list[list[_Held]]) -> None:
    earlier = [partition for partition in state.partitions if partition.closed_ns is None]
    pairs = partitions.pair(state, [set(_announced(tree)) for tree in trees], earlier)
    for index, tree in enumerate(trees):
        _fold_real_tree(state, tree, pairs.get(index))


def _fold_real_tree(state: State, tree: list[_Held], partition: Partition | None) -> None:
    state.position, root = tree[0]
    view = snapshots.read(root, snapshots.QUEUE)
    scheduler_id = view.partition_id if view else None
    partition = partition or partitions.begin(state, root.timestamp_ns, scheduler_id, None, exact=True)
    partitions.confirm(state, partition, scheduler_id, None)
    state.update(partition, tree_known=True)
    for state.position, event in tree:
        queues.apply(state, event, partition)


def _fold_reload(state: State, trees: list[list[_Held]]) -> None:
    present = [partition for partition in state.partitions if partition.end_ns is None]
    all_known = bool(present) and all(partition.tree_known for partition in present) and not state.memo.unseen
    counts = [_announced(tree) for tree in trees]
    pairs = partitions.pair(state, [set(count) for count in counts], present)
    for index, (tree, count) in enumerate(zip(trees, counts, strict=True)):
        old_paths = {path for path in count if count[path] == 1}
        copied = [partition for partition in present if old_paths <= partitions.paths_of(state, partition)]
        if not copied and all_known:
            _fold_real_tree(state, tree, None)
            continue
        partition = pairs[index] if pairs.get(index) in copied else copied[0] if len(copied) == 1 else None
        announced: set[str] = set()
        for state.position, event in tree:
            if is_configured(event) and event.object_id not in announced:
                announced.add(event.object_id)
            else:
                queues.apply(state, event, partition)
