"""The live objects, their indexes, and the steps of a life that all kinds of object share."""

import heapq
import re
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
from ulid import ULID

from history.fold.records import (
    Application,
    Changes,
    Memo,
    Node,
    NodeVersion,
    Partition,
    Pod,
    Queue,
    QueueVersion,
    Thing,
    Version,
)

T = TypeVar("T", bound=Thing)

_ULID = re.compile("[0-7][0-9A-HJKMNP-TV-Z]{25}")


class State:
    def __init__(self, memo: Memo, pins: Mapping[str, tuple[str, int]]) -> None:
        self.memo = memo
        self.pins = pins
        self.position = 0  # of the fact being folded
        self.changes = Changes()
        self.edits = 0  # grows with every change, which tells whether an observation was news
        self.things: dict[str, Thing] = {}
        self.partitions: list[Partition] = []
        # Lives by name, oldest first. Ended ones linger a while, for the facts that trail an end.
        self.queues: dict[str, list[Queue]] = {}
        self.nodes: dict[str, list[Node]] = {}
        self.applications: dict[str, list[Application]] = {}
        self.queue_versions: dict[str, QueueVersion] = {}
        self.node_versions: dict[str, NodeVersion] = {}
        self.pods_by_reference: dict[str, list[Pod]] = {}  # by key, and by allocation id
        self.open_pods: dict[str, dict[int, Pod]] = {}  # by application, or by node for foreign ones
        self.pods: dict[int, Pod] = {}
        self.closed: list[tuple[int, int, Thing | Pod]] = []  # a heap; entries may be out of date
        self.undescribed: dict[str, Thing] = {}  # long ended, but kept for a description to come

    def touch(self, thing: Thing) -> None:
        self.changes.things[thing.id] = thing
        self.edits += 1

    def touch_pod(self, pod: Pod) -> None:
        self.changes.pods[pod.serial] = pod
        self.edits += 1

    def update(self, thing: Thing, **fields: Any) -> None:
        for name, value in fields.items():
            if getattr(thing, name) != value:
                setattr(thing, name, value)
                self.touch(thing)

    def next_serial(self) -> int:
        self.memo.serial += 1
        return self.memo.serial

    def begin(
        self, kind: type[T], label: str, at_ns: int, scheduler_id: str | None, *, exact: bool, **fields: Any
    ) -> T:
        """Start a life, under the fork's ULID or else one derived from the fact at hand."""
        given = scheduler_id if scheduler_id and _ULID.fullmatch(scheduler_id) else None
        natural = given or _derive_id(at_ns, f"{kind.__name__} {label}")
        while natural in self.things or self.pins.get(natural, ("",))[0] in self.things:
            natural = _derive_id(at_ns, natural)
        shown, born_position = self.pins.get(natural, (natural, self.position))
        thing = kind(
            id=shown,
            serial=self.next_serial(),
            start_ns=at_ns,
            start_estimated=not exact,
            born_position=born_position,
            changed_ns=at_ns,
            scheduler_id=scheduler_id or None,
            **fields,
        )
        self.alias(natural, thing)
        self.add(thing)
        self.touch(thing)
        return thing

    def alias(self, alias: str, thing: Thing) -> None:
        if alias != thing.id:
            self.changes.aliases[alias] = thing.id

    def recognise(self, thing: Thing, scheduler_id: str | None) -> None:
        """Note the ULID that the fork now uses for this object."""
        if scheduler_id and thing.scheduler_id != scheduler_id:
            self.update(thing, scheduler_id=scheduler_id)
            if _ULID.fullmatch(scheduler_id):
                self.alias(scheduler_id, thing)

    def end(self, thing: Thing, at_ns: int, *, exact: bool) -> None:
        self.update(thing, end_ns=max(at_ns, thing.start_ns), end_estimated=not exact)
        self.close(thing)

    def close(self, record: Thing | Pod) -> None:
        """Start the wait after which an ended record leaves memory."""
        record.closed_ns = max(self.memo.observed_ns, record.end_ns or 0)
        heapq.heappush(self.closed, (record.closed_ns, record.serial, record))
        if isinstance(record, Pod):
            self.touch_pod(record)
        else:
            self.undescribed.pop(record.id, None)
            self.touch(record)

    def revive(self, thing: Thing) -> None:
        """Take back an estimated end."""
        if thing.end_ns is not None:
            self.undescribed.pop(thing.id, None)
            self.update(thing, end_ns=None, end_estimated=False, closed_ns=None)

    def last_seen(self, since_ns: int) -> int:
        """The last moment at which something that was there at `since_ns` is known to have been."""
        seen_ns = max(since_ns, self.memo.last_dump_ns)
        # Until the events broke off, they would have told of its end.
        return next((start_ns for start_ns, _ in self.memo.unseen if start_ns >= seen_ns), seen_ns)

    def put_version(self, version: Version) -> None:
        self.changes.versions[version.id, version.version] = version
        self.edits += 1
        if isinstance(version, QueueVersion):
            self.queue_versions[version.id] = version
        elif isinstance(version, NodeVersion):
            self.node_versions[version.id] = version

    def revise(
        self, thing: Queue | Node, at_ns: int, *, exact: bool, amend: bool = False, **fields: Any
    ) -> None:
        """Start a new version if the fields differ. `amend` fills in the present one instead."""
        current: Version = (self.queue_versions if isinstance(thing, Queue) else self.node_versions)[thing.id]
        if exact:
            self.update(thing, changed_ns=max(at_ns, thing.changed_ns))
        if all(getattr(current, name) == value for name, value in fields.items()):
            return
        if not amend and at_ns > current.from_ns:
            self.update(thing, version=thing.version + 1)
            fields.update(version=thing.version, from_ns=at_ns, estimated=not exact)
        self.put_version(msgspec.structs.replace(current, **fields))

    def add(self, thing: Thing) -> None:
        self.things[thing.id] = thing
        if isinstance(thing, Partition):
            self.partitions.append(thing)
        else:
            index, name = self._index_of(thing)
            index.setdefault(name, []).append(thing)

    def forget(self, thing: Thing) -> None:
        del self.things[thing.id]
        for by_id in (self.queue_versions, self.node_versions, self.undescribed):
            by_id.pop(thing.id, None)
        if isinstance(thing, Partition):
            self.partitions.remove(thing)
        else:
            _unlist(*self._index_of(thing), thing)

    def _index_of(self, thing: Thing) -> tuple[dict[str, list[Any]], str]:
        if isinstance(thing, Queue):
            return self.queues, thing.path
        assert isinstance(thing, Node | Application)
        return (self.nodes if isinstance(thing, Node) else self.applications), thing.name

    def add_pod(self, pod: Pod) -> None:
        self.pods[pod.serial] = pod
        self.pods_by_reference.setdefault(pod.key, []).append(pod)
        if pod.allocation_id:
            self.pods_by_reference.setdefault(pod.allocation_id, []).append(pod)
        if pod.end_ns is None:
            self.open_pods.setdefault(pod.owner_id, {})[pod.serial] = pod

    def set_allocation_id(self, pod: Pod, reference: str) -> None:
        allocation_id = reference if reference != pod.key else None
        if allocation_id != pod.allocation_id:
            if pod.allocation_id:
                _unlist(self.pods_by_reference, pod.allocation_id, pod)
            pod.allocation_id = allocation_id
            if allocation_id:
                listed = self.pods_by_reference.setdefault(allocation_id, [])
                listed.append(pod)
                listed.sort(key=_serial)
            self.touch_pod(pod)

    def unlist_open(self, pod: Pod) -> None:
        owned = self.open_pods.get(pod.owner_id)
        if owned and owned.pop(pod.serial, None) and not owned:
            del self.open_pods[pod.owner_id]

    def forget_pod(self, pod: Pod) -> None:
        del self.pods[pod.serial]
        self.unlist_open(pod)
        _unlist(self.pods_by_reference, pod.key, pod)
        if pod.allocation_id:
            _unlist(self.pods_by_reference, pod.allocation_id, pod)

    def open_pods_of(self, owner: Thing) -> list[Pod]:
        return sorted(self.open_pods.get(owner.id, {}).values(), key=_serial)

    def application_of(self, pod: Pod) -> Application | None:
        found = self.things.get(pod.app_id or "")
        return found if isinstance(found, Application) else None

    def load(self, things: Iterable[Thing], versions: Iterable[Version], pods: Iterable[Pod]) -> None:
        """Fill the indexes as they were when these records were stored."""
        for thing in sorted(things, key=_serial):
            self.add(thing)
        for version in versions:
            self.put_version(version)
        for pod in sorted(pods, key=_serial):
            self.add_pod(pod)
        records: list[Thing | Pod] = [*self.things.values(), *self.pods.values()]
        self.closed = [(item.closed_ns, item.serial, item) for item in records if item.closed_ns is not None]
        self.closed.sort()
        # What was closed before the horizon is still here only because it awaits a description.
        kept = [item for closed_ns, _, item in self.closed if closed_ns < self.memo.horizon_ns]
        self.undescribed = {item.id: item for item in kept if isinstance(item, Thing)}
        del self.closed[: len(kept)]
        self.changes = Changes()


def _serial(record: Thing | Pod) -> int:
    return record.serial


def _unlist(index: dict[str, list[Any]], name: str, record: Any) -> None:
    listed = index[name]
    listed.remove(record)
    if not listed:
        del index[name]


def _derive_id(at_ns: int, seed: str) -> str:
    entropy = blake2b(f"{at_ns} {seed}".encode(), digest_size=10).digest()
    return str(ULID.from_bytes((at_ns // 10**6).to_bytes(6) + entropy))
