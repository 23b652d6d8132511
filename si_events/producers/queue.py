"""A queue of a partition's tree."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from si_events import names, rest
from si_events.daos import Amounts, QueueDAO
from si_events.errors import LifecycleError
from si_events.names import Change, Detail, EventType
from si_events.producers import values

if TYPE_CHECKING:
    from si_events.producers.application import Application
    from si_events.producers.partition import Partition


class Queue:
    """Made by its path, under a parent that exists. Only a leaf takes applications."""

    def __init__(
        self,
        partition: "Partition",
        path: str,
        *,
        leaf: bool = True,
        dynamic: bool = False,
        max_resource: Mapping[str, int] | None = None,
        guaranteed: Mapping[str, int] | None = None,
        max_applications: int | None = None,
        properties: Mapping[str, str] | None = None,
    ) -> None:
        parent_path, _, name = path.rpartition(".")
        values.check_name("queue's name", name)
        if path in partition.queues:
            raise LifecycleError(f"queue {path!r} exists already")
        self.parent: Queue | None = partition.queues.get(parent_path)
        if path != names.ROOT_QUEUE and (self.parent is None or self.parent.leaf):
            raise LifecycleError(f"queue {path!r} needs a parent {parent_path!r} made with leaf=False")
        self.partition = partition
        self.path = path
        self.leaf: bool = leaf
        self.dynamic = dynamic
        self.max_resource = values.checked_amounts(max_resource)
        self.guaranteed = values.checked_amounts(guaranteed)
        self.max_applications = max_applications
        self.properties = values.checked_tags(properties)
        self.id = partition.emitter.new_ulid()
        self.partition_id = partition.id
        self.parent_id: str | None = self.parent.id if self.parent else None
        self.children: dict[str, Queue] = {}
        self.applications: dict[str, Application] = {}
        self.allocated: Amounts = {}
        self._lineage: list[Queue] = [self, *self.parent._lineage] if self.parent else [self]
        partition.queues[path] = self
        if self.parent:
            self.parent.children[path] = self
        self._emit(Change.ADD, self._origin)

    def set_max(self, resource: Mapping[str, int] | None) -> None:
        self._check_changeable()
        self.max_resource = values.checked_amounts(resource)
        self._emit(Change.SET, Detail.QUEUE_MAX, resource=self.max_resource)

    def set_guaranteed(self, resource: Mapping[str, int] | None) -> None:
        self._check_changeable()
        self.guaranteed = values.checked_amounts(resource)
        self._emit(Change.SET, Detail.QUEUE_GUARANTEED, resource=self.guaranteed)

    def remove(self) -> None:
        self._check_changeable()
        if self.children or self.applications:
            raise LifecycleError(f"queue {self.path!r} still has queues or applications")
        del self.partition.queues[self.path]
        del self._lineage[1].children[self.path]
        self._emit(Change.REMOVE, self._origin)

    def headroom(self) -> Amounts:
        """What more fits under its own maximum and those of its ancestors."""
        room: Amounts = {}
        for queue in self._lineage:
            for name, left in values.remaining(queue.max_resource, queue.allocated).items():
                room[name] = min(left, room.get(name, left))
        return dict(sorted(room.items()))

    def dao(self) -> QueueDAO:
        shown = self.partition.emitter.shown
        dao: QueueDAO = values.dao_of(
            id=shown(self.id),
            queuename=self.path,
            status="Active",
            partition="",
            partition_id=shown(self.partition_id),
            maxResource=dict(self.max_resource),
            guaranteedResource=dict(self.guaranteed),
            allocatedResource=values.nonzero(self.allocated),
            headroom=self.headroom(),
            isLeaf=self.leaf,
            isManaged=not self.dynamic,
            properties=self.properties,
            parent=self.parent and self.parent.path,
            parentID=self.parent and shown(self.parent.id),
            childNames=list(self.children),
            absUsedCapacity=values.percent(self.allocated, self.max_resource),
            maxRunningApps=self.max_applications or None,
            runningApps=self._running() or None,
            currentPriority=values.NO_PRIORITY,
        )
        return dao

    @property
    def _origin(self) -> Detail:
        return Detail.QUEUE_DYNAMIC if self.dynamic else Detail.DETAILS_NONE

    def _running(self) -> int:
        own = sum(application.state == "Running" for application in self.applications.values())
        return own + sum(child._running() for child in self.children.values())

    def _check_changeable(self) -> None:
        if self.partition.queues.get(self.path) is not self:
            raise LifecycleError(f"queue {self.path!r} was removed")
        if self.parent is None:
            raise LifecycleError("the root queue follows its partition's nodes, and cannot be changed")

    def _admit(self, application: "Application") -> None:
        self.applications[application.name] = application
        self._emit(Change.ADD, Detail.QUEUE_APP, application.name)

    def _dismiss(self, application: "Application") -> None:
        del self.applications[application.name]
        self._emit(Change.REMOVE, Detail.QUEUE_APP, application.name)

    def _charge(self, resource: Amounts, sign: int) -> None:
        for queue in self._lineage:
            values.add(queue.allocated, resource, sign)

    def _replace_capacity(self, old: Amounts, new: Amounts) -> None:
        """The root's maximum is the sum of its nodes. Like the scheduler's, the event has the former one."""
        former = dict(self.max_resource)
        values.add(self.max_resource, old, -1)
        values.add(self.max_resource, new)
        self.max_resource = values.nonzero(self.max_resource)
        self._emit(Change.SET, Detail.QUEUE_MAX, resource=former)

    def _emit(self, change: int, detail: int, reference: str = "", resource: Amounts | None = None) -> None:
        self.partition.emitter.emit(
            self, EventType.QUEUE, self.path, change, detail, reference, rest.resource(resource or {})
        )
