"""One application of many pods, whose every event carries a snapshot that lists them all."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import orjson

from benchmarks import workload
from benchmarks.bench import MB, PROGRAM, Bench, Figure, Run, run, scalar
from history.times import SECOND
from si_events.names import Change, Detail, EventType

_SIZE = {"memory": 2**31, "pods": 1, "vcore": 1000}
_NAME, _QUEUE, _ULID = "spark-wide", "root.team0.etl", "01JQ0000000000000000000000"


def measure(bench: Bench, few: int = 500, many: int = 2000) -> Iterator[Figure]:
    (few_bytes, small), (many_bytes, large) = _import(bench, few), _import(bench, many)
    growth = many_bytes / few_bytes
    yield Figure(
        f"One application, {few:,} to {many:,} pods: time",
        large.seconds / small.seconds,
        "x",
        f"{small.seconds:.1f} s for {few_bytes / MB:,.0f} MB, "
        f"{large.seconds:.1f} s for {many_bytes / MB:,.0f} MB",
        at_most=growth,
    )
    detail = f"{small.peak_bytes / MB:.0f} MB to {large.peak_bytes / MB:.0f} MB"
    yield Figure("  memory", large.peak_bytes / small.peak_bytes, "x", detail, at_most=growth)


def _import(bench: Bench, pods: int) -> tuple[int, Run]:
    file: Path = bench.scratch / "wide.ndjson"
    with file.open("wb") as out:
        out.writelines(_stream(pods))
    with bench.database() as url:
        done = run(PROGRAM, "import", file, "--database", url)
        exact = "SELECT count(*) FROM history.allocations WHERE namespace = 'etl' AND NOT estimated"
        if scalar(url, exact) != pods:
            raise RuntimeError("the wide application's pods were not all stored with their tags")
    size = file.stat().st_size
    file.unlink()
    return size, done


def _stream(pods: int) -> Iterator[bytes]:
    yield from workload.opening(workload.END_NS)
    clock = itertools.count(workload.END_NS + 2 * SECOND, 10**7)
    running: dict[str, orjson.Fragment] = {}
    size = workload.wire(_SIZE)

    def of_app(change: int, detail: int, key: str = "", request: orjson.Fragment | None = None) -> bytes:
        state = {
            "id": _ULID,
            "applicationID": _NAME,
            "usedResource": {name: amount * len(running) for name, amount in _SIZE.items()},
            "partition": "default",
            "queueName": _QUEUE,
            "requests": [request] if request else None,
            "allocations": list(running.values()),
            "user": "user0-0",
        }
        _, line = workload.event(
            next(clock), EventType.APP, change, detail, _NAME, key, size if key else b"{}"
        )
        return b'%b,"state":%b}\n' % (line[:-2], orjson.dumps(orjson.dumps(state).decode()))

    def of_node(change: int, key: str) -> bytes:
        return workload.event(next(clock), EventType.NODE, change, Detail.NODE_ALLOC, "node-0", key, size)[1]

    yield of_app(Change.ADD, Detail.APP_NEW)
    yield workload.event(next(clock), EventType.QUEUE, Change.ADD, Detail.QUEUE_APP, _QUEUE, _NAME)[1]
    yield of_app(Change.SET, Detail.APP_RUNNING)
    for number in range(pods):
        key = f"{number:036d}"
        pod = _pod(key)
        yield of_app(Change.ADD, Detail.APP_REQUEST, key, pod)
        running[key] = pod
        yield of_node(Change.ADD, key)
        yield of_app(Change.ADD, Detail.APP_ALLOC, key)
    for key in list(running):
        del running[key]
        yield of_app(Change.REMOVE, Detail.ALLOC_CANCEL, key)
        yield of_node(Change.REMOVE, key)
        yield of_app(Change.REMOVE, Detail.REQUEST_CANCEL, key)
    yield of_app(Change.SET, Detail.APP_COMPLETED)


def _pod(key: str) -> orjson.Fragment:
    tags = {
        "kubernetes.io/label/applicationId": _NAME,
        "kubernetes.io/label/spark-role": "executor",
        "kubernetes.io/meta/namespace": "etl",
        "kubernetes.io/meta/podName": f"{_NAME}-{key}",
    }
    dao = {"allocationKey": key, "allocationTags": tags, "resource": _SIZE, "applicationId": _NAME}
    return orjson.Fragment(orjson.dumps(dao))
