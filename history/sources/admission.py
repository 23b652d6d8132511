"""Holds what comes from outside to `log.limits`, alike for files, pushes and followers."""

from functools import lru_cache

import msgspec

from history.errors import BadInputError
from history.log.facts import limits
from history.log.facts.daos import AppDao, Dao, NodeDao, QueueDao, Resources, StateDump
from history.log.facts.json_lines import DESCRIBING, check_timestamp, parse_event, state_of
from history.log.facts.text import decode
from history.log.facts.types import MAX_RECORD_BYTES, DeadLetter, Event, Observation
from history.sources.dumps import ApplicationFilter
from si_events.names import EventType

#: A file or a push is given up once its unreadable records outnumber the others by this many.
MAX_JUNK_RECORDS = 10_000

#: Of the parts of one dump or list that are left out, this many are kept as dead letters.
_MAX_LETTERS = 1000

_APP, _NODE, _QUEUE = int(EventType.APP), int(EventType.NODE), int(EventType.QUEUE)
_snapshots: dict[int, msgspec.json.Decoder[Dao]] = {
    _APP: msgspec.json.Decoder(AppDao, strict=False),
    _NODE: msgspec.json.Decoder(NodeDao, strict=False),
    _QUEUE: msgspec.json.Decoder(QueueDao, strict=False),
}
_resources: msgspec.json.Decoder[Resources] = msgspec.json.Decoder(Resources, strict=False)


def admit_event(line: bytes) -> Event:
    """Raises ValueError, with the cause. A snapshot that is past a limit only sets `state_error`."""
    event = parse_event(line, bounded=True)
    if reason := limits.event_violation(event):
        raise ValueError(_past(reason))
    if event.snapshot_header is not None:
        reason = _used_violation(bytes(event.snapshot_header.used_resource))
        if not reason and event.detail in DESCRIBING:
            reason = _snapshot_violation(event)
        if reason:
            event.state_error = f"its state is {_past(reason)}"
    return event


def admit_dump(dump: StateDump, source: str, line: int | None) -> list[DeadLetter]:
    """Take from the dump what is past a limit, and give that as dead letters."""
    return _letters("a state dump", limits.remove_violations(dump), source, line)


def admit_pushed_dump(dump: StateDump, source: str) -> tuple[Observation, list[DeadLetter]]:
    """It is cut like a followed scheduler's."""
    keep = ApplicationFilter()
    dump.applications = keep.sift(dump.applications or ()) + keep.finished() or None
    dump.followed = True
    letters = admit_dump(dump, source, None)
    return observation_of(dump), letters


def observation_of(dump: StateDump) -> Observation:
    """With only the keys that `log.daos` declares. Raises ValueError."""
    check_timestamp(dump)
    line = msgspec.json.encode(dump)
    if len(line) > MAX_RECORD_BYTES:
        raise ValueError(f"what is live in it takes over {MAX_RECORD_BYTES:,} bytes")
    return Observation(dump, line)


def junk_refusal(source: str, first_reason: str) -> BadInputError:
    return BadInputError(
        f"{source} is mostly not events: gave up after more than {MAX_JUNK_RECORDS:,} unreadable records. "
        f"The first: {first_reason}"
    )


def _letters(
    whole: str, violations: list[limits.Violation], source: str, line: int | None
) -> list[DeadLetter]:
    return [
        DeadLetter(source, line, f"part of {whole} is {_past(reason)}", msgspec.json.encode(part))
        for reason, part in violations[:_MAX_LETTERS]
    ]


def _past(reason: str) -> str:
    return f"past a limit: {reason}"


@lru_cache(maxsize=4096)
def _used_violation(used_resource: bytes) -> str | None:
    try:
        return limits.size_violation(decode(_resources, used_resource))
    except ValueError:
        return None


def _snapshot_violation(event: Event) -> str | None:
    try:
        dao = decode(_snapshots[event.type], state_of(event).encode())
    except (KeyError, ValueError):
        return None  # the fold does without a snapshot of an unexpected form
    return limits.dao_violation(dao) or next((each.reason for each in limits.remove_violations(dao)), None)
