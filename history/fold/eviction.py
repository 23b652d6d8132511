"""Letting ended objects leave memory. Only the scheduler's time drives it, so any batching is alike."""

import heapq

from history.fold import pods
from history.fold.records import SECOND_NS, Application, Pod, Queue, Thing
from history.fold.state import State

SWEEP_NS = 10 * SECOND_NS
#: Facts trail an end: releases, a last state, a dump that was begun before it.
LINGER_NS = 60 * SECOND_NS
#: The scheduler lists a finished application for three days, so its user can be learnt until then.
_DESCRIPTION_NS = 3 * 24 * 3600 * SECOND_NS
_MAX_UNDESCRIBED = 20_000


def sweep(state: State, now_ns: int) -> None:
    memo = state.memo
    memo.next_sweep_ns = now_ns + SWEEP_NS
    if memo.awaited_until_ns is not None and now_ns >= memo.awaited_until_ns:
        memo.awaited_until_ns = None
        records: list[Thing | Pod] = [*state.pods.values(), *state.things.values()]
        for record in records:
            if record.awaited:
                state.close(record)
    # The time before the fact at hand, so that a long silence does not forget what that fact is about.
    memo.horizon_ns = max(memo.horizon_ns, memo.observed_ns - LINGER_NS)
    while state.closed and state.closed[0][0] < memo.horizon_ns:
        closed_ns, _, record = heapq.heappop(state.closed)
        if record.closed_ns != closed_ns:
            continue
        if isinstance(record, Pod):
            if record.serial in state.pods:
                state.forget_pod(record)
        elif state.things.get(record.id) is record:
            _retire(state, record)
    while state.undescribed:
        oldest = next(iter(state.undescribed.values()))
        if len(state.undescribed) <= _MAX_UNDESCRIBED and (oldest.closed_ns or 0) >= now_ns - _DESCRIPTION_NS:
            break
        _evict(state, oldest)
    if len(memo.early_cordons) > _MAX_UNDESCRIBED:
        memo.early_cordons = {}


def lacks_description(thing: Thing) -> bool:
    if isinstance(thing, Application):
        return thing.groups is None or thing.partition_id is None
    return isinstance(thing, Queue) and thing.partition_id is None


def release_described(state: State) -> None:
    """Evict the long-ended objects that were kept only for a description that has now come."""
    for thing in [kept for kept in state.undescribed.values() if not lacks_description(kept)]:
        _evict(state, thing)


def _retire(state: State, thing: Thing) -> None:
    # Had its removal been seen, that would have ended these.
    for pod in state.open_pods_of(thing):
        pods.vanish(state, pod)
    if lacks_description(thing):
        state.undescribed[thing.id] = thing
    else:
        _evict(state, thing)


def _evict(state: State, thing: Thing) -> None:
    state.forget(thing)
    state.update(thing, live=False)
