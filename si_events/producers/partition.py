"""A partition: a queue tree, nodes and applications. It has no events of its own."""

from collections import Counter, deque
from typing import TYPE_CHECKING

from si_events import names
from si_events.daos import PartitionDAO
from si_events.errors import LifecycleError
from si_events.producers.emitter import Emitter
from si_events.producers.queue import Queue
from si_events.producers.values import check_name, dao_of, nonzero, percent

if TYPE_CHECKING:
    from si_events.producers.application import Application
    from si_events.producers.node import Node

THREE_DAYS = 3 * 86_400 * 10**9


class Partition:
    """Announces its root queue. State dumps list a finished application for `keep_finished_ns`."""

    def __init__(
        self, emitter: Emitter, name: str = names.DEFAULT_PARTITION, *, keep_finished_ns: int = THREE_DAYS
    ) -> None:
        check_name("partition's name", name)
        if name in emitter.partitions:
            raise LifecycleError(f"partition {name!r} exists already")
        self.emitter = emitter
        self.id = emitter.new_ulid()
        self.name = name
        self.created_at = emitter.clock()
        self.queues: dict[str, Queue] = {}
        self.nodes: dict[str, Node] = {}
        self.applications: dict[str, Application] = {}
        self._keep_finished_ns = keep_finished_ns
        self._finished: deque[tuple[int, Application]] = deque()
        emitter.partitions[name] = self
        self.root = Queue(self, names.ROOT_QUEUE, leaf=False)

    def listed_applications(self) -> list["Application"]:
        """Those that are live, and those that finished lately."""
        self._forget_finished()
        return [*self.applications.values(), *(application for _, application in self._finished)]

    def dao(self) -> PartitionDAO:
        states = Counter(application.state for application in self.listed_applications())
        capacity, used = self.root.max_resource, self.root.allocated
        dao: PartitionDAO = dao_of(
            id=self.emitter.shown(self.id),
            clusterId="",
            name=self.name,
            totalNodes=len(self.nodes) or None,
            applications={**states, "total": states.total()},
            totalContainers=sum(len(node.pods) for node in self.nodes.values()) or None,
            state="Active",
            lastStateTransitionTime=self.created_at,
        )
        dao["capacity"] = dao_of(
            capacity=nonzero(capacity), usedCapacity=nonzero(used), utilization=percent(used, capacity)
        )
        return dao

    def _remember(self, application: "Application") -> None:
        self._finished.append((self.emitter.clock(), application))
        self._forget_finished()

    def _forget_finished(self) -> None:
        oldest = self.emitter.clock() - self._keep_finished_ns
        while self._finished and self._finished[0][0] <= oldest:
            self._finished.popleft()
