"""Stopping a command that would run for ever."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def stop_request() -> Iterator[threading.Event]:
    """An event that SIGINT and SIGTERM set."""
    stopping = threading.Event()

    def on_signal(*_: object) -> None:
        # The interrupted code may hold the event's own lock.
        threading.Thread(target=stopping.set).start()

    before = {number: signal.signal(number, on_signal) for number in _STOPS}
    try:
        yield stopping
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
