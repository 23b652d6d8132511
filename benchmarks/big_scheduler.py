"""Follows a made-up scheduler with very many completed applications, and imports its dump. Linux only."""

import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from benchmarks.bench import MB, PROGRAM, Bench, Figure, run, scalar
from benchmarks.memory import Memory
from history.times import DAY, HOUR, SECOND
from si_events.names import LABEL_PREFIX, NAMESPACE, POD_NAME, Change, Detail, EventType

COMPLETED = 900_000
RUNNING_PODS = 10_000

_PODS_AN_APPLICATION = 10
_PODS_A_NODE = 20
_EVENTS_A_SECOND = 1000
_PATIENCE_SECONDS = 600
_SIZE = {"memory": 2**31, "pods": 1, "vcore": 1000}
_BILLED = """SELECT count(*) FROM history.allocations
    WHERE ended_ns IS NULL AND started_ns IS NOT NULL AND namespace IS NOT NULL"""
_BRIEF_DESCRIBED = "SELECT count(user_name) FROM history.applications WHERE application_id = 'brief'"
_STORED = "SELECT coalesce(max(event_count), 0) FROM history.clusters"


def measure(bench: Bench) -> Iterator[Figure]:
    scheduler = Scheduler()
    with bench.database() as url, serving(scheduler.answer) as address:
        command = [PROGRAM, "ingest", "--scheduler", address, "--database", url]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as follower:
            memory = Memory(follower.pid)
            try:
                idle_lag = _worst_lag(url, scheduler, lambda: scheduler.sent() > 5 * _EVENTS_A_SECOND)
                scheduler.answers.set()
                began = time.monotonic()
                lag = _worst_lag(url, scheduler, lambda: scalar(url, _BILLED) > 0)
                seconds = time.monotonic() - began
                scheduler.complete_brief_application()
                lag = max(lag, _worst_lag(url, scheduler, lambda: scalar(url, _BRIEF_DESCRIBED) > 0))
                peak_bytes = memory.peak_bytes
            finally:
                follower.terminate()
        detail = f"the dump has {scheduler.dump_bytes / MB:,.0f} MB"
        yield Figure(
            f"Following with {COMPLETED:,} completed applications", peak_bytes / MB, "MB", detail, 512
        )
        billed = scalar(url, _BILLED)
        yield Figure("  running pods billed", billed, "pods", f"after {seconds:.0f} s", at_least=RUNNING_PODS)
        yield Figure("  worst lag of events", lag, "s", f"{idle_lag:.2f} s before the dump")
    with bench.database() as url:
        path = bench.scratch / "dump.json"
        with path.open("wb") as file:
            file.writelines(scheduler.dump())
        imported = run(PROGRAM, "import", path, "--database", url)
        path.unlink()
        yield Figure("Importing its dump", imported.peak_bytes / MB, "MB", f"{imported.seconds:.0f} s", 512)
        yield Figure("  running pods billed", scalar(url, _BILLED), "pods", at_least=RUNNING_PODS)


def _worst_lag(url: str, scheduler: "Scheduler", done: Callable[[], bool]) -> float:
    worst, deadline = 0.0, time.monotonic() + _PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise RuntimeError("the follower did not get there in time")
        if stored := scalar(url, _STORED):
            worst = max(worst, (scheduler.sent() - stored) / _EVENTS_A_SECOND)
        time.sleep(0.25)
    return worst


class Scheduler:
    """Its pods were running before its buffer begins, and it sends events at a steady rate."""

    def __init__(self, completed: int = COMPLETED, running_pods: int = RUNNING_PODS) -> None:
        self._completed_count, self._running_pods = completed, running_pods
        self.answers = threading.Event()  # until then, the state routes hang
        self.dump_bytes = 0
        self._made_ns = time.time_ns()
        self._began_ns = 0
        self._special: dict[int, dict[str, Any]] = {}
        self._brief: list[bytes] = []

    def sent(self) -> int:
        return (time.time_ns() - self._began_ns) * _EVENTS_A_SECOND // SECOND if self._began_ns else 0

    def complete_brief_application(self) -> None:
        """It ends before it can be asked for, so only the list of completed ones tells its user."""
        first = self.sent() + _EVENTS_A_SECOND // 10
        self._brief = [b"," + _completed("brief", self._time_of(first), self._time_of(first + 1))]
        steps = ((Change.ADD, Detail.APP_NEW), (Change.SET, Detail.APP_COMPLETED))
        for event_id, (change, detail) in enumerate(steps, first):
            self._special[event_id] = {
                "type": EventType.APP,
                "objectID": "brief",
                "eventChangeType": change,
                "eventChangeDetail": detail,
            }

    def answer(self, path: str) -> Iterator[bytes]:
        url = urlsplit(path)
        if url.path.endswith("/batch"):
            yield self._page(**{name: int(value) for name, value in parse_qsl(url.query)})
            return
        self.answers.wait()
        if url.path.endswith("/fullstatedump"):
            self.dump_bytes = 0
            for chunk in self.dump():
                self.dump_bytes += len(chunk)
                yield chunk
        elif url.path.endswith("/completed"):
            yield b"["
            yield from self._completed()
            yield b"]"
        else:
            yield b'[{"name":"default"}]' if url.path.endswith("/partitions") else b"null"

    def dump(self) -> Iterator[bytes]:
        nodes = [
            {"nodeID": f"node-{number}", "capacity": {"vcore": 64_000}, "schedulable": True}
            for number in range(self._running_pods // _PODS_A_NODE)
        ]
        head = {
            "timestamp": time.time_ns(),
            "partitions": [{"name": "default"}],
            "nodes": [{"partitionName": "default", "nodesInfo": nodes}],
            "queues": [{"queuename": "root", "partition": "default", "children": [{"queuename": "root.a"}]}],
        }
        yield _encode(head)[:-1] + b',"applications":['
        for first in range(0, self._running_pods, _PODS_AN_APPLICATION):
            yield _running(first, self._made_ns - HOUR) + b","
        yield from self._completed()
        yield b'],"rmDiagnostics":{"cache":{"pods":{'
        for number in range(self._running_pods):
            yield b"," * bool(number) + _encode({f"batch/pod-{number}": _shim_pod(number)})[1:-1]
        yield b"}}}}\n"

    def _completed(self) -> Iterator[bytes]:
        """A thousand at a time, with names and times put into one text, since encoding each is slow."""
        template = _completed("spark-%032x", 111, 222).replace(b"111", b"%d").replace(b"222", b"%d")
        for first in range(0, self._completed_count, 1000):
            apps = []
            for number in range(first, first + 1000):
                end_ns = self._made_ns - 3 * DAY * (self._completed_count - number) // self._completed_count
                start_ns = end_ns - HOUR
                apps.append(
                    template % (number * 2654435761, start_ns, end_ns, *[start_ns] * 2, *[end_ns] * 2)
                )
            yield b"," * bool(first) + b",".join(apps)
        yield from self._brief

    def _time_of(self, event_id: int) -> int:
        return self._began_ns + event_id * SECOND // _EVENTS_A_SECOND

    def _page(self, start: int, count: int) -> bytes:
        self._began_ns = self._began_ns or time.time_ns() - SECOND
        sent = self.sent()
        chatter = {"type": EventType.USERGROUP, "objectID": "ann", "eventChangeDetail": Detail.UG_APP_LINK}
        records = [
            self._special.get(event_id, chatter) | {"timestampNano": self._time_of(event_id)}
            for event_id in range(start, min(start + count, sent))
        ]
        return _encode({"InstanceUUID": "big", "HighestID": sent - 1, "EventRecords": records or None})


def _encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _application(name: str, start_ns: int) -> dict[str, Any]:
    return {
        "applicationID": name,
        "maxUsedResource": _SIZE,
        "partition": "default",
        "queueName": "root.a",
        "user": "system:serviceaccount:batch:spark",
        "groups": ["system:serviceaccounts", "system:serviceaccounts:batch", "system:authenticated"],
        "maxRequestPriority": -(2**31),
        "resourceHistory": {},
        "submissionTime": start_ns,
    }


def _completed(name: str, start_ns: int, end_ns: int) -> bytes:
    states = {"Accepted": start_ns, "Running": start_ns, "Completing": end_ns, "Completed": end_ns}
    log = [{"time": ns, "applicationState": state} for state, ns in states.items()]
    ended = {"finishedTime": end_ns, "applicationState": "Completed", "stateLog": log}
    return _encode(_application(name, start_ns) | ended)


def _running(first_pod: int, start_ns: int) -> bytes:
    pods = [
        {
            "allocationKey": f"{number:036}",
            "allocationTags": {NAMESPACE: "batch", POD_NAME: f"pod-{number}", f"{LABEL_PREFIX}team": "blue"},
            "resource": _SIZE,
            "nodeId": f"node-{number // _PODS_A_NODE}",
        }
        for number in range(first_pod, first_pod + _PODS_AN_APPLICATION)
    ]
    log = [{"time": start_ns, "applicationState": "Running"}]
    live = {"applicationState": "Running", "stateLog": log, "allocations": pods}
    return _encode(_application(f"running-{first_pod}", start_ns) | live)


def _shim_pod(number: int) -> dict[str, Any]:
    return {
        "uid": f"{number:036}",
        "name": f"pod-{number}",
        "namespace": "batch",
        "labels": {"team": "blue"},
        "annotations": {"note": "x" * 1500},
        "status": {"phase": "Running"},
    }


@contextmanager
def serving(answer: Callable[[str], Iterator[bytes]]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            with suppress(ConnectionError):  # the follower has been stopped
                self.wfile.writelines(answer(self.path))

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
