"""The objects of the scheduler's REST API and of `EventRecord.state`, as typed dictionaries.

Keys have the scheduler's spelling, and it leaves out most that are zero or empty. `id`, `partition_id`,
`queueID` and `parentID` are ULIDs, which Apache's releases do not send. Times are epoch nanoseconds.
"""

from collections.abc import Mapping
from typing import Any, Required, TypedDict, TypeVar, cast

import msgspec

from si_events import rest
from si_events.errors import WireError

Amounts = dict[str, int]


class ForeignAllocationDAO(TypedDict, total=False):
    """Another scheduler's pod."""

    allocationKey: Required[str]
    allocationTags: dict[str, str]
    allocationTime: int  # the pod's creation, not its binding
    resource: Amounts
    priority: str
    nodeId: str
    preemptable: bool


class AllocationDAO(TypedDict, total=False):
    allocationKey: Required[str]
    uuid: str  # up to 1.5
    allocationID: str  # 1.5
    allocationTags: dict[str, str]
    requestTime: int
    allocationTime: int  # the pod's creation, not its binding
    allocationDelay: int
    resource: Amounts
    priority: str
    nodeId: str
    applicationId: str
    partition: str
    placeholder: bool
    placeholderUsed: bool
    taskGroupName: str
    preempted: bool
    originator: bool


class RequestLogDAO(TypedDict, total=False):
    message: str
    lastOccurrence: int
    count: int


class RequestDAO(TypedDict, total=False):
    allocationKey: Required[str]
    allocationTags: dict[str, str]
    requestTime: int
    resource: Amounts
    priority: str
    requiredNodeId: str
    applicationId: str
    placeholder: bool
    taskGroupName: str
    allocationLog: list[RequestLogDAO]
    triggeredPreemption: bool
    originator: bool
    schedulingAttempted: bool
    triggeredScaleUp: bool


class StateChangeDAO(TypedDict, total=False):
    time: int
    applicationState: str


class PlaceholderDAO(TypedDict, total=False):
    taskGroupName: str
    count: int
    minResource: Amounts
    replaced: int
    timedout: int


class ApplicationDAO(TypedDict, total=False):
    id: str
    applicationID: Required[str]
    usedResource: Amounts
    maxUsedResource: Amounts
    pendingResource: Amounts
    partition: str
    partition_id: str
    queueID: str
    queueName: str
    submissionTime: int
    finishedTime: int
    requests: list[RequestDAO]
    allocations: list[AllocationDAO]
    applicationState: str
    user: str
    groups: list[str]
    rejectedMessage: str
    stateLog: list[StateChangeDAO]
    placeholderData: list[PlaceholderDAO]
    hasReserved: bool
    reservations: list[str]
    maxRequestPriority: int
    startTime: int  # milliseconds, and hugely negative when unset


class NodeDAO(TypedDict, total=False):
    id: str
    nodeID: Required[str]
    hostName: str
    rackName: str
    partition_id: str
    attributes: dict[str, str]
    capacity: Amounts
    allocated: Amounts
    occupied: Amounts
    available: Amounts
    utilized: Amounts  # percent
    allocations: list[AllocationDAO]
    foreignAllocations: list[ForeignAllocationDAO]
    schedulable: bool
    isReserved: bool
    reservations: list[str]


class QueueTemplateDAO(TypedDict, total=False):
    maxApplications: int
    maxResource: Amounts
    guaranteedResource: Amounts
    properties: dict[str, str]


class QueueDAO(TypedDict, total=False):
    id: str
    queuename: Required[str]  # the whole path
    status: str
    partition: str  # empty, except on the root of a tree
    partition_id: str
    pendingResource: Amounts
    maxResource: Amounts
    guaranteedResource: Amounts
    allocatedResource: Amounts
    preemptingResource: Amounts
    headroom: Amounts
    isLeaf: bool
    isManaged: bool
    properties: dict[str, str]
    parent: str
    parentID: str
    template: QueueTemplateDAO
    children: list["QueueDAO"]
    childNames: list[str]
    absUsedCapacity: Amounts  # percent
    maxRunningApps: int
    runningApps: int
    currentPriority: int
    allocatingAcceptedApps: list[str]
    sortingPolicy: str
    prioritySorting: bool
    preemptionEnabled: bool
    isPreemptionFence: bool
    preemptionDelay: str
    quotaPreemptionDelay: str
    isPriorityFence: bool
    priorityOffset: int


class PartitionCapacityDAO(TypedDict, total=False):
    capacity: Amounts
    usedCapacity: Amounts
    utilization: Amounts  # percent


class NodeSortingPolicyDAO(TypedDict, total=False):
    type: str
    resourceWeights: dict[str, int | float]


class PartitionDAO(TypedDict, total=False):
    id: str
    clusterId: str
    name: Required[str]
    capacity: PartitionCapacityDAO
    nodeSortingPolicy: NodeSortingPolicyDAO
    preemptionEnabled: bool
    quotaPreemptionEnabled: bool
    totalNodes: int
    applications: dict[str, int]
    totalContainers: int
    state: str
    lastStateTransitionTime: int


D = TypeVar("D", bound=Mapping[str, Any])


def read(kind: type[D], data: bytes | str | Mapping[str, Any]) -> D:
    """Check a DAO's JSON against its type. Unknown keys stay, at any depth.

    A boolean or number in quotes is converted. A null, which is how Go writes an empty list, is left out.
    """
    try:
        fields = _without_nulls(data if isinstance(data, Mapping) else msgspec.json.decode(data))
        return cast("D", _overlaid(fields, msgspec.convert(fields, kind, strict=False)))
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise WireError(f"not a valid {kind.__name__}: {error}") from error


def to_json(dao: Mapping[str, Any]) -> bytes:
    return rest.encode(dao)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


def _overlaid(given: Any, checked: Any) -> Any:
    """`given`, with the checked value wherever there is one."""
    if isinstance(given, dict):
        return {key: _overlaid(item, checked.get(key, item)) for key, item in given.items()}
    if isinstance(given, list):
        return [_overlaid(*pair) for pair in zip(given, checked, strict=True)]
    return checked
