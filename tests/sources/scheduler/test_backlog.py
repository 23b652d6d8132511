"""A long backlog is read by a second process. Whichever of the two ends, each event is stored once."""

import contextlib
import errno
import json
import signal
import subprocess
import time

import pytest

from history.sources.scheduler import page_reader
from history.sources.scheduler.client import SchedulerClient, SchedulerError
from history.sources.scheduler.follower_status import FollowerStatus
from history.sources.scheduler.page_reader import WORKER_EVENTS, PageReader
from history.sources.scheduler.poll_settings import PollSettings
from history.sources.scheduler.target import parse_targets
from history.sources.worker import Worker
from tests.sources.scheduler.scripted import Scripted
from tests.support.waiting import wait_for
from tests.support.workers import has_ended, workers_of


@pytest.fixture
def reader_of(serve, monkeypatch):
    """Its worker reads from the page after the first that leaves 200 events."""
    monkeypatch.setattr(page_reader, "WORKER_EVENTS", 200)
    monkeypatch.setattr(Worker, "is_ready", True)
    with contextlib.ExitStack() as stack:

        def reader_of(handler):
            (target,) = parse_targets([serve(handler)], "default", {})
            client = stack.enter_context(contextlib.closing(SchedulerClient(target, 60)))
            reader = PageReader(client, {}.get, PollSettings(1, 1, 1, 60, 50), FollowerStatus("default"))
            return stack.enter_context(contextlib.closing(reader))

        yield reader_of


def until_worker(reader):
    pages = [reader.read()]
    while not workers_of():
        assert pages[-1].end < pages[-1].buffer_end
        pages.append(reader.read())
    return pages


def to_the_end(reader):
    pages = [reader.read()]
    while pages[-1].end < pages[-1].buffer_end:
        pages.append(reader.read())
    return pages


def records(pages):
    return [json.loads(event.line) for page in pages for event in page.events]


@pytest.mark.parametrize("ring", [100_000, 700], ids=["whole", "wrapped"])
def test_the_two_processes_hand_over_without_a_gap_or_a_repeat(ring, reader_of):
    scheduler = Scripted(ring=ring, page_cap=40)
    scheduler.chatter(900)
    scheduler.events[800] = unreadable = {"type": 2, "objectID": "no time"}
    reader = reader_of(scheduler)
    pages = until_worker(reader) + to_the_end(reader)
    assert workers_of() == []
    expected = scheduler.events[-ring:]
    scheduler.chatter(30)
    pages += to_the_end(reader)
    assert records(pages) == [each for each in expected + scheduler.events[-30:] if each is not unreadable]
    assert [(each.line, json.loads(each.content)) for page in pages for each in page.letters] == [
        (800, unreadable)
    ]
    assert bool(scheduler.surplus_pages) == (ring == 700)


def test_a_restart_under_the_worker_is_read_from_its_first_event(reader_of):
    before, after = Scripted(), Scripted()
    before.chatter(900)
    after.chatter(600)
    reader = reader_of(lambda request: (before if before.asked("batch") < 8 else after)(request))
    pages = until_worker(reader) + to_the_end(reader)
    earlier = records(page for page in pages if page.instance == before.instance)
    assert len(earlier) > 200
    assert records(pages) == before.events[: len(earlier)] + after.events


def test_a_refusal_that_the_worker_meets_is_named_and_loses_nothing(reader_of):
    scheduler = Scripted()
    scheduler.chatter(900)
    reader = reader_of(scheduler)
    pages = until_worker(reader)
    scheduler.tracking = False
    with pytest.raises(SchedulerError, match=r"set event\.trackingEnabled"):
        reader.read()
    assert workers_of() == []
    scheduler.tracking = True
    assert records(pages + to_the_end(reader)) == scheduler.events


def test_clusters_take_turns_with_one_worker(reader_of):
    scheduler = Scripted()
    scheduler.chatter(900)
    first, second = reader_of(scheduler), reader_of(scheduler)
    until_worker(first)
    pages = [second.read() for _ in range(4)]
    assert len(workers_of()) == 1
    first.close()
    assert records(pages + until_worker(second) + to_the_end(second)) == scheduler.events


def test_a_limit_on_processes_only_slows_the_reading(reader_of, monkeypatch):
    tries = []

    def refuse(command, **_):
        tries.append(command)
        raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(subprocess, "Popen", refuse)
    scheduler = Scripted()
    scheduler.chatter(900)
    assert records(to_the_end(reader_of(scheduler))) == scheduler.events
    assert len(tries) == 1


def test_either_process_may_be_killed_or_stopped_in_a_backlog(serve, ingest, database):
    scheduler, is_slow = Scripted(), True
    scheduler.chatter(WORKER_EVENTS + 15_000)

    def answer(request):
        # The backlog lasts until the test is done with it, however slowly the processes start.
        scheduler.page_cap = 10 if is_slow else 10_000
        time.sleep(0.1 * is_slow)
        scheduler(request)

    url = serve(answer)

    def follow():
        process = ingest(url)
        [worker] = wait_for(lambda: workers_of(process.popen.pid))
        wait_for(worker.net_connections)
        asked = scheduler.asked("batch")
        wait_for(lambda: scheduler.asked("batch") > asked + 2)
        return process, worker

    process, worker = follow()
    process.kill()
    wait_for(lambda: has_ended(worker))

    process, worker = follow()
    worker.send_signal(signal.SIGTERM)  # as a service manager does to both
    process.stop()
    assert has_ended(worker)
    assert "one process" not in process.log

    process, worker = follow()
    worker.kill()
    process.await_log("backlogs are now read by one process")
    is_slow = False
    database.await_events(len(scheduler.events))
    process.stop()
    assert database.times() == [event["timestampNano"] for event in scheduler.events]
    assert database.gaps() == []
