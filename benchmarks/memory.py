"""The memory of a process together with its workers. Linux only."""

import re
import threading
import time
from contextlib import suppress
from pathlib import Path

_LOOK_SECONDS = 0.05


class Memory:
    """Watches until the process ends. A worker may come and go, so make this when the process starts."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._own_bytes = self._children_bytes = 0
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def peak_bytes(self) -> int:
        """The process's peak and its children's, as though they had come at the same moment."""
        return max(self._own_bytes, _peak(self._pid)) + self._children_bytes

    def _watch(self) -> None:
        while own_bytes := _peak(self._pid):
            self._own_bytes = own_bytes
            with suppress(OSError):
                lists = Path(f"/proc/{self._pid}/task").glob("*/children")
                children = [int(child) for each in lists for child in each.read_text().split()]
                # Until it has loaded its own program, a child shows its parent's memory.
                started = [child for child in children if _command(child) != _command(self._pid)]
                self._children_bytes = max(self._children_bytes, sum(map(_peak, started)))
            time.sleep(_LOOK_SECONDS)


def _command(pid: int) -> bytes:
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def _peak(pid: int) -> int:
    """0 once the process has ended. getrusage would not do: a child's figure starts at its parent's."""
    try:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 if found else 0
