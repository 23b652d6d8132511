"""Watches a made-up API server with very many pods that change quickly. Linux only."""

import json
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from statistics import median
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import orjson
import psutil
import psycopg

from benchmarks.bench import MB, PROGRAM, Bench, Figure, scalar, stored_bytes
from benchmarks.big_scheduler import Scheduler, serving
from benchmarks.imports import time_import
from benchmarks.memory import Memory
from benchmarks.releases import OURS

LISTED_PODS = 50_000
CHANGES_A_SECOND = 1000
SECONDS = 120
#: The tables first make room for the old versions of rows, which autovacuum frees for reuse once a minute.
SETTLING_SECONDS, GROWING_SECONDS = 180, 360

#: The seconds after its creation at which a pod changes: created, unschedulable, bound, starting, running,
#: ended, deleted.
_CHANGES_AT = (0, 1, 2, 3, 5, 15, 16)
_PODS_A_SECOND = CHANGES_A_SECOND // len(_CHANGES_AT) + 1
_PODS_A_JOB, _TEAMS, _NODES = 10, 20, 2500
_PATIENCE_SECONDS = 600
_IMPORTED_SECONDS = 70
_DESCRIBED = "SELECT count(*) FROM history_store.kubernetes_pods"
_ENDED = f"{_DESCRIBED} WHERE exit_code IS NOT NULL"
_BILLED = "SELECT count(*) FROM history_store.pods WHERE start_ns IS NOT NULL"
_VERSION = "SELECT max(split_part(value, ' ', 1)::int) FROM history_store.side_cursors WHERE name = 'pods'"


def measure(bench: Bench) -> Iterator[Figure]:
    api, scheduler = _ApiServer(LISTED_PODS, SECONDS), Scheduler(1000, LISTED_PODS)
    scheduler.answers.set()
    with (
        bench.database() as url,
        serving(scheduler.answer) as address,
        _following(bench, url, api, "--scheduler", address) as follower,
    ):
        memory = Memory(follower.pid)
        seconds = _await(lambda: min(scalar(url, _DESCRIBED), scalar(url, _BILLED)) >= LISTED_PODS)
        cpu_before = sum(follower.cpu_times()[:2])
        lag, late = _change_pods(url, api)
        cpu = (sum(follower.cpu_times()[:2]) - cpu_before) / (SECONDS + _CHANGES_AT[-1] + late)
        detail = f"{api.list_bytes / MB:,.0f} MB listed and in the tables after {seconds:.0f} s"
        peak = memory.peak_bytes / MB
        yield Figure(f"Following {LISTED_PODS:,} pods, with their scheduler", peak, "MB", detail, at_most=512)
        detail = f"{cpu:.2f} cores; all in the tables {late:.0f} s after the last"
        yield Figure(f"  worst lag at {CHANGES_A_SECOND:,} changes a second", lag, "s", detail)


def measure_growth(bench: Bench) -> Iterator[Figure]:
    api = _ApiServer(0, SETTLING_SECONDS + GROWING_SECONDS)
    with bench.database() as url:
        empty_bytes = _compacted_bytes(url)
        with _following(bench, url, api):
            _await(lambda: scalar(url, _VERSION) is not None)
            api.begin()
            sizes = []
            for seconds in (SETTLING_SECONDS, GROWING_SECONDS):
                time.sleep(seconds)
                sizes.append((stored_bytes(url) - empty_bytes, scalar(url, _DESCRIBED)))
            _await(lambda: scalar(url, _ENDED) == api.changing_pods)
        (early_bytes, early_pods), (late_bytes, late_pods) = sizes
        detail = f"after the first {early_pods:,} took {early_bytes / early_pods:,.0f} each"
        growth = (late_bytes - early_bytes) / (late_pods - early_pods)
        yield Figure(
            f"Growth over {late_pods - early_pods:,} pods", growth, "bytes a pod", detail, at_most=600
        )
        compacted = (_compacted_bytes(url) - empty_bytes) / api.changing_pods
        yield Figure(f"  all {api.changing_pods:,}, compacted", compacted, "bytes a pod", at_most=600)


def measure_import(bench: Bench) -> Iterator[Figure]:
    api, path = _ApiServer(0, _IMPORTED_SECONDS), bench.scratch / "watch.ndjson"
    api.began_at = time.time() - 3600
    with path.open("wb") as file:
        file.writelines(api.all_events())
    turns = [
        [time_import(bench, each, path) for each in (OURS, bench.release(2))] for _ in range(bench.repeats)
    ]
    path.unlink()
    ours, theirs = map(median, zip(*turns, strict=True))
    measure = f"Import of {api.changing_pods * len(_CHANGES_AT):,} watch events"
    yield Figure(measure, theirs / ours, "x release 2", f"{ours:.1f} s against {theirs:.1f} s", at_least=3)


def _compacted_bytes(url: str) -> int:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("VACUUM FULL")
    return stored_bytes(url)


@contextmanager
def _following(bench: Bench, url: str, api: "_ApiServer", *options: str) -> Iterator[psutil.Process]:
    with serving(api.answer) as address:
        kubeconfig = bench.scratch / "kubeconfig"
        clusters = [{"name": "bench", "cluster": {"server": address}}]
        contexts = [{"name": "bench", "context": {"cluster": "bench"}}]
        kubeconfig.write_text(json.dumps({"clusters": clusters, "contexts": contexts}))
        command = [PROGRAM, "ingest", "--kubernetes=bench", "--database", url, *options]
        with subprocess.Popen(["env", f"KUBECONFIG={kubeconfig}", *command]) as follower:
            try:
                yield psutil.Process(follower.pid)
            finally:
                follower.terminate()


def _await(done: Callable[[], bool]) -> float:
    """Returns the seconds that it took."""
    began = time.monotonic()
    while not done():
        if time.monotonic() > began + _PATIENCE_SECONDS:
            raise RuntimeError("the follower did not get there in time")
        time.sleep(1)
    return time.monotonic() - began


def _change_pods(url: str, api: "_ApiServer") -> tuple[float, float]:
    """The worst lag of the log, and the seconds from the last change until the tables have every end."""
    lags = []

    def is_over() -> bool:
        lags.append(api.lag_of(scalar(url, _VERSION)))
        return time.time() > api.began_at + SECONDS + _CHANGES_AT[-1]

    api.begin()
    _await(is_over)
    return max(lags), _await(lambda: scalar(url, _ENDED) == api.changing_pods)


class _ApiServer:
    """It has running pods, and from `begin` on a steady stream of short ones. A version numbers a change."""

    def __init__(self, listed: int, seconds: int) -> None:
        self.list_bytes, self.began_at, self.changing_pods = 0, 0.0, seconds * _PODS_A_SECOND
        self._listed, self._made_at, self._begun = listed, time.time(), threading.Event()
        self._changes = sorted(
            (number / _PODS_A_SECOND + after, number, stage)
            for number in range(self.changing_pods)
            for stage, after in enumerate(_CHANGES_AT)
        )

    def begin(self) -> None:
        self.began_at = time.time()
        self._begun.set()

    def lag_of(self, version: int) -> float:
        """How long ago the change after this version was due."""
        due = self._changes[version - 1 : version]
        return max(time.time() - self.began_at - due[0][0], 0) if due else 0

    def answer(self, path: str) -> Iterator[bytes]:
        url = urlsplit(path)
        query, of_pods = dict(parse_qsl(url.query)), url.path.endswith("/pods")
        if "watch" not in query:
            yield self._page(int(query.get("continue", 0)), int(query["limit"]), self._listed * of_pods)
            return
        until = time.time() + int(query["timeoutSeconds"])
        if of_pods and self._begun.wait(until - time.time()):
            first = int(query["resourceVersion"])
            for version, (at, number, stage) in enumerate(self._changes[first - 1 :], first + 1):
                if time.time() > until:
                    return
                if (early := self.began_at + at - time.time()) > 0:
                    time.sleep(early)
                yield self._event(version, at, number, stage)
        time.sleep(max(until - time.time(), 0))

    def all_events(self) -> Iterator[bytes]:
        return (self._event(version, *change) for version, change in enumerate(self._changes, 2))

    def _event(self, version: int, at: float, number: int, stage: int) -> bytes:
        created_at = self.began_at + at - _CHANGES_AT[stage]
        pod = _pod(self._listed + number, str(_uuid(number)), created_at, stage, version)
        type = {0: "ADDED", len(_CHANGES_AT) - 1: "DELETED"}.get(stage, "MODIFIED")
        return orjson.dumps({"type": type, "object": pod}) + b"\n"

    def _page(self, start: int, limit: int, count: int) -> bytes:
        end = min(start + limit, count)
        pods = [_pod(number, f"{number:036}", self._made_at - 3600, 4, 1) for number in range(start, end)]
        version = len(self._changes) + 1 if self._begun.is_set() else 1
        metadata = {"resourceVersion": str(version), "continue": str(end) if end < count else ""}
        page = orjson.dumps({"metadata": metadata, "items": pods})
        self.list_bytes += len(page)
        return page


def _uuid(seed: object) -> uuid.UUID:
    return uuid.UUID(bytes=blake2b(repr(seed).encode(), digest_size=16).digest())


#: What makes a real pod 4 to 5 KB.
_FIELDS: dict[str, Any] = {f"f:field-{number}": {".": {}, "f:name": {}} for number in range(25)}
_ENV = [{"name": f"SETTING_{number}", "value": "x" * 40} for number in range(15)]


def _pod(number: int, uid: str, created_at: float, stage: int, version: int) -> dict[str, Any]:
    """A Spark executor, whose labels are its own."""

    def at(stage: int) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(created_at + _CHANGES_AT[stage]))

    job, index = divmod(number, _PODS_A_JOB)
    driver, team, name = _uuid(("driver", job)), f"team-{job % _TEAMS}", f"report-{job % 200}"
    prefix = f"{name}-{_uuid(('name', job)).hex[:16]}"
    labels = {"team": team, "queue": f"root.{team}", "spark-app-name": name, "spark-role": "executor"}
    labels |= {"spark-app-selector": f"spark-{_uuid(('id', job)).hex}", "spark-exec-id": str(index)}
    metadata = {
        "name": f"{prefix}-exec-{index}",
        "namespace": team,
        "uid": uid,
        "resourceVersion": str(version),
        "creationTimestamp": at(0),
        "labels": labels | {"spark-version": "3.5.3"},
        "annotations": {"yunikorn.apache.org/user.info": f'{{"user":"system:serviceaccount:{team}:spark"}}'},
        "ownerReferences": [{"kind": "Pod", "name": f"{prefix}-driver", "uid": driver, "controller": True}],
        "managedFields": [{"time": at(each), "fieldsV1": _FIELDS} for each in (0, min(stage, 5))],
    }
    container = {"name": "main", "image": "registry.example.com/spark:3.5.3", "env": _ENV}
    spec = {
        "schedulerName": "yunikorn",
        "containers": [container | {"resources": {"limits": {"memory": "4Gi"}}}],
    }
    status: dict[str, Any] = {"phase": "Pending" if stage < 4 else "Running" if stage == 4 else "Succeeded"}
    if stage >= 1:
        scheduled = {
            "type": "PodScheduled",
            "status": str(stage > 1),
            "lastTransitionTime": at(min(stage, 2)),
        }
        status["conditions"] = [scheduled]
    if stage >= 2:
        spec["nodeName"] = f"node-{_uuid(('node', number)).int % _NODES}"
    if stage >= 3:
        kinds = ("Initialized", "Ready", "ContainersReady", "PodReadyToStartContainers")
        changed = at(min(stage, 5))
        status["conditions"] += [
            {"type": each, "status": "True", "lastTransitionTime": changed} for each in kinds
        ]
        ended = {"exitCode": 0, "reason": "Completed", "startedAt": at(4), "finishedAt": at(5)}
        states = {3: {"waiting": {"reason": "ContainerCreating"}}, 4: {"running": {"startedAt": at(4)}}}
        status["containerStatuses"] = [{"name": "main", "state": states.get(stage, {"terminated": ended})}]
    return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": status}
