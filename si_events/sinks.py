"""Where an emitter's events go."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from si_events import rest

if TYPE_CHECKING:
    from si_events.si_pb2 import EventRecord


class Sink(Protocol):
    """Takes the events of one emitter, in order."""

    def open(self, instance: str) -> None:
        """Called once, before the first event, with the emitter's instance id."""

    def write(self, line: bytes) -> None:
        """Take one EventRecord as REST JSON, without a newline."""

    def flush(self) -> None:
        """Return once everything written is safe."""

    def close(self) -> None:
        """Flush, and free what the sink holds."""


class FileSink:
    """Appends to a file in the format of the scheduler's event stream, which `yk-history import` reads."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = Path(path).open("a+b")  # noqa: SIM115 (closed by close)

    def open(self, instance: str) -> None:
        if self._file.tell():
            self._file.seek(-1, os.SEEK_END)
            if self._file.read(1) != b"\n":  # the last writer died inside a line
                self._file.write(b"\n")
        self.write(rest.header(instance))

    def write(self, line: bytes) -> None:
        self._file.write(line + b"\n")

    def flush(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                self.flush()


class MemorySink:
    """Keeps the lines in a list."""

    def __init__(self) -> None:
        self.instance = ""
        self.lines: list[bytes] = []

    def open(self, instance: str) -> None:
        self.instance = instance

    def write(self, line: bytes) -> None:
        self.lines.append(line)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def records(self) -> list["EventRecord"]:
        from si_events.codecs import from_json

        return [from_json(line) for line in self.lines]
