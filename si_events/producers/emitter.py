"""One run of a scheduler: its clock, its ids, and the sink that takes its events."""

import random
import time
import uuid
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self

from ulid import ULID

from si_events import rest
from si_events.sinks import Sink

if TYPE_CHECKING:
    from si_events.producers.partition import Partition


class Subject(Protocol):
    def dao(self) -> Mapping[str, Any]: ...


class Emitter:
    """Stands for one scheduler process. Neither it nor its objects may be used by two threads at once.

    With `snapshots`, events carry `state` and DAOs carry ULIDs, as on the G-Research fork. Without, they
    look like Apache's. `clock` gives epoch nanoseconds. The same `seed` and clock give the same ids.
    """

    def __init__(
        self,
        sink: Sink,
        *,
        snapshots: bool = True,
        clock: Callable[[], int] = time.time_ns,
        seed: int | str | None = None,
    ) -> None:
        self.sink = sink
        self.snapshots = snapshots
        self.clock = clock
        self.started_at = clock()
        if type(self.started_at) is not int:
            raise ValueError(f"the clock must give whole nanoseconds, like time.time_ns: {self.started_at!r}")
        self.partitions: dict[str, Partition] = {}
        # The start is part of the seed: a later run with the same instance id would be dropped as a repeat.
        self._random = random.Random(None if seed is None else f"{seed}/{self.started_at}")
        self.instance = self.new_uuid()
        sink.open(self.instance)

    def new_ulid(self) -> str:
        return str(ULID.from_int(self.clock() // 1_000_000 << 80 | self._random.getrandbits(80)))

    def new_uuid(self) -> str:
        return str(uuid.UUID(int=self._random.getrandbits(128), version=4))

    def shown(self, ulid: str) -> str | None:
        """A ULID as DAOs show it."""
        return ulid if self.snapshots else None

    def emit(
        self,
        subject: Subject | None,
        event_type: int,
        object_id: str,
        change: int,
        detail: int = 0,
        reference: str = "",
        resource: rest.Resource | None = None,
        message: str = "",
    ) -> None:
        state = f"{rest.encode(subject.dao()).decode()}\n" if subject and self.snapshots else ""
        event = rest.Event(
            event_type, object_id, message, self.clock(), change, detail, reference, resource or {}, state
        )
        self.sink.write(rest.encode(event))

    def flush(self) -> None:
        self.sink.flush()

    def close(self) -> None:
        self.sink.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
