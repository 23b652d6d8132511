"""The routes that tell a scheduler's state, from 1.4 on."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from history.log.text import decode
from history.sources.scheduler.client import SchedulerClient, SchedulerError

T = TypeVar("T")

_DUMP_ROUTES = (("debug", "fullstatedump"), ("ws", "v1", "fullstatedump"))
#: A big cluster takes long to gather a dump or a list, and sends nothing meanwhile.
_PATIENCE = 6

_list: msgspec.json.Decoder[list[Raw] | None] = msgspec.json.Decoder(list[Raw] | None)


class NoRouteError(SchedulerError):
    """This release lacks the route, or a proxy keeps us from it."""


class _Named(msgspec.Struct):
    name: str = ""
    application_id: str = msgspec.field(default="", name="applicationID")


_named = msgspec.json.Decoder(_Named)


class StateRoutes:
    """Objects come back as the scheduler wrote them, or as None if it does not have them."""

    def __init__(self, client: SchedulerClient) -> None:
        self._client = client
        self._dump_routes = list(_DUMP_ROUTES)

    def dump(self) -> bytes:
        for route in list(self._dump_routes):
            try:
                body = self._client.get(*route, patience=_PATIENCE)
            except SchedulerError as error:
                if error.status is None or error.status >= 500:
                    raise
            else:
                self._dump_routes.sort(key=route.__ne__)
                return body
        raise NoRouteError(f"{self._client.target.url} gives no state dump")

    def assembled_dump(self, timestamp_ns: int) -> bytes:
        """A dump made of the narrow routes. It fails unless it has all that is live."""
        partitions = self.partitions()
        parts: dict[str, list[Any]] = {"queues": [], "nodes": [], "applications": []}
        for name in partitions:
            queues, nodes = self.queues(name), self.nodes(name)
            if queues is None or nodes is None:
                raise SchedulerError(f"{self._client.target.url} lists partition {name!r}, but lacks it")
            parts["queues"].append(queues)
            parts["nodes"].append({"partitionName": name, "nodesInfo": nodes})
            # In this order, an application that ends meanwhile is in at least one list.
            for state in ("active", "completed", "rejected"):
                parts["applications"] += self.applications(name, state)
        return msgspec.json.encode(
            {"timestamp": timestamp_ns, "partitions": list(partitions.values()), **parts}
        )

    def partitions(self) -> dict[str, Raw]:
        """By name, without the `[rmID]` that some releases put before it."""
        listed = self._read(_list, self._client.get("ws", "v1", "partitions")) or []
        return {self._read(_named, item).name.rpartition("]")[2]: item for item in listed}

    def queues(self, partition: str) -> Raw | None:
        return self._find(partition, "queues")

    def nodes(self, partition: str) -> list[Raw] | None:
        body = self._find(partition, "nodes", patience=_PATIENCE)
        return None if body is None else self._read(_list, body) or []

    def node(self, partition: str, name: str) -> Raw | None:
        return self._find(partition, "node", name)

    def application(self, partition: str, name: str, queue: str | None) -> Raw | None:
        """One that has not finished."""
        try:
            return self._find(partition, "application", name)
        except NoRouteError:
            if queue is None:
                return None
        try:
            return self._find(partition, "queue", queue, "application", name)  # 1.4 has only this
        except NoRouteError:  # the router cannot match a name with a slash
            body = self._find(partition, "queue", queue, "applications")
            listed = self._read(_list, body) if body else None
            return next((item for item in listed or [] if self.name_of(item) == name), None)

    def applications(self, partition: str, state: str) -> list[Raw]:
        """The `active`, `completed` or `rejected` ones. 1.4 has no such lists."""
        body = self._find(partition, "applications", state, patience=_PATIENCE)
        if body is None:
            raise NoRouteError(f"{self._client.target.url} does not list the {state} applications")
        return self._read(_list, body) or []

    def name_of(self, application: Raw) -> str:
        return self._read(_named, application).application_id

    def _find(self, partition: str, *path: str, patience: float = 1) -> Raw | None:
        try:
            return Raw(self._client.get("ws", "v1", "partition", partition, *path, patience=patience))
        except SchedulerError as error:
            if error.status not in (400, 404):  # 1.4 says 400 for what it does not have
                raise
            if error.from_scheduler:
                return None
            raise NoRouteError(str(error)) from None

    def _read(self, decoder: msgspec.json.Decoder[T], body: bytes | Raw) -> T:
        try:
            return decode(decoder, bytes(body))
        except ValueError as error:
            raise SchedulerError(f"{self._client.target.url} answered in an unknown form: {error}") from None
