"""Tells what one JSON object is."""

import re

import msgspec
from msgspec import Raw

from history.log.facts.json_lines import LATEST_NS, parse_observation
from history.log.facts.kubernetes import KubernetesFact
from history.log.facts.text import decode
from history.log.facts.types import ClockJump, DeadLetter, Event, Heartbeat, NodeList, Observation, Resume
from history.sources.admission import admit_dump, admit_event, observation_of
from history.sources.files.kubernetes_records import parse_gone, read_document
from history.sources.files.list_dates import ListEnd

#: How the scheduler starts the line of an event, and Kubernetes that of a watch event. Most lines are
#: one or the other, and are then decoded without a look at their keys.
EVENT_START = re.compile(rb'{"type":(?!\s*")')
_WATCH_START = re.compile(rb'{"type":"\w+","object":{')

_DUMP_KEYS = ("partitions", "queues", "nodes", "applications", "scope")
_EVENT_IDS = 2**62  # leaves room to count on in a bigint


class Header(msgspec.Struct):
    """The line that opens an event stream, or the start of a batch page."""

    instance: str = msgspec.field(name="InstanceUUID")


class BrokenDumpError(ValueError):
    """It is meant as a state dump, and cannot be read as one."""


class KubernetesDocument:
    """An object, a list or a watch event, which `read_record` takes apart."""


Record = Event | Observation | Header | Resume | Heartbeat | ClockJump | NodeList | KubernetesFact

# The keys that tell what an object is. A map of all its keys could take many times its size.
_TELLING_KEYS = (
    *_DUMP_KEYS,
    *("timestampNano", "timestamp", "InstanceUUID", "fact", "kind", "metadata", "items", "object"),
    *("status_code", "StatusCode", "message", "Message"),
)
_keys = msgspec.json.Decoder(msgspec.defstruct("Keys", [(key, Raw, Raw()) for key in _TELLING_KEYS]))
_header = msgspec.json.Decoder(Header)
_marker: msgspec.json.Decoder[Resume | Heartbeat | ClockJump] = msgspec.json.Decoder(
    Resume | Heartbeat | ClockJump
)


def parse_record(line: bytes) -> Record | KubernetesDocument:
    """Read a JSON object of any kind that a file may hold. Raises ValueError, with the cause."""
    if EVENT_START.match(line):
        return admit_event(line)
    if _WATCH_START.match(line):
        return KubernetesDocument()
    try:
        keys = {key: raw for key, raw in msgspec.structs.asdict(decode(_keys, line)).items() if len(raw)}
    except ValueError as error:
        raise ValueError(f"not a JSON object: {error}") from None
    if "timestampNano" in keys:
        return admit_event(line)
    if "status_code" in keys or "StatusCode" in keys:
        said = bytes(keys.get("message", keys.get("Message", b"")))[:200].decode(errors="replace")
        raise ValueError(f"the scheduler sent an error: {said}")
    if "timestamp" in keys and any(key in keys for key in _DUMP_KEYS):
        try:
            return parse_observation(line)
        except ValueError as error:
            raise BrokenDumpError(f"not a state dump: {error}") from None
    what = "an event"
    try:
        if "InstanceUUID" in keys:
            what = "a stream's header"
            return decode(_header, line)
        if "fact" in keys:
            what = "a recording's marker"
            return parse_gone(line) if bytes(keys["fact"]) == b'"gone"' else _parse_marker(line)
        if "object" in keys or ("kind" in keys and ("metadata" in keys or "items" in keys)):
            return KubernetesDocument()
        raise ValueError("it has no timestampNano")
    except ValueError as error:
        raise ValueError(f"not {what}: {error}") from None


def read_record(source: str, number: int, line: bytes) -> tuple[Record | ListEnd | DeadLetter, ...]:
    """The record, or a dead letter, or both for a record of which a part is broken or past a limit."""
    try:
        record = parse_record(line)
    except ValueError as error:
        return (DeadLetter(source, number, str(error), line),)
    if isinstance(record, Event) and record.state_error:
        return record, DeadLetter(source, number, record.state_error, line)
    if isinstance(record, Observation):
        letters = admit_dump(record.view, source, number)
        # Secrets may be in the configuration, and in the shim's cache: one annotation repeats a pod's env.
        if letters or b'"config"' in line or (record.view.rm_diagnostics and b'"annotations"' in line):
            return observation_of(record.view), *letters
    if isinstance(record, KubernetesDocument):
        return tuple(read_document(source, number, line))
    return (record,)


def _parse_marker(line: bytes) -> Resume | Heartbeat | ClockJump:
    marker = decode(_marker, line)
    if not 0 < marker.timestamp_ns < LATEST_NS:
        raise ValueError(f"timestamp_ns {marker.timestamp_ns} is not a possible time")
    if isinstance(marker, ClockJump) and not 0 < marker.from_ns < LATEST_NS:
        raise ValueError(f"from_ns {marker.from_ns} is not a possible time")
    if isinstance(marker, Resume):
        bounded = (("event_id", marker.event_id, _EVENT_IDS), ("started_ns", marker.started_ns, LATEST_NS))
        for name, number, bound in bounded:
            if not 0 <= (number or 0) < bound:
                raise ValueError(f"{name} {number} is out of range")
    return marker
