"""Requests that run beside the reading of events, a few at a time."""

import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from history.log.facts import Observation

WORKERS = 4


@dataclass
class Finding:
    observation: Observation | None
    size: int  # of all that the scheduler had to send for it


@dataclass
class Errand:
    subject: tuple[str, ...]
    fetch: Callable[[], Finding]
    finding: Finding | None = None
    error: Exception | None = None
    finished_at: float | None = None  # set last, by the worker


class Errands:
    """The threads are daemons, so that a scheduler that hangs never delays our exit."""

    def __init__(self, name: str) -> None:
        self._waiting: queue.SimpleQueue[Errand | None] = queue.SimpleQueue()
        self._closed = False
        for _ in range(WORKERS):
            threading.Thread(target=self._work, name=f"enrich {name}", daemon=True).start()

    def send(self, errand: Errand) -> None:
        self._waiting.put(errand)

    def close(self) -> None:
        self._closed = True
        for _ in range(WORKERS):
            self._waiting.put(None)

    def _work(self) -> None:
        while (errand := self._waiting.get()) and not self._closed:
            try:
                errand.finding = errand.fetch()
            except Exception as error:
                errand.error = error
            errand.finished_at = time.monotonic()
            del errand  # it may hold a whole dump
