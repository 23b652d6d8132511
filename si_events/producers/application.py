"""An application and its pods. Each method emits what the scheduler would, in the scheduler's order."""

from collections.abc import Mapping, Sequence
from typing import Literal

from si_events.daos import ApplicationDAO, PlaceholderDAO, StateChangeDAO
from si_events.errors import LifecycleError
from si_events.names import Change, Detail, EventType
from si_events.producers import values
from si_events.producers.node import Node
from si_events.producers.partition import Partition
from si_events.producers.pod import Pod, total
from si_events.producers.queue import Queue

_STATE_DETAILS = {
    "Accepted": Detail.APP_ACCEPTED,
    "Running": Detail.APP_RUNNING,
    "Completing": Detail.APP_COMPLETING,
    "Completed": Detail.APP_COMPLETED,
    "Failing": Detail.APP_FAILING,
    "Failed": Detail.APP_FAILED,
    "Resuming": Detail.APP_RESUMING,
    "Rejected": Detail.APP_REJECT,
}
_GANG_TIMEOUT = "ResourceReservationTimeout"
_NEVER_STARTED_MS = -62135596800000  # Go's zero time


class Application:
    """Submitted when made. It is rejected, as `state` then shows, unless `queue` is a leaf or can be made.

    With `create_queue`, a missing queue is made as a dynamic one under its parent.
    """

    def __init__(
        self,
        partition: Partition,
        name: str,
        *,
        queue: str,
        user: str,
        groups: Sequence[str] = (),
        create_queue: bool = False,
    ) -> None:
        values.check_name("application's name", name)
        values.check_name("user's name", user)
        values.check_text(queue, *groups)
        if isinstance(groups, str):
            raise ValueError(f"groups must be a list of names, not the text {groups!r}")
        if name in partition.applications:
            raise LifecycleError(f"application {name!r} has not ended yet")
        self.partition = partition
        self._emitter = partition.emitter
        self.id = self._emitter.new_ulid()
        self.partition_id = partition.id
        self.name = name
        self.user = user
        self.groups = list(groups)
        self.state = "New"
        self.pending: dict[str, Pod] = {}
        self.running: dict[str, Pod] = {}
        self._submitted_at = self._emitter.clock()
        self._started_at: int | None = None
        self._finished_at: int | None = None
        self._rejection: str | None = None
        self._held = False
        self._state_log: list[StateChangeDAO] = []
        self._gangs: dict[str, PlaceholderDAO] = {}
        self._queue_path = queue
        self.queue = partition.queues.get(queue)
        if self.queue and not self.queue.leaf:
            self.queue = None
        self._emit(Change.ADD, Detail.APP_NEW)
        self._place(create_queue)

    @property
    def queue_id(self) -> str | None:
        return self.queue.id if self.queue else None

    def request(
        self,
        resource: Mapping[str, int],
        *,
        key: str | None = None,
        tags: Mapping[str, str] | None = None,
        priority: int = 0,
        task_group: str = "",
        placeholder: bool = False,
    ) -> Pod:
        """Ask for a pod. Its key is a new UUID unless given."""
        pod = self._new_pod(resource, key, tags, priority, task_group, placeholder)
        self._accept()
        if self.state == "Completing":
            self._enter("Running")
        self.pending[pod.key] = pod
        self._emit(Change.ADD, Detail.APP_REQUEST, pod)
        return pod

    def hold(self) -> None:
        """Report that it waits for its queue's limit on applications. Its next allocation ends the wait."""
        self._live_queue()
        if not self._held:
            self._held = True
            self._emit(Change.NONE, Detail.APP_CANNOTRUN_QUEUE)

    def block(self, pod: Pod) -> None:
        """Report that a request does not fit in the queue. Its allocation ends the wait."""
        self._check_in(self.pending, pod, "pending")
        if pod.blocked_by is None:
            queue = self._live_queue()
            pod.blocked_by = queue.path
            sizes = f"requested {values.go_text(pod.resource)}, available {values.go_text(queue.headroom())}"
            self._explain(pod, f"Request '{pod.key}' does not fit in queue '{queue.path}' ({sizes})")

    def cancel(self, pod: Pod) -> None:
        """Withdraw a request that has not run."""
        self._check_in(self.pending, pod, "pending")
        self._withdraw(pod, Detail.REQUEST_CANCEL)
        self._complete_if_idle()

    def allocate(self, pod: Pod, node: Node) -> None:
        """Start a requested pod. Whether it fits is the caller's decision."""
        self._check_in(self.pending, pod, "pending")
        self._check_node(node, pod.key)
        if self._held:
            self._held = False
            self._emit(Change.NONE, Detail.APP_RUNNABLE_QUEUE)
        if pod.blocked_by:
            self._explain(pod, f"Request '{pod.key}' has become schedulable in queue '{pod.blocked_by}'")
        del self.pending[pod.key]
        self._start(pod, node)

    def replace(self, placeholder: Pod, pod: Pod) -> None:
        """Start a requested pod in a placeholder's place."""
        self._check_in(self.running, placeholder, "running")
        self._check_in(self.pending, pod, "pending")
        if not placeholder.placeholder or pod.placeholder:
            raise LifecycleError("only a placeholder can be replaced, and only by a real pod")
        self._count(placeholder, "replaced")
        node = self._end(placeholder, Detail.ALLOC_REPLACED)
        del self.pending[pod.key]
        self._start(pod, node, announce=False)
        self._emit(Change.REMOVE, Detail.REQUEST_CANCEL, placeholder)

    def recover(
        self,
        resource: Mapping[str, int],
        node: Node,
        *,
        key: str,
        tags: Mapping[str, str] | None = None,
        priority: int = 0,
        task_group: str = "",
        placeholder: bool = False,
    ) -> Pod:
        """After a restart, report a pod that has been running all along, under the key that it had."""
        self._check_node(node, key)
        pod = self._new_pod(resource, key, tags, priority, task_group, placeholder)
        self._start(pod, node)
        return pod

    def release(self, pod: Pod) -> None:
        """End a running pod, whether it succeeded or not."""
        self._check_in(self.running, pod, "running")
        self._release(pod, Detail.ALLOC_CANCEL)

    def preempt(self, pod: Pod, *, by: Pod) -> None:
        """End a running pod to make room for the request `by`."""
        self._check_in(self.running, pod, "running")
        if by.application is None:
            raise LifecycleError("a foreign pod cannot preempt")
        winner = f"{by.key} from application {by.application.name} in {by.application._queue_path}"
        self._explain(pod, f"Preempted by {winner}")
        self._release(pod, Detail.ALLOC_PREEMPT)

    def time_out_gang(self, *, hard: bool = True) -> None:
        """Give up on the placeholders. A hard gang fails; a soft one goes on to request ordinary pods."""
        self._live_queue()
        if not self._gangs:
            raise LifecycleError(f"application {self.name!r} has no placeholders")
        if hard:
            self.fail(_GANG_TIMEOUT)
            return
        self._enter("Resuming", _GANG_TIMEOUT)
        self._time_out_placeholders()
        self._enter("Accepted")

    def complete(self) -> None:
        """End it once it has no pods left."""
        self._live_queue()
        if self.pending or self.running:
            raise LifecycleError(f"application {self.name!r} still has pods: release or cancel them first")
        self._accept()
        self._complete_if_idle()
        self._finish("Completed")

    def fail(self, message: str = "") -> None:
        """End it as Failed, with whatever pods it has."""
        self._live_queue()
        values.check_text(message)
        self._enter("Failing", message)
        self._time_out_placeholders()
        for pod in list(self.pending.values()):
            self._withdraw(pod, Detail.REQUEST_CANCEL)
        for pod in list(self.running.values()):
            self._release(pod, Detail.ALLOC_CANCEL)
        self._finish("Failed")

    def remove(self) -> None:
        """Take it away unfinished, with whatever pods it has, as when its owner deletes it."""
        queue = self._live_queue()
        running = list(self.running.values())
        for pod in [*self.pending.values(), *running]:
            self._withdraw(pod, Detail.REQUEST_CANCEL)
        queue._dismiss(self)
        self._emit(Change.REMOVE)
        nodes = [self._end(pod, Detail.ALLOC_CANCEL) for pod in running]
        for pod, node in zip(running, nodes, strict=True):
            node._announce_pod(Change.REMOVE, pod)
        del self.partition.applications[self.name]

    def dao(self) -> ApplicationDAO:
        shown = self._emitter.shown
        dao: ApplicationDAO = values.dao_of(
            id=shown(self.id),
            applicationID=self.name,
            usedResource=total([pod for pod in self.running.values() if not pod.placeholder]),
            pendingResource=total(self.pending.values()),
            partition=self.partition.name,
            partition_id=shown(self.partition_id),
            queueID=self.queue and shown(self.queue.id),
            queueName="" if self._rejection else self._queue_path,
            submissionTime=self._submitted_at,
            finishedTime=self._finished_at,
            requests=[pod.request_dao() for pod in self.pending.values()],
            allocations=[pod.allocation_dao() for pod in self.running.values()],
            applicationState=self.state,
            user=self.user,
            groups=self.groups,
            rejectedMessage=self._rejection,
            stateLog=list(self._state_log),
            placeholderData=[gang.copy() for gang in self._gangs.values()],
            maxRequestPriority=max(
                (pod.priority for pod in self.pending.values()), default=values.NO_PRIORITY
            ),
            startTime=_NEVER_STARTED_MS if self._started_at is None else self._started_at // 1_000_000,
        )
        return dao

    def _place(self, create_queue: bool) -> None:
        queues, path = self.partition.queues, self._queue_path
        parent_path, _, name = path.rpartition(".")
        parent = queues.get(parent_path)
        if create_queue and name and path not in queues and parent and not parent.leaf:
            self.queue = Queue(self.partition, path, dynamic=True)
        if self.queue:
            self.partition.applications[self.name] = self
            self.queue._admit(self)
            return
        self._rejection = f"failed to place application {self.name}: there is no leaf queue {path}"
        self._finished_at = self._emitter.clock()
        self._enter("Rejected", self._rejection)
        self.partition._remember(self)

    def _new_pod(
        self,
        resource: Mapping[str, int],
        key: str | None,
        tags: Mapping[str, str] | None,
        priority: int,
        task_group: str,
        placeholder: bool,
    ) -> Pod:
        self._live_queue()
        if key in self.pending or key in self.running:
            raise LifecycleError(f"application {self.name!r} has a pod {key!r} already")
        key = self._emitter.new_uuid() if key is None else key
        now = self._emitter.clock()
        pod = Pod(
            self, key, resource, tags, now, priority=priority, task_group=task_group, placeholder=placeholder
        )
        if placeholder:
            self._gangs.setdefault(task_group, {"taskGroupName": task_group, "minResource": pod.resource})
            self._count(pod, "count")
        return pod

    def _start(self, pod: Pod, node: Node, *, announce: bool = True) -> None:
        pod.node = node
        node.pods[pod.key] = pod
        if announce:
            node._announce_pod(Change.ADD, pod)
        self._accept()
        self.running[pod.key] = pod
        if self.state != "Running" and not (pod.placeholder and self._gang_is_short()):
            self._started_at = self._emitter.clock()
            self._enter("Running")
        self._charge(pod, Change.ADD)
        self._emit(Change.ADD, Detail.APP_ALLOC, pod)

    def _end(self, pod: Pod, reason: Detail) -> Node:
        node = pod.node
        assert node is not None
        del self.running[pod.key], node.pods[pod.key]
        self._charge(pod, Change.REMOVE)
        self._complete_if_idle()
        self._emit(Change.REMOVE, reason, pod)
        return node

    def _release(self, pod: Pod, reason: Detail) -> None:
        self._end(pod, reason)._announce_pod(Change.REMOVE, pod)
        self._emit(Change.REMOVE, Detail.REQUEST_CANCEL, pod)

    def _withdraw(self, pod: Pod, reason: Detail) -> None:
        self.pending.pop(pod.key, None)
        self._emit(Change.REMOVE, reason, pod)

    def _time_out_placeholders(self) -> None:
        running = [pod for pod in self.running.values() if pod.placeholder]
        for pod in [*(pod for pod in self.pending.values() if pod.placeholder), *running]:
            self._count(pod, "timedout")
            self._withdraw(pod, Detail.REQUEST_TIMEOUT)
        for pod in running:
            self._end(pod, Detail.ALLOC_TIMEOUT)._announce_pod(Change.REMOVE, pod)

    def _finish(self, state: str) -> None:
        self._finished_at = self._emitter.clock()
        self._enter(state)
        self._live_queue()._dismiss(self)
        self._emit(Change.REMOVE)
        del self.partition.applications[self.name]
        self.partition._remember(self)

    def _charge(self, pod: Pod, change: Change) -> None:
        queue = self._live_queue()
        queue._charge(pod.resource, 1 if change is Change.ADD else -1)
        self._emitter.emit(
            None,
            EventType.USERGROUP,
            self.user,
            change,
            Detail.UG_USER_RESOURCE,
            queue.path,
            pod.wire_resource,
        )

    def _count(self, placeholder: Pod, outcome: Literal["count", "replaced", "timedout"]) -> None:
        gang = self._gangs[placeholder.task_group]
        gang[outcome] = gang.get(outcome, 0) + 1

    def _gang_is_short(self) -> bool:
        return any(pod.placeholder for pod in self.pending.values())

    def _accept(self) -> None:
        if self.state == "New":
            self._enter("Accepted")

    def _complete_if_idle(self) -> None:
        if not self.pending and not self.running and self.state in ("Accepted", "Running"):
            self._enter("Completing")

    def _enter(self, state: str, message: str = "") -> None:
        self.state = state
        self._state_log.append({"time": self._emitter.clock(), "applicationState": state})
        self._emit(Change.SET, _STATE_DETAILS[state], message=message)

    def _live_queue(self) -> Queue:
        if self.queue is None or self.partition.applications.get(self.name) is not self:
            raise LifecycleError(self._rejection or f"application {self.name!r} has ended")
        return self.queue

    def _check_in(self, pods: dict[str, Pod], pod: Pod, condition: str) -> None:
        if pods.get(pod.key) is not pod:
            raise LifecycleError(f"pod {pod.key!r} is not {condition} in application {self.name!r}")

    def _check_node(self, node: Node, key: str) -> None:
        node._check_present()
        if node.partition is not self.partition:
            raise LifecycleError(f"node {node.name!r} is not in partition {self.partition.name!r}")
        if key in node.pods or key in node.foreign_pods:
            raise LifecycleError(f"node {node.name!r} has a pod {key!r} already")

    def _explain(self, pod: Pod, message: str) -> None:
        self._emitter.emit(
            None, EventType.REQUEST, pod.key, Change.NONE, 0, self.name, pod.wire_resource, message
        )

    def _emit(self, change: int, detail: int = 0, pod: Pod | None = None, message: str = "") -> None:
        key, resource = (pod.key, pod.wire_resource) if pod else ("", None)
        self._emitter.emit(self, EventType.APP, self.name, change, detail, key, resource, message)
