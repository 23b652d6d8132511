"""One line of JSON to one fact."""

from functools import lru_cache

import msgspec

from history.log.facts.daos import Bigint, SnapshotHeader, StateDump
from history.log.facts.resources import ResourceMap, resource_map_of
from history.log.facts.text import decode, load_leniently
from history.log.facts.types import Event, Observation, WireEvent
from history.vocabulary import CHANGES, DETAILS, TYPES, UNKNOWN_NAME
from si_events.names import Detail

#: Far beyond any real time, yet safe to add to in a bigint.
LATEST_NS = 2**62
MAX_UNKNOWN_BYTES = 2**20
MAX_RESOURCE_BYTES = 2**16
#: Reading every snapshot in full would double an import's time. These events bring an object or change it.
DESCRIBING = frozenset(
    (
        Detail.DETAILS_NONE,
        Detail.APP_NEW,
        Detail.NODE_CAPACITY,
        Detail.NODE_OCCUPIED,
        Detail.QUEUE_DYNAMIC,
        Detail.QUEUE_MAX,
        Detail.QUEUE_GUARANTEED,
    )
)
#: The events whose snapshots are always read. Keeping the text of all would double a batch's memory.
_KEEPING_STATE = DESCRIBING | {Detail.APP_REQUEST}

_ENUM_KEYS = {"type": TYPES, "eventChangeType": CHANGES, "eventChangeDetail": DETAILS}
_WIRE_KEYS = frozenset(WireEvent.__struct_encode_fields__)


class _Quantity(msgspec.Struct):
    value: Bigint = 0


class _Resource(msgspec.Struct):
    resources: dict[str, _Quantity | None] | None = None


class _Texts(msgspec.Struct):
    state: msgspec.Raw = msgspec.Raw(b"null")
    message: msgspec.Raw = msgspec.Raw(b"null")


_texts = msgspec.json.Decoder(_Texts)
_decode_wire = msgspec.json.Decoder(WireEvent).decode
_lenient_wire = msgspec.json.Decoder(WireEvent, strict=False)
_resource: msgspec.json.Decoder[_Resource | None] = msgspec.json.Decoder(_Resource | None, strict=False)
_snapshot_header = msgspec.json.Decoder(SnapshotHeader)
_state_view = msgspec.json.Decoder(StateDump, strict=False)


def parse_event(line: bytes, *, bounded: bool = False) -> Event:
    """Read an event in REST or canonical protobuf JSON, given on one line without its line break.

    Raises ValueError, with the cause, if it is no event. A broken snapshot only sets `state_error`.
    `bounded` is for new input: it refuses what would take much memory to read.
    """
    wire, unknowns = _read_wire(line, bounded)
    if bounded and len(wire.resource) > MAX_RESOURCE_BYTES:
        raise ValueError(f"past a limit: its resource has over {MAX_RESOURCE_BYTES:,} bytes")
    if not 0 < wire.timestamp_ns < LATEST_NS:
        raise ValueError(f"timestampNano {wire.timestamp_ns} is not a possible time")
    if not (wire.detail in DETAILS and wire.type in TYPES and wire.change in CHANGES):
        unknowns += _unknown_numbers(wire)
    event = Event(
        wire.timestamp_ns,
        wire.type,
        wire.change,
        wire.detail,
        wire.object_id,
        wire.reference_id,
        wire.message,
        _read_resource_map(bytes(wire.resource)),
        line,
    )
    if unknowns:
        event.unknowns = unknowns
    if wire.state:
        _attach_snapshot(event, wire.state)
    return event


def parse_observation(line: bytes) -> Observation:
    """Read a state dump, or a `StateDump` of another scope, given on one line. Raises ValueError."""
    view = decode(_state_view, line)
    check_timestamp(view)
    return Observation(view, line)


def check_timestamp(dump: StateDump) -> None:
    if not 0 < dump.timestamp < LATEST_NS:
        raise ValueError(f"timestamp {dump.timestamp} is not a possible time")


def state_of(event: Event) -> str:
    """The event's snapshot, or nothing if it has no whole one."""
    if event.state or event.snapshot_header is None:
        return event.state
    return _read_wire(event.line)[0].state


def _read_wire(line: bytes, bounded: bool = False) -> tuple[WireEvent, tuple[str, ...]]:
    try:
        wire = _decode_wire(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _read_unusual(line, bounded)
    if "\0" in wire.object_id or "\0" in wire.reference_id or "\0" in wire.message:
        return _read_unusual(line, bounded)
    return wire, ()


def _attach_snapshot(event: Event, state: str) -> None:
    try:
        snapshot_header = _snapshot_header.decode(state)
    except (msgspec.DecodeError, RecursionError):
        try:
            snapshot_header = decode(_snapshot_header, state.encode())
        except ValueError as error:
            event.state_error = f"its state is not a JSON snapshot: {error}"
            return
    snapshot_header.used_resource = snapshot_header.used_resource.copy()
    event.snapshot_header, event.state = snapshot_header, state if event.detail in _KEEPING_STATE else ""


def _read_unusual(line: bytes, bounded: bool) -> tuple[WireEvent, tuple[str, ...]]:
    """The slow way: enum names, quoted numbers, nulls, unknown keys and unstorable text."""
    if bounded and len(line) > MAX_UNKNOWN_BYTES:
        _check_bulk(line)
    try:
        document = load_leniently(line)
    except ValueError as error:
        raise ValueError(f"not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("timestampNano") is None:
        raise ValueError("not an event: it has no timestampNano")
    unknowns = [f"key {key[:200]}" for key in document if key not in _WIRE_KEYS]
    fields = {key: value for key, value in document.items() if key in _WIRE_KEYS and value is not None}
    for key, names in _ENUM_KEYS.items():
        name = fields.get(key)
        if isinstance(name, str) and not name.removeprefix("-").isdecimal():
            fields[key] = next((number for number in names if names[number] == name), UNKNOWN_NAME)
            if fields[key] == UNKNOWN_NAME:
                unknowns.append(f"{key} {name[:200]}")
    if not isinstance(fields.get("state", ""), str):
        fields["state"] = msgspec.json.encode(fields["state"]).decode()
    try:
        return _lenient_wire.decode(msgspec.json.encode(fields)), tuple(unknowns)
    except msgspec.DecodeError as error:
        raise ValueError(f"not an event: {error}") from None


def _check_bulk(line: bytes) -> None:
    """Only text may make an event large. Python's objects for other JSON take fifty times its size."""
    try:
        texts = decode(_texts, line)
    except ValueError as error:
        raise ValueError(f"not JSON: {error}") from None
    text_bytes = sum(len(raw) for raw in (texts.state, texts.message) if memoryview(raw)[0] == ord('"'))
    if len(line) - text_bytes > MAX_UNKNOWN_BYTES:
        raise ValueError(
            f"past a limit: it has over {MAX_UNKNOWN_BYTES:,} bytes beside the text of its state and message"
        )


def _unknown_numbers(wire: WireEvent) -> tuple[str, ...]:
    found = []
    for (key, names), number in zip(_ENUM_KEYS.items(), (wire.type, wire.change, wire.detail), strict=True):
        if not -(2**31) <= number < 2**31:
            raise ValueError(f"{key} {number} is beyond the range of an enum")
        if number not in names and number != UNKNOWN_NAME:
            found.append(f"{key} {number}")
    return tuple(found)


@lru_cache(maxsize=16384)
def _read_resource_map(resource: bytes) -> ResourceMap:
    try:
        parsed = decode(_resource, resource)
    except ValueError as error:
        raise ValueError(f"not an event: its resource is malformed: {error}") from None
    quantities = (parsed.resources if parsed else None) or {}
    return resource_map_of({name: quantity.value if quantity else 0 for name, quantity in quantities.items()})
