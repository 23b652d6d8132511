import json
import lzma

import pytest

from si_events import daos
from si_events.errors import WireError

KINDS = {2: daos.ApplicationDAO, 3: daos.NodeDAO, 4: daos.QueueDAO}


def lines(path):
    return [json.loads(line) for line in lzma.decompress(path.read_bytes()).splitlines()]


def test_the_forks_snapshots_come_back_byte_for_byte(recordings):
    events = [event for event in lines(recordings / "fork-story/run-2/stream.ndjson.xz") if "state" in event]
    assert {event["type"] for event in events} == set(KINDS)
    for event in events:
        dao = daos.read(KINDS[event["type"]], event["state"])
        assert daos.to_json(dao) + b"\n" == event["state"].encode()


@pytest.mark.parametrize("story", ["fork-story", "stock-1.8-story", "stock-1.5-story"])
def test_every_releases_dump_is_readable(recordings, story):
    dump = lines(recordings / story / "run-1/dumps.ndjson.xz")[20]
    parts = {
        daos.PartitionDAO: dump["partitions"],
        daos.QueueDAO: dump["queues"],
        daos.ApplicationDAO: dump["applications"],
        daos.NodeDAO: dump["nodes"][0]["nodesInfo"],
    }
    for kind, objects in parts.items():
        assert objects
        assert [daos.read(kind, given) for given in objects] == objects


def test_unknown_keys_stay_at_any_depth_and_quoted_values_are_converted():
    pod = {"allocationKey": "k", "novel": {"a": [1]}}
    given = {"nodeID": "n", "colour": "red", "schedulable": "true", "allocations": None}
    node = daos.read(daos.NodeDAO, {**given, "foreignAllocations": [{**pod, "preemptable": "false"}]})
    assert node == {
        "nodeID": "n",
        "colour": "red",
        "schedulable": True,
        "foreignAllocations": [{**pod, "preemptable": False}],
    }


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ('{"nodeID":"n"', "truncated"),
        ("[]", "object"),
        ("{}", "nodeID"),
        (
            '{"nodeID":"n","allocations":[{"allocationKey":"k","resource":{"vcore":"x"}}]}',
            r"allocations\[0\]",
        ),
    ],
)
def test_a_bad_dao_names_its_cause(data, cause):
    with pytest.raises(WireError, match=cause):
        daos.read(daos.NodeDAO, data)
