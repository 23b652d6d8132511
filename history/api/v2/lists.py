"""Applications, pods, queues, nodes and partitions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from history.api.answers import answer, answer_page
from history.api.parameters import (
    TIME_FORMS,
    AtMoment,
    InWindow,
    Paged,
    Partition,
    Zoned,
    repeatable,
    sorting,
    words,
)
from history.api.v2 import rows
from history.api.v2.rows import answering
from history.queries import applications, nodes, partitions, pods, queues

router = APIRouter(prefix="/api/v2", tags=["lists"])

Pattern = Annotated[str | None, Field(description="Only names that fit this pattern, with `*` and `?`.")]


class Applications(Paged, AtMoment, InWindow):
    when: str = Field("active", description=f"What they were in the window: {words(applications.WHEN)}.")
    users: list[str] = repeatable("user", "Only this user.")
    groups: list[str] = repeatable("group", "Only users in this group.")
    queues: list[str] = repeatable("queue", "Only this queue and those below it.")
    queue_id: str | None = Field(None, description="Only the queue with this ULID, and those below it.")
    partition: Partition = None
    namespaces: list[str] = repeatable("namespace", "Only this namespace.")
    states: list[str] = repeatable("state", f"Only this state: {words(applications.STATES)}.")
    labels: list[str] = repeatable("label", "Only with a pod that has this label, as `KEY=VALUE` or `KEY`.")
    name: Pattern = None
    search: str | None = Field(None, description="Any part of the id, the user or the queue.")
    sort: str = sorting("-submitted", applications.SORTS)


class Pods(Paged, AtMoment, InWindow):
    application: str | None = Field(None, description="Only this application's, by id or ULID.")
    node: str | None = Field(None, description="Only on this node, by name or ULID.")
    preempted_by: str | None = Field(None, description="Only those that this application preempted.")
    kinds: list[str] = repeatable("kind", f"Only this kind: {words(pods.KINDS)}.")
    states: list[str] = repeatable("state", f"Only this state: {words(pods.STATES)}.")
    end_reasons: list[str] = repeatable("end_reason", f"Only this end: {words(pods.END_REASONS)}.")
    name: Pattern = None
    sort: str = sorting("requested", pods.SORTS)


class OfQueues(Zoned):
    partition: Partition = None
    queue: str | None = Field(None, description="Only the queue with this path, and those below it.")


class Queues(OfQueues, AtMoment):
    pass


class QueueDiff(OfQueues):
    from_: str = Field(alias="from", description=f"The first moment: {TIME_FORMS}.")
    to: str = Field(description="The second moment.")
    load: bool = Field(False, description="Compare what is allocated and pending too.")


class QueueLives(Paged, OfQueues, InWindow):
    under: str | None = Field(None, description="Only the descendants of this queue, by path or ULID.")
    sort: str = sorting("path", ("path", "created"))


class OfNodes(Paged):
    partition: Partition = None
    name: Pattern = None
    instance_types: list[str] = repeatable("instance_type", "Only nodes of this type.")
    sort: str = sorting("name", nodes.SORTS)


class Nodes(OfNodes, AtMoment):
    with_pods: bool = Field(False, alias="pods", description="Add each node's pods, foreign ones too.")


class NodeLives(OfNodes, InWindow):
    pass


@router.get("/apps", name="apps", **answering(rows.Application))
def list_applications(request: Request, question: Annotated[Applications, Query()]) -> Response:
    """Applications that were active, submitted or finished in a window, or alive at a moment."""
    return answer_page(request, question, applications.apps)


@router.get("/pods", name="pods", **answering(rows.Pod))
def list_pods(request: Request, question: Annotated[Pods, Query()]) -> Response:
    """Pods that were pending or running in a window, or at a moment."""
    return answer_page(request, question, pods.pods)


@router.get("/queues", name="queues", **answering(rows.Queue))
def list_queues(request: Request, question: Annotated[Queues, Query()]) -> Response:
    """The queue trees at a moment, with limits and load: each parent, then its children."""
    return answer(request, question, queues.queues)


@router.get("/queues/diff", **answering(rows.QueueChange))
def queue_diff(request: Request, question: Annotated[QueueDiff, Query()]) -> Response:
    """What changed in the queue trees between two moments."""
    return answer(request, question, queues.queue_diff)


@router.get("/queues/lives", **answering(rows.QueueLife))
def queue_lives(request: Request, question: Annotated[QueueLives, Query()]) -> Response:
    """Every queue that lived in a window. A path that was used again has a row for each life."""
    return answer_page(request, question, queues.queue_lives)


@router.get("/nodes", name="nodes", **answering(rows.Node))
def list_nodes(request: Request, question: Annotated[Nodes, Query()]) -> Response:
    """The nodes at a moment, with their load."""
    return answer_page(request, question, nodes.nodes, heavy=question.with_pods)


@router.get("/nodes/lives", **answering(rows.NodeLife))
def node_lives(request: Request, question: Annotated[NodeLives, Query()]) -> Response:
    """Every node that lived in a window."""
    return answer_page(request, question, nodes.node_lives)


@router.get("/partitions", name="partitions", **answering(rows.Partition))
def list_partitions(request: Request, question: Annotated[AtMoment, Query()]) -> Response:
    """The partitions at a moment, or else every one that there has been."""
    return answer(request, question, partitions.partitions)
