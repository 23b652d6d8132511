import itertools
import json
import lzma
from types import SimpleNamespace

import pytest
from ulid import ULID

from si_events import (
    Application,
    Emitter,
    FileSink,
    LifecycleError,
    MemorySink,
    Node,
    Partition,
    Queue,
    daos,
    state_dump,
)

START = 1_800_000_000 * 10**9
SIZE = {"vcore": 1000, "memory": 1 << 30}
KINDS = {2: daos.ApplicationDAO, 3: daos.NodeDAO, 4: daos.QueueDAO}


def cluster(start=START, **options):
    sink = MemorySink()
    emitter = Emitter(sink, clock=itertools.count(start, 1000).__next__, **options)
    partition = Partition(emitter)
    Queue(partition, "root.teams", leaf=False)
    queue = Queue(partition, "root.teams.a", max_resource={"vcore": 1500})
    node = Node(partition, "n1", {"vcore": 8000, "memory": 8 << 30}, instance_type="m5")
    app = Application(partition, "job", queue=queue.path, user="u", groups=["g"])
    return SimpleNamespace(sink=sink, emitter=emitter, partition=partition, queue=queue, node=node, app=app)


@pytest.fixture
def c():
    return cluster()


def events(sink):
    return [json.loads(line) for line in sink.lines]


def kind(event):
    return event.get("type"), event.get("eventChangeType", 0), event.get("eventChangeDetail", 0)


def emitted(c, action):
    c.sink.lines.clear()
    action()
    return [kind(event) for event in events(c.sink)]


def running(c, **options):
    pod = c.app.request(SIZE, **options)
    c.app.allocate(pod, c.node)
    return pod


def everything(c):
    """Makes every change that there is."""
    c.node.remove_foreign(c.node.add_foreign(SIZE))
    c.queue.set_max({"vcore": 4000})
    c.queue.set_guaranteed({"vcore": 100})
    c.node.set_capacity({"vcore": 9000})
    placeholder = running(c, task_group="w", placeholder=True, tags={"a": "<b>"})
    worker = c.app.request(SIZE, task_group="w")
    c.app.replace(placeholder, worker)
    other = Application(c.partition, "other", queue="root.teams.b", user="v", create_queue=True)
    urgent = other.request(SIZE)
    other.hold()
    other.block(urgent)
    c.app.preempt(worker, by=urgent)
    other.allocate(urgent, c.node)
    c.app.complete()
    Application(c.partition, "lost", queue="root.nowhere", user="v")
    c.node.remove()
    other.remove()
    c.queue.remove()


@pytest.fixture(scope="module")
def real(recordings):
    stream = lzma.decompress((recordings / "fork-story/run-1/stream.ndjson.xz").read_bytes())
    return [json.loads(line) for line in stream.splitlines()[1:]]


def occurs_in(real, kinds):
    recorded = [kind(event) for event in real]
    return len(kinds) > 1 and any(recorded[i : i + len(kinds)] == kinds for i in range(len(recorded)))


def test_sequences_are_those_of_a_real_scheduler(c, real):
    made = {}

    def first_pod():
        made["app"] = app = Application(c.partition, "b", queue=c.queue.path, user="u")
        app.allocate(app.request(SIZE), c.node)

    assert occurs_in(real, emitted(c, first_pod))
    assert occurs_in(real, emitted(c, lambda: made.update(node=Node(c.partition, "n2", SIZE))))
    first, second, third = running(c), running(c), c.app.request(SIZE)
    c.app.allocate(third, made["node"])
    assert occurs_in(real, emitted(c, made["node"].remove))
    assert occurs_in(real, emitted(c, lambda: c.app.release(first)))
    placeholder, worker = running(c, task_group="w", placeholder=True), c.app.request(SIZE)
    assert occurs_in(real, emitted(c, lambda: c.app.replace(placeholder, worker)))
    c.app.release(second)
    assert occurs_in(real, emitted(c, lambda: c.app.release(worker)))
    assert occurs_in(real, emitted(c, c.app.complete))
    assert occurs_in(real, emitted(c, lambda: Application(c.partition, "c", queue="root.x", user="u")))
    dynamic = {"queue": "root.teams.new", "user": "u", "create_queue": True}
    assert occurs_in(real, emitted(c, lambda: Application(c.partition, "d", **dynamic)))


@pytest.mark.parametrize(("hard", "state"), [(True, "Failed"), (False, "Accepted")])
def test_a_gang_times_out(c, hard, state):
    pods = [c.app.request(SIZE, task_group="w", placeholder=True) for _ in range(2)]
    c.app.allocate(pods[0], c.node)
    assert c.app.state == "Accepted"
    details = [detail for _, _, detail in emitted(c, lambda: c.app.time_out_gang(hard=hard))]
    assert details == [209 if hard else 211, 102, 102, 603, 502, 303, *([210, 405, 0] if hard else [204])]
    assert (c.app.state, c.node.pods, c.queue.allocated["vcore"]) == (state, {}, 0)


def test_removal_comes_before_the_releases_and_frees_the_name(c):
    running(c)
    assert [detail for _, _, detail in emitted(c, c.app.remove)] == [100, 405, 0, 603, 207, 500, 303]
    assert state_dump(c.emitter)["applications"] == []
    assert Application(c.partition, "job", queue=c.queue.path, user="u").id != c.app.id


def test_a_recovered_pod_has_no_request(c):
    kinds = emitted(c, lambda: c.app.recover(SIZE, c.node, key="old"))
    assert [detail for _, _, detail in kinds] == [303, 204, 206, 603, 200]


def test_a_wait_is_told_once_in_the_schedulers_words(c):
    running(c)
    pod = c.app.request(SIZE, key="k")
    c.app.block(pod)
    c.app.block(pod)
    c.app.allocate(pod, c.node)
    assert [event["message"] for event in events(c.sink) if event["type"] == 1] == [
        "Request 'k' does not fit in queue 'root.teams.a' (requested map[memory:1073741824 vcore:1000], "
        "available map[memory:7516192768 vcore:500])",
        "Request 'k' has become schedulable in queue 'root.teams.a'",
    ]


def test_objects_carry_their_ids(c):
    root, parent = c.partition.root.dao(), c.queue.parent.dao()
    assert "parentID" not in root
    assert (parent["parentID"], c.queue.dao()["parentID"]) == (root["id"], parent["id"])
    assert c.app.dao()["queueID"] == c.app.queue_id == c.queue.id
    assert {item.dao()["partition_id"] for item in (c.queue, c.node, c.app)} == {c.partition.id}
    ids = {c.partition.id, root["id"], parent["id"], c.queue.id, c.node.id, c.app.id}
    assert [ULID.from_str(ulid).milliseconds for ulid in ids] == [START // 10**6] * 6


def test_snapshots_are_shaped_like_the_forks(c, real):
    everything(c)
    for event_type, dao in KINDS.items():
        ours, theirs = (
            [json.loads(event["state"]) for event in source if event["type"] == event_type]
            for source in (events(c.sink), real)
        )
        always = set.intersection(*map(set, theirs)) - {"groups", "rackName"}
        for state in ours:
            assert always <= set(daos.read(dao, state)) <= set().union(*theirs)
    assert all(("state" in event) == (event["type"] in KINDS) for event in events(c.sink))


def test_without_snapshots_only_state_and_ulids_are_missing():
    fork, stock = cluster(seed=1), cluster(seed=1, snapshots=False)
    everything(fork)
    everything(stock)
    for event in (with_state := events(fork.sink)):
        event.pop("state", None)
    assert events(stock.sink) == with_state
    assert stock.partition.id not in json.dumps(state_dump(stock.emitter))


def test_a_seed_repeats_a_run_but_not_the_instance_of_a_later_one():
    first, again, later, unseeded = cluster(seed=1), cluster(seed=1), cluster(START + 1, seed=1), cluster()
    assert (first.sink.instance, first.sink.lines) == (again.sink.instance, again.sink.lines)
    assert len({first.sink.instance, later.sink.instance, unseeded.sink.instance}) == 3
    assert first.sink.records()[0].objectID == "root"


def test_a_dump_lists_what_runs_and_what_finished_lately(c):
    pod = running(c, tags={"a": "b"})
    dump = state_dump(c.emitter)
    assert dump["queues"][0]["children"][0]["children"][0]["allocatedResource"] == SIZE
    assert dump["partitions"][0]["capacity"]["utilization"] == {"memory": 12, "vcore": 12}
    (allocation,) = dump["nodes"][0]["nodesInfo"][0]["allocations"]
    assert (allocation["allocationTags"], allocation["nodeId"]) == ({"a": "b"}, "n1")
    assert dump["applications"][0]["allocations"] == [allocation]
    c.app.release(pod)
    c.app.complete()
    assert [app["applicationState"] for app in state_dump(c.emitter)["applications"]] == ["Completed"]
    c.emitter.clock = lambda: START + 4 * 86_400 * 10**9
    assert state_dump(c.emitter)["applications"] == []


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda c, pod: c.app.allocate(pod, c.node), "not pending"),
        (lambda c, pod: c.app.complete(), "still has pods"),
        (lambda c, pod: c.app.request(SIZE, key=pod.key), "already"),
        (lambda c, pod: c.app.request({"vcore": 0.5}), "thousandths"),
        (lambda c, pod: c.app.request({"vcore": -1}), "whole number"),
        (lambda c, pod: c.app.request(SIZE, tags={"a": 1}), "valid text"),
        (lambda c, pod: c.app.request(SIZE, tags={"a": "\ud800"}), "valid text"),
        (lambda c, pod: c.app.request(SIZE, placeholder=True), "task group"),
        (lambda c, pod: c.app.time_out_gang(), "no placeholders"),
        (lambda c, pod: c.queue.remove(), "still has"),
        (lambda c, pod: c.partition.root.set_max(SIZE), "root queue"),
        (lambda c, pod: c.node.remove_foreign(pod), "no foreign pod"),
        (lambda c, pod: Queue(c.partition, "root.teams.a.b"), "leaf=False"),
        (lambda c, pod: Queue(c.partition, "batch"), "needs a parent"),
        (lambda c, pod: Node(c.partition, "n1", SIZE), "exists"),
        (lambda c, pod: Partition(c.emitter), "exists"),
        (lambda c, pod: Application(c.partition, "job", queue="root.teams.a", user="u"), "not ended"),
        (lambda c, pod: Application(c.partition, "b", queue="root.teams.a", user="u", groups="g"), "list"),
        (lambda c, pod: Application(c.partition, "", queue="root.teams.a", user="u"), "empty"),
        (lambda c, pod: Emitter(MemorySink(), clock=lambda: 1.5), "nanoseconds"),
    ],
)
def test_an_impossible_change_is_refused_and_leaves_no_trace(c, action, cause):
    pod = running(c)
    before = list(c.sink.lines), {**state_dump(c.emitter), "timestamp": 0}
    with pytest.raises(ValueError, match=cause):
        action(c, pod)
    assert (c.sink.lines, {**state_dump(c.emitter), "timestamp": 0}) == before


def test_what_has_ended_takes_no_more(c):
    pod = c.app.request(SIZE)
    c.node.remove()
    with pytest.raises(LifecycleError, match="was removed"):
        c.app.allocate(pod, c.node)
    c.app.fail("out of luck")
    with pytest.raises(LifecycleError, match="has ended"):
        c.app.request(SIZE)
    with pytest.raises(LifecycleError, match=r"no leaf queue root\.teams"):
        Application(c.partition, "b", queue="root.teams", user="u").request(SIZE)


def test_a_file_gains_a_header_for_each_run_even_after_a_cut_off_line(tmp_path):
    path = tmp_path / "events.ndjson"
    path.write_bytes(b'{"type":')
    instances = []
    for _ in range(2):
        with Emitter(FileSink(path)) as emitter:
            Partition(emitter)
        instances.append({"InstanceUUID": emitter.instance})
    cut, *lines = path.read_bytes().splitlines()
    assert cut == b'{"type":'
    assert [json.loads(line) for line in lines[::2]] == instances
    assert [json.loads(line)["objectID"] for line in lines[1::2]] == ["root", "root"]
