"""Follows a replayed recording with a real `yk-history ingest`, and counts what arrived. Linux only."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import psycopg

from benchmarks.bench import MB, Bench, Figure, stored_bytes
from benchmarks.imports import FORK
from benchmarks.memory import Memory
from benchmarks.releases import OURS, Release

_REPLAY = Path(__file__).resolve().parents[1] / "tests" / "support" / "replay.py"
_POLL_SECONDS = 0.1
#: After the last event was sent, a follower that stores nothing for this long has all that it will get.
_PATIENCE_SECONDS = 30
_STORED = """
    SELECT event_count, count(gaps.cluster), coalesce(sum(events_lost), 0)::bigint
    FROM history.clusters LEFT JOIN history.gaps USING (cluster) WHERE cluster = %s GROUP BY event_count
"""


@dataclass(frozen=True)
class LiveResult:
    events_sent: int
    events_stored: int
    gaps: int
    sent_per_second: float  # the mean over the whole replay
    events_per_second: float  # stored, from the first request to the last commit
    peak_rss_bytes: int
    cpu_seconds: float  # the follower's, in the same span


def measure(bench: Bench, recording: Path) -> Iterator[Figure]:
    """Beside a process that burns one core. The worst of all runs counts."""
    runs, growth = [], []
    for _ in range(bench.repeats):
        with bench.database() as url, _running([sys.executable, "-c", "while True: pass"]):
            empty_bytes = stored_bytes(url)
            runs.append(_follow(OURS, url, recording, speed=8, ring=20_000))
            growth.append((stored_bytes(url) - empty_bytes) / runs[-1].events_stored)
    slowest = min(runs, key=lambda run: run.events_per_second)
    yield Figure(
        f"Following {recording.name}, with one core taken",
        max(max(run.gaps, run.events_sent - run.events_stored) for run in runs),
        "gaps or events lost",
        f"{slowest.sent_per_second:,.0f} events/s sent, {slowest.events_per_second:,.0f} stored; "
        f"{slowest.cpu_seconds:.1f} CPU-seconds",
        at_most=0,
    )
    yield Figure("  growth", max(growth), "bytes an event", at_most=FORK.bytes_an_event)
    yield Figure("  memory", max(run.peak_rss_bytes for run in runs) / MB, "MB", at_most=400)


def backlog_rates(bench: Bench, recording: Path, *releases: Release) -> list[list[float]]:
    """All events are in the buffer from the start. The time runs until the tables show the last."""
    found: list[list[float]] = [[] for _ in releases]
    for _ in range(bench.repeats):
        for release, rates in zip(releases, found, strict=True):
            with bench.database(release) as url:
                done = _follow(release, url, recording, speed=10**6, ring=10**6)
            if done.events_stored != done.events_sent:
                raise RuntimeError(
                    f"{release.program[-1]} stored {done.events_stored:,} of {done.events_sent:,} events"
                )
            rates.append(done.events_per_second)
    return found


def measure_backlog(bench: Bench, recording: Path) -> Iterator[Figure]:
    ours, theirs = backlog_rates(bench, recording, OURS, bench.release(1))
    detail = f"{median(ours):,.0f} events/s against {median(theirs):,.0f}"
    ratio = median(ours) / median(theirs)
    yield Figure(f"Following a backlog of {recording.name}", ratio, "x release 1", detail, at_least=1.5)


def _follow(release: Release, database_url: str, recording: Path, *, speed: float, ring: int) -> LiveResult:
    cluster = "live"
    replay = [sys.executable, str(_REPLAY), str(recording), "--port=0", f"--speed={speed}", f"--ring={ring}"]
    with (
        tempfile.NamedTemporaryFile("a") as log,
        _running(replay, stdout=subprocess.PIPE, stderr=log) as server,
    ):
        url, sent, seconds = _greeting(server, Path(log.name))
        ingest = [*release.program, "ingest", f"--scheduler={cluster}={url}", "--database", database_url]
        with _running([*ingest, "--log-format=json"], stderr=log) as follower:
            memory = Memory(follower.pid)

            def pause() -> None:
                time.sleep(_POLL_SECONDS)
                if follower.poll() is not None:
                    raise RuntimeError(f"the follower has exited:\n{Path(log.name).read_text()}")

            # The replay's clock starts at the first request, which follows this line.
            deadline = time.monotonic() + 4 * _PATIENCE_SECONDS
            while '"writing"' not in (said := Path(log.name).read_text()):
                if time.monotonic() > deadline:
                    raise RuntimeError(f"the follower did not start:\n{said}")
                pause()
            began, cpu_before = time.monotonic(), _cpu_seconds(follower.pid)
            (stored, gaps, _), ended = _await_events(database_url, cluster, sent, began + seconds, pause)
            return LiveResult(
                events_sent=sent,
                events_stored=stored,
                gaps=gaps,
                sent_per_second=sent / seconds,
                events_per_second=stored / (ended - began),
                peak_rss_bytes=memory.peak_bytes,
                cpu_seconds=_cpu_seconds(follower.pid) - cpu_before,
            )


@contextmanager
def _running(command: Sequence[str], **streams: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


def _greeting(server: subprocess.Popen[str], log: Path) -> tuple[str, int, float]:
    """The replay's URL, how many events it has, and in how many seconds it sends them."""
    assert server.stdout is not None
    said = re.fullmatch(r"(\S+) events=(\d+) seconds=(\S+)\n", server.stdout.readline())
    if said is None:
        raise RuntimeError(f"the replay server did not start:\n{log.read_text()}")
    return said[1], int(said[2]), max(float(said[3]), _POLL_SECONDS)


def _await_events(
    database_url: str, cluster: str, sent: int, all_sent_at: float, pause: Callable[[], None]
) -> tuple[tuple[int, int, int], float]:
    """The events stored, the gaps and the events lost, and when these last changed."""
    counts, changed_at = (0, 0, 0), time.monotonic()
    with psycopg.connect(database_url, autocommit=True) as connection:
        while counts[0] + counts[2] < sent:
            if time.monotonic() > max(changed_at, all_sent_at) + _PATIENCE_SECONDS:
                break
            pause()
            if (now := connection.execute(_STORED, [cluster]).fetchall()[0]) != counts:
                counts, changed_at = now, time.monotonic()
    return counts, changed_at


def _cpu_seconds(pid: int) -> float:
    """With its workers, whether they have ended or not."""
    process = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))
