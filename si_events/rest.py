"""JSON as the scheduler writes it: Go's key order, omissions and escapes. Needs no protobuf."""

from collections.abc import Mapping
from typing import Any

import msgspec

Resource = dict[str, dict[str, dict[str, int]]]

_encoder = msgspec.json.Encoder()


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    """An EventRecord's fields, in the scheduler's order."""

    type: int = 0
    objectID: str = ""
    message: str = ""
    timestampNano: int = 0
    eventChangeType: int = 0
    eventChangeDetail: int = 0
    referenceID: str = ""
    resource: Resource | None = None
    state: str = ""


def resource(amounts: Mapping[str, int]) -> Resource:
    if not amounts:
        return {}
    return {"resources": {name: {"value": value} if value else {} for name, value in sorted(amounts.items())}}


def encode(value: Any) -> bytes:
    encoded = (
        _encoder.encode(value).replace(b"<", rb"\u003c").replace(b">", rb"\u003e").replace(b"&", rb"\u0026")
    )
    if encoded.isascii():
        return encoded
    return encoded.replace("\u2028".encode(), rb"\u2028").replace("\u2029".encode(), rb"\u2029")


def header(instance: str) -> bytes:
    """The line that opens an event stream, without its newline."""
    return encode({"InstanceUUID": instance})
