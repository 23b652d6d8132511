"""A team's queue: its quota, and the pods and jobs that wait for it."""

import heapq
import itertools
from collections import deque
from typing import TYPE_CHECKING

from history.simulator.fleet import Pool
from history.simulator.scenario import Scenario
from history.simulator.teams import Team
from si_events import Partition, Queue, names

if TYPE_CHECKING:
    from history.simulator.job import Job, Task


class Lane:
    """Quantities are in the slots of the team's pool."""

    def __init__(self, team: Team, pool: Pool, scenario: Scenario, partition: Partition) -> None:
        self.team = team
        self.pool = pool
        self.quota = scenario.scaled(team.quota)
        self.guaranteed = scenario.scaled(team.guaranteed)
        self.max_applications = scenario.scaled(team.max_applications)
        self.used = 0
        self.wanted = 0
        self.admitted = 0
        self.held: deque[Job] = deque()
        self.dispatch_due = False
        self.preemption_due = False
        self._waiting: list[tuple[int, int, Task]] = []
        self._unexplained: list[Task] = []
        self._order = itertools.count()
        self.announce(partition)

    def announce(self, partition: Partition) -> None:
        self.queue = Queue(
            partition,
            self.team.queue,
            leaf=self.team.kind != "notebook",
            max_resource=self._resource(self.quota),
            guaranteed=self._resource(self.guaranteed),
            max_applications=self.max_applications,
        )

    def raise_quota(self) -> None:
        self.quota += self.quota // 2
        self.queue.set_max(self._resource(self.quota))

    def enqueue(self, task: "Task") -> None:
        """The oldest job goes first."""
        heapq.heappush(self._waiting, (task.job.number, next(self._order), task))
        self._unexplained.append(task)
        task.waiting = True
        self.wanted += task.shape.slots

    def dequeue(self, task: "Task") -> None:
        if task.waiting:
            task.waiting = False
            self.wanted -= task.shape.slots

    def head(self) -> "Task | None":
        while self._waiting:
            task = self._waiting[0][2]
            if task.waiting:
                return task
            heapq.heappop(self._waiting)
        self._unexplained.clear()
        return None

    def fits(self, task: "Task") -> bool:
        return self.used + task.shape.slots <= self.quota

    def explain_waits(self) -> None:
        for task in self._unexplained:
            if task.waiting and not self.fits(task):
                task.job.application.block(task.pod)
        self._unexplained.clear()

    def _resource(self, slots: int) -> dict[str, int]:
        if not slots:
            return {}
        return {names.NVIDIA_GPU: slots} if self.team.pool == "gpu" else {names.VCORE: slots * 1000}
