"""Everything that an emitter's objects hold, shaped like the scheduler's full state dump."""

from typing import Any

from si_events.daos import QueueDAO
from si_events.producers.emitter import Emitter
from si_events.producers.queue import Queue


def state_dump(emitter: Emitter) -> dict[str, Any]:
    """Without snapshots, only this tells of groups, tags and instance types."""
    partitions = emitter.partitions.values()
    return {
        "timestamp": emitter.clock(),
        "partitions": [partition.dao() for partition in partitions],
        "applications": [
            application.dao() for partition in partitions for application in partition.listed_applications()
        ],
        "nodes": [
            {"partitionName": partition.name, "nodesInfo": [node.dao() for node in partition.nodes.values()]}
            for partition in partitions
        ],
        "clusterInfo": [{"startTime": emitter.started_at, "partition": name} for name in emitter.partitions],
        "queues": [{**_tree(partition.root), "partition": partition.name} for partition in partitions],
    }


def _tree(queue: Queue) -> QueueDAO:
    dao = queue.dao()
    if queue.children:
        dao["children"] = [_tree(child) for child in queue.children.values()]
    return dao
