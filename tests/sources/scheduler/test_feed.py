"""Reading by id, against a ring buffer's faults and a network's."""

import contextlib
import gzip
import json
import tracemalloc

import pytest

from history.sources.scheduler.client import SchedulerClient, SchedulerError
from history.sources.scheduler.feed import EventFeed
from history.sources.scheduler.page_reader import CheckedPage
from history.sources.scheduler.pages import MAX_PAGE_BYTES, read_page
from history.sources.scheduler.poller import spare_seconds
from history.sources.scheduler.target import parse_targets
from tests.sources.scheduler.scripted import Scripted


@pytest.fixture
def client_of(serve):
    with contextlib.ExitStack() as stack:

        def client_of(handler):
            (target,) = parse_targets([serve(handler)], "default", {})
            return stack.enter_context(contextlib.closing(SchedulerClient(target, 60)))

        yield client_of


def by_id(page):
    return dict(enumerate(map(json.loads, page.records), page.start))


def read_all(feed):
    events = {}
    while True:
        page = feed.read()
        assert not events.keys() & by_id(page)
        events |= by_id(page)
        if page.end == page.buffer_end:
            return events


@pytest.mark.parametrize("sized", [True, False], ids=["with a length", "ended by closing"])
def test_a_page_cut_at_any_byte_gives_only_whole_records(sized, client_of):
    scheduler = Scripted()
    _, body = scheduler.answer("/ws/v1/events/batch?start=0&count=9")
    cuts = iter(range(len(body)))
    client = client_of(lambda request: request.send(200, body, cut=next(cuts), sized=sized))
    kept = set()
    for _ in body:
        with contextlib.suppress(SchedulerError):
            page = read_page(client, 0, 9, 0)
            assert page.fault
            assert list(by_id(page).values()) == scheduler.events[: page.end]
            kept.add(page.end)
    assert kept == {1, 2}


@pytest.mark.parametrize("cap", [7, 130, 10_000])
def test_surplus_records_get_no_ids_even_where_the_scheduler_caps_its_pages(cap, client_of):
    scheduler = Scripted(ring=1000, page_cap=cap)
    scheduler.chatter(2047)
    events = read_all(EventFeed(client_of(scheduler), lambda _: None, 400))
    assert scheduler.surplus_pages
    assert events == dict(list(enumerate(scheduler.events))[-1000:])


def test_a_buffer_that_moves_between_any_two_requests_is_caught(client_of):
    scheduler = Scripted(ring=1000)
    scheduler.chatter(3000)

    def answer(request):
        scheduler.chatter(10)
        scheduler(request)

    events = read_all(EventFeed(client_of(answer), lambda _: None, 200))
    assert len(events) >= 1000
    assert events == {id: scheduler.events[id] for id in range(min(events), len(scheduler.events))}


def test_a_huge_page_is_never_held_whole(client_of):
    record = json.dumps({"type": 2, "timestampNano": 1, "state": "x" * 2**20}, separators=(",", ":")).encode()

    def answer(request):
        request.send(200, b'{"InstanceUUID":"a","HighestID":999,"EventRecords":[', sized=False)
        for _ in range(1000):
            request.wfile.write(record + b",")

    client = client_of(answer)
    tracemalloc.start()
    try:
        pages = [read_page(client, 0, count, 0) for count in (2, 1000)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [len(page.records) for page in pages] == [2, pytest.approx(MAX_PAGE_BYTES / len(record), abs=1)]
    assert peak < 3 * MAX_PAGE_BYTES


def test_what_only_looks_like_the_end_of_a_record_cuts_no_page(client_of):
    records = [{"type": 2, "timestampNano": ns, "new": [{"type": 1}, {"type": 2}]} for ns in (1, 2, 3)]
    page = {"InstanceUUID": "a", "HighestID": 2, "EventRecords": records}
    client = client_of(lambda request: request.send(200, page))
    for count in (1, 3, 9):
        assert list(by_id(read_page(client, 0, count, 0)).values()) == records[:count]


def test_a_page_may_be_gzipped_indented_and_reordered(client_of):
    scheduler = Scripted()

    def answer(request):
        page = json.dumps(json.loads(scheduler.answer(request.path)[1]), indent=1, sort_keys=True)
        request.send(200, gzip.compress(page.encode()), headers={"Content-Encoding": "gzip"})

    page = read_page(client_of(answer), 0, 9, 0)
    assert list(by_id(page).values()) == scheduler.events
    assert not any(b"\n" in record for record in page.records)


def test_each_instance_is_read_from_its_own_cursor(client_of):
    scheduler = Scripted()
    scheduler.chatter(20)
    feed = EventFeed(client_of(scheduler), {scheduler.instance: 15}.get, 100)
    assert list(read_all(feed)) == list(range(15, 23))
    scheduler.restart()
    scheduler.chatter(40)  # so that the old cursor is a valid id
    assert read_all(feed) == dict(enumerate(scheduler.events))


def test_an_empty_buffer_is_told_from_one_with_a_single_event(client_of):
    scheduler = Scripted(announce=False)
    feed = EventFeed(client_of(scheduler), lambda _: None, 100)
    assert read_all(feed) == {}
    scheduler.chatter(1)
    assert read_all(feed) == {0: scheduler.events[0]}
    assert read_all(feed) == {}


def test_a_scheduler_behind_our_cursor_is_an_error(client_of):
    with pytest.raises(SchedulerError, match=r"only up to 2, but instance .* was already read up to 9"):
        EventFeed(client_of(Scripted()), lambda _: 10, 100).read()


@pytest.mark.parametrize(("sent_a_second", "spare"), [(100, 4.5), (1000, 0), (5000, 0)])
def test_a_reader_has_time_to_spare_only_while_it_gains_on_the_scheduler(sent_a_second, spare):
    before = CheckedPage("one", 0, 0, 9001, 10.0)
    page = CheckedPage("one", 1000, 2000, 9001 + sent_a_second, 11.0)
    assert spare_seconds(before, page, 11.5) == spare
