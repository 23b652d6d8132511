"""An EventRecord in its three encodings: REST JSON, canonical protobuf JSON and protobuf binary."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeVar

import msgspec
from google.protobuf import json_format, proto
from google.protobuf.message import DecodeError, Message

from si_events import rest
from si_events.errors import TruncatedError, WireError
from si_events.si_pb2 import EventRecord

MAX_RECORD_BYTES = 256 << 20
_MAX_VARINT_BYTES = 10

M = TypeVar("M", bound=Message)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def from_json(data: bytes | str | Mapping[str, Any]) -> EventRecord:
    """Read the scheduler's REST JSON or canonical protobuf JSON.

    Unknown enum numbers are kept. Unknown keys are dropped, as protobuf has no place for them, and an
    unknown enum name is an error, as it has no number. Lone surrogates become U+FFFD, as they do in Go.
    """
    fields = json_object(data)
    known = {key: value for key, value in fields.items() if key in EventRecord.DESCRIPTOR.fields_by_name}
    if not known:
        raise WireError("not an event: it has none of an EventRecord's keys")
    for key, value in known.items():
        enum = EventRecord.DESCRIPTOR.fields_by_name[key].enum_type
        if enum is not None and not (value is None or type(value) is int or _is_name_in(enum, value)):
            raise WireError(f"not an event: {value!r} is no known value of {key}")
    return parse_json(known, EventRecord())


def to_rest_json(record: EventRecord) -> bytes:
    """One line, without its newline, as the scheduler writes it."""
    resource = None
    if record.HasField("resource"):
        resource = rest.resource(amounts(record))
    return rest.encode(
        rest.Event(
            record.type,
            record.objectID,
            record.message,
            record.timestampNano,
            record.eventChangeType,
            record.eventChangeDetail,
            record.referenceID,
            resource,
            record.state,
        )
    )


def to_canonical_json(record: EventRecord) -> bytes:
    """One line of protobuf's own JSON mapping: enum names, and int64 in quotes."""
    return msgspec.json.encode(json_format.MessageToDict(record), order="sorted")


def from_protobuf(data: bytes) -> EventRecord:
    return parse_protobuf(data, EventRecord())


def to_protobuf(record: EventRecord) -> bytes:
    return record.SerializeToString(deterministic=True)


def amounts(record: EventRecord) -> dict[str, int]:
    """The record's resource as plain numbers."""
    return {name: quantity.value for name, quantity in record.resource.resources.items()}


def write_delimited(stream: Any, records: Iterable[EventRecord]) -> None:
    """Write each record to a binary stream after its length, a varint."""
    for record in records:
        proto.serialize_length_prefixed(record, stream)


def read_delimited(stream: Readable, max_bytes: int = MAX_RECORD_BYTES) -> Iterator[EventRecord]:
    """The records of a length-delimited stream, one at a time."""
    return map(from_protobuf, read_frames(stream, max_bytes))


def read_frames(stream: Readable, max_bytes: int = MAX_RECORD_BYTES) -> Iterator[bytes]:
    """Each record's undecoded bytes, so that a caller can go on after one that is broken."""
    # protobuf's own reader has no size limit, and cannot hand back a broken or cut-off record.
    while prefix := _read_prefix(stream):
        size = sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(prefix))
        if size > max_bytes:
            raise WireError(f"a record claims {size:,} bytes, and the limit is {max_bytes:,}")
        body = bytearray()
        while len(body) < size:
            chunk = stream.read(size - len(body))
            if not chunk:
                raise TruncatedError(
                    f"the stream ends after {len(body):,} of a record's {size:,} bytes", prefix + body
                )
            body += chunk
        yield bytes(body)


def json_object(data: bytes | str | Mapping[str, Any]) -> Mapping[str, Any]:
    try:
        # The standard parser, because it lets lone surrogates through.
        value = data if isinstance(data, Mapping) else json.loads(data)
    except (ValueError, RecursionError) as error:
        raise WireError(f"not JSON: {error}") from error
    if not isinstance(value, Mapping):
        raise WireError(f"expected a JSON object, not {type(value).__name__}")
    return value


def parse_json(fields: Mapping[str, Any], message: M) -> M:
    try:
        return json_format.ParseDict(_well_formed(fields), message, ignore_unknown_fields=True)
    except (json_format.ParseError, ValueError, TypeError, RecursionError) as error:
        raise WireError(f"not an {message.DESCRIPTOR.name}: {error}") from error


def parse_protobuf(data: bytes, message: M) -> M:
    try:
        message.ParseFromString(data)
    except DecodeError as error:
        raise WireError(f"not a protobuf {message.DESCRIPTOR.name}: {error}") from error
    return message


def _is_name_in(enum: Any, value: object) -> bool:
    return isinstance(value, str) and value.isascii() and (value.isdigit() or value in enum.values_by_name)


def _well_formed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_well_formed(key): _well_formed(item) for key, item in value.items()}
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return value


def _read_prefix(stream: Readable) -> bytes:
    """A record's length as its varint bytes, or nothing at the stream's end."""
    prefix = b""
    while byte := stream.read(1):
        prefix += byte
        if byte[0] < 0x80:
            return prefix
        if len(prefix) == _MAX_VARINT_BYTES:
            raise WireError("not length-delimited protobuf: a length runs over ten bytes")
    if prefix:
        raise TruncatedError("the stream ends inside a record's length", prefix)
    return prefix
