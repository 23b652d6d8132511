"""Virtual time."""

import heapq
import itertools
from collections.abc import Callable

_TICK_NS = 50_000


class Agenda:
    """Runs actions in the order of their times. The clock moves only when told to."""

    def __init__(self, start_ns: int) -> None:
        self.now = start_ns
        self._due: list[tuple[int, int, Callable[..., None], tuple[object, ...]]] = []
        self._order = itertools.count()

    def clock(self) -> int:
        return self.now

    def tick(self) -> int:
        """Let the moment pass that a scheduler takes over one decision."""
        self.now += _TICK_NS
        return self.now

    def at(self, time_ns: int, action: Callable[..., None], *arguments: object) -> None:
        heapq.heappush(self._due, (time_ns, next(self._order), action, arguments))

    def after(self, delay_ns: float, action: Callable[..., None], *arguments: object) -> None:
        self.at(self.now + int(delay_ns), action, *arguments)

    def run_until(self, end_ns: int) -> None:
        while self._due and max(self._due[0][0], self.now) < end_ns:
            time_ns, _, action, arguments = heapq.heappop(self._due)
            self.now = max(time_ns, self.now + _TICK_NS)
            action(*arguments)
