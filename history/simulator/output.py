"""A simulation as a recording folder, which `yk-history import` reads."""

from collections.abc import Callable
from contextlib import ExitStack
from io import BufferedWriter
from pathlib import Path
from typing import IO

import zstandard

from history.errors import BadInputError
from history.simulator.scenario import Scenario
from history.simulator.simulation import simulate
from history.simulator.truth import Truth
from si_events import Sink, rest


def write_recording(
    scenario: Scenario,
    folder: Path,
    *,
    compress: bool = True,
    progress: Callable[[float], None] | None = None,
) -> Truth:
    """Write `run-N/stream.ndjson`, and without snapshots `run-N/dumps.ndjson`, with zstd if `compress`."""
    if any(folder.glob("run-*")):
        raise BadInputError(f"{folder} holds a recording already: choose another folder")
    return simulate(scenario, _Recorder(folder, compress), progress)


class _Recorder:
    """The output, and also the sink of the run that is being written."""

    def __init__(self, folder: Path, compress: bool) -> None:
        self._folder = folder
        self._compress = compress
        self._runs = 0
        self._files = ExitStack()

    def start_run(self) -> Sink:
        self._runs += 1
        self._stream = self._create("stream.ndjson")
        self._dumps: IO[bytes] | None = None
        return self

    def dump(self, line: bytes) -> None:
        self._dumps = self._dumps or self._create("dumps.ndjson")
        self._dumps.write(line + b"\n")

    def open(self, instance: str) -> None:
        self.write(rest.header(instance))

    def write(self, line: bytes) -> None:
        self._stream.write(line + b"\n")

    def flush(self) -> None:
        self._stream.flush()

    def close(self) -> None:
        self._files.close()

    def _create(self, name: str) -> IO[bytes]:
        run = self._folder / f"run-{self._runs}"
        run.mkdir(parents=True, exist_ok=True)
        if not self._compress:
            return self._files.enter_context((run / name).open("wb", buffering=1 << 20))
        packed = zstandard.open(run / f"{name}.zst", "wb", zstandard.ZstdCompressor(level=1))
        return self._files.enter_context(BufferedWriter(packed, 1 << 20))
