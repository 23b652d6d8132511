"""Adds nodes for pods that wait, gives back idle ones, and now and then loses a busy one."""

import math

from history.simulator.fleet import Pool
from history.simulator.scenario import Scenario
from history.simulator.scheduler import Scheduler
from history.times import DAY, MINUTE

_INTERVAL_NS = 3 * MINUTE
_IDLE_NS = 20 * MINUTE
_DAYS_TO_FAILURE = 40  # of one node


class Autoscaler:
    def __init__(self, scheduler: Scheduler, pool: Pool, scenario: Scenario) -> None:
        self._scheduler = scheduler
        self._pool = pool
        self._smallest = scenario.scaled(pool.hardware.smallest)
        self._largest = scenario.scaled(pool.hardware.largest)

    def adjust(self) -> None:
        scheduler, pool = self._scheduler, self._pool
        short = [lane for lane in scheduler.short_of_nodes if lane.pool is pool]
        wanted = sum(min(lane.wanted, lane.quota - lane.used) for lane in short)
        size = len(pool.machines)
        target = min(max(size + math.ceil(wanted / pool.hardware.slots), self._smallest), self._largest)
        for _ in range(target - size):
            scheduler.agenda.tick()
            pool.grow(scheduler.partition)
        scheduler.wake_short_of_nodes()
        for machine in pool.idle_since(scheduler.agenda.now - _IDLE_NS)[: target - self._smallest]:
            scheduler.agenda.tick()
            pool.remove(machine)
        if scheduler.random.random() < size * _INTERVAL_NS / (_DAYS_TO_FAILURE * DAY):
            self._lose_a_node()
        scheduler.agenda.after(_INTERVAL_NS, self.adjust)

    def _lose_a_node(self) -> None:
        scheduler = self._scheduler
        machine = scheduler.random.choice(list(self._pool.machines))
        tasks = list(machine.tasks)
        scheduler.agenda.tick()
        for task in tasks:
            scheduler.vacate(task, "node_removed")
        self._pool.remove(machine)
        scheduler.agenda.tick()
        for task in tasks:
            task.job.lost(task)
