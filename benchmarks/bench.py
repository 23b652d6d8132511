"""What every measure shares: one Postgres, timed processes, and the form of a result."""

import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psycopg

from benchmarks.databases import administer, temporary
from benchmarks.memory import Memory
from benchmarks.releases import OURS, Release, install
from history.db.embedded import PrivatePostgres
from history.db.embedded.postmaster import TUNING

[PROGRAM] = OURS.program
MB = 10**6


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    unit: str
    detail: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return not too_high and (self.at_least is None or self.value >= self.at_least)


def listed(measure: str, faults: list[str]) -> Figure:
    """Things of which there must be none, each on a line of its own."""
    return Figure(measure, len(faults), "", "".join(f"\n    {fault}" for fault in faults), at_most=0)


class Run(NamedTuple):
    seconds: float  # from the start of the process to its exit
    peak_bytes: int


def run(*command: str | Path, feed: Iterable[bytes] = ()) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        memory = Memory(process.pid)
        assert process.stdin
        with process.stdin:
            process.stdin.writelines(feed)
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, command)
        return Run(time.perf_counter() - started, memory.peak_bytes)


def medians(repeats: int, *calls: Callable[[], object]) -> list[float]:
    """The calls take turns, so that a slow spell of the machine hits them all."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(1 + repeats):
        for call, taken in zip(calls, times, strict=True):
            started = time.perf_counter()
            call()
            taken.append(time.perf_counter() - started)
    return [median(taken[1:]) for taken in times]


def scalar(url: str, query: str) -> Any:
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchall()[0][0]


def stored_bytes(url: str) -> int:
    return int(scalar(url, "SELECT pg_database_size(current_database())"))


def settle(url: str) -> None:
    """Do now what Postgres would otherwise do in the middle of the next measure."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")


class Bench:
    """A private Postgres with the settings that users get, and a scratch folder."""

    def __init__(self, scratch: Path, server_url: str, repeats: int) -> None:
        self.scratch, self.server_url, self.repeats = scratch, server_url, repeats
        self._releases: dict[int, Release] = {}

    def release(self, number: int) -> Release:
        if number not in self._releases:
            self._releases[number] = install(number, self.scratch / f"release-{number}")
        return self._releases[number]

    @contextmanager
    def database(self, release: Release = OURS) -> Iterator[str]:
        """The URL of an empty database with that release's schema."""
        with temporary(self.server_url) as url:
            release.call(url, "db", "upgrade")
            administer(url, "CHECKPOINT")
            yield url


def _remove_tuning(server: PrivatePostgres) -> None:
    server.detach()
    server.stop()
    settings = server.folder.data / "postgresql.conf"
    settings.write_text(settings.read_text().replace(TUNING, ""))
    server.attach()
    if scalar(server.url, "SHOW max_locks_per_transaction") != "64":
        raise RuntimeError("the server has kept its tuning")


@contextmanager
def open_bench(repeats: int, *, default_settings: bool = False) -> Iterator[Bench]:
    """With `default_settings`, the server has none of the private one's tuning."""
    with TemporaryDirectory(prefix="ykh-bench-") as folder:
        server = PrivatePostgres(Path(folder))
        server.attach()
        try:
            if default_settings:
                _remove_tuning(server)
            if scalar(server.url, "SHOW fsync") != "on":
                raise RuntimeError("fsync is off, so the figures would not be comparable")
            yield Bench(Path(folder), server.url, repeats)
        finally:
            server.detach()
            server.stop()
