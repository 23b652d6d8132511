"""Usage and the reports."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from history.api.answers import answer
from history.api.parameters import InPeriods, repeatable
from history.api.service import Served
from history.api.v2 import rows
from history.api.v2.rows import answering
from history.queries import reports
from history.queries import usage as queries

router = APIRouter(prefix="/api/v2", tags=["usage"])


class Filtered(InPeriods):
    partition: list[str] = repeatable("partition", "Only this partition.")

    def keywords(self) -> dict[str, Any]:
        given = super().keywords()
        filters = {
            name: given.pop(name) for name in queries.DIMENSIONS if name in given and name != "cluster"
        }
        given["filters"] = filters | queries.label_filters(given.pop("label", ()))
        # Without `by`, each question has dimensions of its own.
        return {name: value for name, value in given.items() if value != []}


class OfResources(Filtered):
    resources: list[str] = repeatable("resource", "Only this resource: `vcore`, `memory`, `nvidia.com/gpu`.")


class OfQueues(Filtered):
    queue: list[str] = repeatable("queue", "Only this queue and those below it.")


class OfNodes(Filtered):
    node: list[str] = repeatable("node", "Only this node.")
    instance_type: list[str] = repeatable("instance_type", "Only nodes of this type.")


class OfPods(OfNodes, OfQueues):
    by: list[str] = repeatable(
        "by", f"Group by any of {', '.join(queries.DIMENSIONS)} and label:KEY, with commas between."
    )
    user: list[str] = repeatable("user", "Only this user.")
    group: list[str] = repeatable("group", "Only applications whose user's first group is this.")
    application: list[str] = repeatable("application", "Only this application.")
    namespace: list[str] = repeatable("namespace", "Only pods of this namespace.")
    kind: list[str] = repeatable("kind", "Only this kind: `pod` or `placeholder`.")
    label: list[str] = repeatable("label", "Only pods with this label, as `KEY=VALUE`.")


class ToDepth(OfPods):
    depth: int | None = Field(None, description="Sum queues up to this level: 1 is root, 2 its children.")


class Usage(OfResources, ToDepth):
    top: int | None = Field(None, description="Keep this many of the largest, and sum the rest as `(other)`.")
    peak: bool = Field(False, description="Add the most that was held at once.")


class Utilization(OfResources, OfNodes):
    by: list[str] = repeatable("by", "Group by any of cluster, partition, instance_type and node.")


class Preemptions(OfResources, OfPods):
    pass


class Quotas(OfResources, OfQueues):
    queue_id: str | None = Field(None, description="Only the queue with this ULID, and none below it.")


@router.get("/usage", **answering(rows.Usage))
def usage(request: Request, service: Served, question: Annotated[Usage, Query()]) -> Response:
    """Who used what, when: size multiplied by time held, and its cost if the server has a price list."""
    return answer(request, question, queries.usage, prices=service.prices)


@router.get("/reports/utilization", **answering(rows.Utilization))
def utilization(request: Request, question: Annotated[Utilization, Query()]) -> Response:
    """Capacity split into allocated, placeholder, foreign, cordoned and idle."""
    return answer(request, question, reports.REPORTS["utilization"])


@router.get("/reports/waits", **answering(rows.Waits))
def waits(request: Request, question: Annotated[ToDepth, Query()]) -> Response:
    """How long requests waited, and why. By queue, unless `by` says otherwise."""
    return answer(request, question, reports.REPORTS["waits"])


@router.get("/reports/preemptions", **answering(rows.Preemptions))
def preemptions(request: Request, question: Annotated[Preemptions, Query()]) -> Response:
    """Who lost how much work to whom. The filters choose among the victims."""
    return answer(request, question, reports.REPORTS["preemptions"])


@router.get("/reports/quotas", **answering(rows.Quota))
def quotas(request: Request, question: Annotated[Quotas, Query()]) -> Response:
    """Each queue's use against its guarantee and its maximum, and its time at the limit."""
    return answer(request, question, reports.REPORTS["quotas"])
