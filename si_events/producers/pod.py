"""A request for resources, and the allocation that it becomes."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from si_events import rest
from si_events.daos import AllocationDAO, Amounts, ForeignAllocationDAO, RequestDAO
from si_events.producers.values import (
    add,
    check_name,
    check_text,
    checked_amounts,
    checked_tags,
    dao_of,
    nonzero,
)

if TYPE_CHECKING:
    from si_events.producers.application import Application
    from si_events.producers.node import Node


class Pod:
    """Made by `Application.request` or `Node.add_foreign`. One with a task group may be a placeholder."""

    def __init__(
        self,
        application: "Application | None",
        key: str,
        resource: Mapping[str, int],
        tags: Mapping[str, str] | None,
        created_at: int,
        *,
        priority: int = 0,
        task_group: str = "",
        placeholder: bool = False,
    ) -> None:
        check_name("pod's key", key)
        check_text(task_group)
        if placeholder and not task_group:
            raise ValueError("a placeholder needs a task group")
        self.application = application
        self.key = key
        self.resource = checked_amounts(resource)
        self.tags = checked_tags(tags)
        self.created_at = created_at
        self.priority = priority
        self.task_group = task_group
        self.placeholder = placeholder
        self.node: Node | None = None
        self.blocked_by: str | None = None
        self.wire_resource = rest.resource(self.resource)
        # Every snapshot of its application and its node lists the pod again.
        self._request: RequestDAO | None = None
        self._allocation: AllocationDAO | None = None

    def request_dao(self) -> RequestDAO:
        if self._request is None:
            self._request = dao_of(
                allocationKey=self.key,
                allocationTags=self.tags,
                requestTime=self.created_at,
                resource=self.resource,
                priority=str(self.priority),
                applicationId=self.application and self.application.name,
                placeholder=self.placeholder or None,
                taskGroupName=self.task_group or None,
            )
        return self._request

    def allocation_dao(self) -> AllocationDAO:
        if self._allocation is None:
            self._allocation = dao_of(
                **self.request_dao(), allocationTime=self.created_at, nodeId=self.node and self.node.name
            )
        return self._allocation

    def foreign_dao(self) -> ForeignAllocationDAO:
        dao: ForeignAllocationDAO = dao_of(
            allocationKey=self.key,
            allocationTags=self.tags,
            allocationTime=self.created_at,
            resource=self.resource,
            priority=str(self.priority),
            nodeId=self.node and self.node.name,
        )
        return dao


def total(pods: Iterable[Pod]) -> Amounts:
    amounts: Amounts = {}
    for pod in pods:
        add(amounts, pod.resource)
    return nonzero(amounts)
