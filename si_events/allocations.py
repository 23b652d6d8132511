"""Allocation and AllocationRelease messages of any scheduler release."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from google.protobuf.unknown_fields import UnknownFieldSet

from si_events import codecs
from si_events.si_pb2 import Allocation, AllocationRelease

M = TypeVar("M", Allocation, AllocationRelease)

_UUID_FIELD = 3
_ALLOCATION_ID_FIELD = {Allocation: 13, AllocationRelease: 7}


class FormerIds(NamedTuple):
    """What named an allocation before 1.6. Each is None where the message has none."""

    uuid: str | None
    allocation_id: str | None


def read_protobuf(kind: type[M], data: bytes) -> tuple[M, FormerIds]:
    """The message, which keeps its reserved fields when written again, and what those hold."""
    message = codecs.parse_protobuf(data, kind())
    return message, former_ids(message)


def read_json(kind: type[M], data: bytes | str | Mapping[str, Any]) -> tuple[M, FormerIds]:
    fields = codecs.json_object(data)
    return codecs.parse_json(fields, kind()), FormerIds(fields.get("UUID"), fields.get("allocationID"))


def former_ids(message: Allocation | AllocationRelease) -> FormerIds:
    """The reserved fields of a message that was read from protobuf binary."""
    unknown: Any = UnknownFieldSet(message)  # its stubs lack __iter__
    texts = {
        field.field_number: field.data.decode(errors="replace")
        for field in unknown
        if isinstance(field.data, bytes)
    }
    return FormerIds(texts.get(_UUID_FIELD), texts.get(_ALLOCATION_ID_FIELD[type(message)]))
