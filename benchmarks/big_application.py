"""The memory of each request about an application of 50,000 running pods, or of 100,000 finished ones."""

import itertools
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import orjson
import psycopg

from benchmarks import workload
from benchmarks.bench import MB, PROGRAM, Bench, Figure, run, scalar, settle
from benchmarks.memory import Memory
from history.times import SECOND
from si_events.names import LABEL_PREFIX, POD_NAME, Change, Detail, EventType

_MOST_MB = 512
_SIZE = {"memory": 2**31, "pods": 1, "vcore": 1000}
_QUEUE = "root.team0.etl"
_SNAPSHOTS = 3
_MODEL = f"""
currency = "EUR"
price = [{{ resource = "vcore", per_hour = 0.04 }}]
team = [{{ name = "etl", match = [{{ queue = "{_QUEUE}" }}] }}]
"""

_LAST_EVENTS = "events?object=running&with_state=true&sort=-position"
_APPLICATIONS = f"/api/v1/partition/default/queue/{_QUEUE}/applications"
#: Each with the status that it must have.
_ADDRESSES = {
    f"/api/v2/{_LAST_EVENTS}&limit=20": 200,
    f"/api/v2/{_LAST_EVENTS}&detail=APP_REQUEST&limit=1000": 200,
    f"/api/v2/{_LAST_EVENTS}&format=csv&limit=20": 200,
    f"/api/v2/{_LAST_EVENTS}&format=csv": 422,
    "/api/v2/events?object=finished&with_state=true&sort=-position": 200,
    "/api/v2/events/lines?object=running&with_state=true&sort=-position&detail=APP_REQUEST&limit=1": 200,
    "/api/v2/events/lines?object=running&sort=-position": 422,
    "/api/v2/state/running": 200,
    "/api/v2/state/finished": 200,
    "/api/v2/state/node-0": 200,
    "/api/v2/apps/finished": 200,
    "/api/v2/pods?application=finished&limit=50000": 200,
    "/api/v2/pods?application=finished&format=csv": 422,
    "/api/v2/nodes?pods=true": 200,
    _APPLICATIONS: 200,
    "/api/v1/partition/default/nodes": 200,
    "/api/v1/partition/default/queues": 200,
    "/applications/finished": 200,
    "/nodes/node-0": 200,
    "/pods?application=running&format=csv": 200,
    "/events/{last}": 200,
}
_OF_TEAM = (f"/api/v2/{_LAST_EVENTS}&limit=20", "/api/v2/state/running", "/applications/finished")
_COMMANDS = (
    "events --object running --with-state --sort -position --limit 6",
    "events --object running --with-state --sort -position --limit 6 --format json",
    "events --object running --with-state --sort -position --limit 6 --format ndjson",
    "state running",
    "state running --format csv",
    "app finished --format json",
    "pods --application finished --format csv",
    "nodes --pods",
    "nodes --pods --format json",
)
_CALLS = (
    "events(object='running', with_state=True, sort='-position', limit=20)",
    "events(object='running', with_state=True)",
    "events(object='finished')",
    "state('running')",
    "app('finished')",
    "nodes(with_pods=True)",
)
_PYTHON = """
import contextlib, history, sys
with history.connect(sys.argv[1]) as past, contextlib.suppress({refusal}):
    past.{call}
    assert {is_answered}
"""


def measure(bench: Bench, running: int = 50_000, finished: int = 100_000) -> Iterator[Figure]:
    with bench.database() as url:
        fill(url, bench.scratch, running, finished)
        yield from requests(url)


def fill(url: str, scratch: Path, running: int, finished: int) -> None:
    run(PROGRAM, "import", "-", "--database", url, feed=stream(running, finished))
    described = "SELECT count(*) FROM history.allocations WHERE namespace = 'etl'"
    if scalar(url, described) != running + finished:
        raise RuntimeError("the big applications' pods were not all stored with their tags")
    (scratch / "costs.toml").write_text(_MODEL)
    run(PROGRAM, "billing", "apply", scratch / "costs.toml", "--database", url)
    settle(url)


def requests(url: str) -> Iterator[Figure]:
    last = scalar(url, "SELECT max(position) FROM history.events")
    create = [PROGRAM, "token", "create", f"bench-{time.time_ns()}", "--team", "etl", "--database", url]
    token = subprocess.run(create, check=True, capture_output=True, text=True).stdout.strip()
    asked = [(address, status, "") for address, status in _ADDRESSES.items()]
    for address, status, bearer in [*asked, *((address, 200, token) for address in _OF_TEAM)]:
        with _serving(url) as (base, pid), _Backends(url) as backends:
            started, headers = time.perf_counter(), {"Authorization": f"Bearer {bearer}"} if bearer else {}
            with httpx2.stream("GET", base + address.format(last=last), headers=headers, timeout=None) as got:
                size = sum(map(len, got.iter_bytes()))
            if got.status_code != status:
                raise RuntimeError(f"{address} gave the status {got.status_code}, not {status}")
            sent = f"{size / MB:.0f} MB sent" if status == 200 else "refused"
            took = f"{time.perf_counter() - started:.1f} s, {sent}"
            yield _figure(address + " (a team)" * bool(bearer), Memory(pid).peak_bytes, took, backends)
    programs = {each: [PROGRAM, *each.split(), "--database", url] for each in _COMMANDS}
    for call in _CALLS:
        is_refused = "with_state" in call and "limit" not in call
        script = _PYTHON.format(
            call=call, refusal="history.RefusedError" * is_refused, is_answered=not is_refused
        )
        programs[call] = [sys.executable, "-c", script, url]
    for name, program in programs.items():
        with _Backends(url) as backends:
            done = run(*program)
        yield _figure(name, done.peak_bytes, f"{done.seconds:.1f} s", backends)


def _figure(name: str, peak_bytes: int, detail: str, backends: "_Backends") -> Figure:
    detail += f"; Postgres {backends.peak_bytes / MB:.0f} MB"
    return Figure(name, peak_bytes / MB, "MB", detail, at_most=_MOST_MB)


@contextmanager
def _serving(url: str) -> Iterator[tuple[str, int]]:
    """A new server, since a process's peak never falls."""
    command = [PROGRAM, "serve", "--port", "0", "--time-limit", "120s", "--database", url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()


class _Backends:
    """Samples the private memory of the database's largest backend."""

    def __init__(self, url: str) -> None:
        self.peak_bytes, self._done = 0, threading.Event()
        self._thread = threading.Thread(target=self._watch, args=(url,))

    def __enter__(self) -> "_Backends":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self, url: str) -> None:
        query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        with psycopg.connect(url, autocommit=True) as connection:
            while not self._done.wait(0.05):
                for (pid,) in connection.execute(query):
                    with suppress(OSError):
                        found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
                        self.peak_bytes = max(self.peak_bytes, int(found[1]) * 1024 if found else 0)


def stream(running: int, finished: int) -> Iterator[bytes]:
    """The running pods are all on one node. Only the last few events carry a snapshot of the fork."""
    yield from workload.opening(workload.END_NS)
    clock, size = itertools.count(workload.END_NS + 2 * SECOND, 10**6), workload.wire(_SIZE)

    def event(kind: int, change: int, detail: int, subject: str, key: str = "") -> bytes:
        return workload.event(next(clock), kind, change, detail, subject, key, size if key else b"{}")[1]

    for name, count in (("finished", finished), ("running", running)):
        dao: dict[str, Any] = {
            "applicationID": name,
            "partition": "default",
            "queueName": _QUEUE,
            "user": "ann",
        }
        yield event(EventType.APP, Change.ADD, Detail.APP_NEW, name)
        yield workload.event(next(clock), EventType.QUEUE, Change.ADD, Detail.QUEUE_APP, _QUEUE, name)[1]
        yield event(EventType.APP, Change.SET, Detail.APP_RUNNING, name)
        pods = [_pod(name, number) for number in range(count)]
        for number, pod in enumerate(pods, 1):
            key = pod["allocationKey"]
            yield event(EventType.APP, Change.ADD, Detail.APP_REQUEST, name, key)
            yield event(EventType.NODE, Change.ADD, Detail.NODE_ALLOC, pod["nodeId"], key)
            line = event(EventType.APP, Change.ADD, Detail.APP_ALLOC, name, key)
            if name == "running" and number > count - _SNAPSHOTS:
                used = {resource: amount * number for resource, amount in _SIZE.items()}
                state = dao | {
                    "applicationState": "Running",
                    "usedResource": used,
                    "allocations": pods[:number],
                }
                line = b'%b,"state":%b}\n' % (line[:-2], orjson.dumps(orjson.dumps(state).decode()))
            yield line
        for start in range(0, count, 1000):
            described = dao | {"allocations": pods[start : start + 1000]}
            details = {"timestamp": next(clock), "scope": "details", "applications": [described]}
            yield orjson.dumps(details) + b"\n"
        if name == "finished":
            for pod in pods:
                yield event(EventType.APP, Change.REMOVE, Detail.ALLOC_CANCEL, name, pod["allocationKey"])
                yield event(
                    EventType.NODE, Change.REMOVE, Detail.NODE_ALLOC, pod["nodeId"], pod["allocationKey"]
                )
            yield event(EventType.APP, Change.SET, Detail.APP_COMPLETED, name)


def _pod(name: str, number: int) -> dict[str, Any]:
    """With the labels of a Spark executor."""
    labels = {"applicationId": name, "queue": _QUEUE, "spark-role": "executor", "spark-version": "3.5.1"}
    labels |= {
        "spark-app-name": name,
        "spark-app-selector": f"spark-{name:0>32}",
        "spark-exec-id": str(number),
    }
    tags = {LABEL_PREFIX + key: value for key, value in labels.items()}
    return {
        "allocationKey": f"{name[0]}{number:035d}",
        "allocationTags": tags | {"kubernetes.io/meta/namespace": "etl", POD_NAME: f"{name}-exec-{number}"},
        "resource": _SIZE,
        "nodeId": f"node-{0 if name == 'running' else number % workload.NODES}",
        "applicationId": name,
    }
