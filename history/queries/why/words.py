"""A wait and its causes in plain words."""

from decimal import Decimal

from history.queries.core import units
from history.queries.core.base import Row
from history.queries.why.holders import Holding
from history.queries.why.timeline import Reason, Timeline
from history.usage.causes.names import BRIEF_NS, Cause
from si_events.names import MEMORY, VCORE

_MOST_POOLS = 3


def duration(ns: int) -> str:
    return units.describe_duration(units.seconds(ns))


def _number(value: Decimal | float) -> str:
    return f"{float(value):,.0f}" if value >= 10 else f"{float(value):.2g}"


def _plural(resource: str) -> str:
    return {VCORE: "cores", MEMORY: "memory"}.get(resource) or (
        "GPUs" if resource.endswith("/gpu") else resource
    )


def _size(resource: str, amount: float) -> str:
    size = units.size(resource, round(amount))
    number = f"{float(round(size, 3)):,g}"
    name = "GiB of memory" if resource == MEMORY else _plural(resource)
    return name.removesuffix("s") if number == "1" and resource != MEMORY else f"{number} {name}"


def _pools(reason: Reason) -> str:
    *first, last = reason.pools
    if len(reason.pools) > _MOST_POOLS:
        return f"the {len(reason.pools)} pools that it may use"
    return f"the {', '.join(first)}{' and ' * bool(first)}{last} pool{'s' * bool(first)}"


def waited_for(reason: Reason) -> str:
    """It completes "waited 3 h…"."""
    queue, lacking = reason.limiting_queue, _plural(reason.resource or "room")
    match reason.cause:
        case Cause.APPLICATION_LIMIT if reason.is_of_user:
            return "for its user's limit on applications"
        case Cause.APPLICATION_LIMIT:
            return f"for {queue}'s limit on applications" if queue else "for a limit on applications"
        case Cause.USER_LIMIT:
            return "for its user's quota"
        case Cause.QUEUE_LIMIT:
            return f"for {queue}'s quota"
        case Cause.GANG:
            return "for its gang"
        case Cause.NO_NODE:
            return "for a node to join"
        case Cause.CLUSTER_FULL:
            return f"for {lacking} in {_pools(reason)}"
        case Cause.FRAGMENTED:
            return f"for enough {lacking} on one node"
        case Cause.RESERVED:
            return "for a node that was not reserved"
        case Cause.CONSTRAINTS:
            return "for a node that fits its constraints"
    return "for an unknown cause"


def _what_held(reason: Reason) -> str:
    queue, lacking = reason.limiting_queue, _plural(reason.resource or "room")
    asked = _size(reason.resource, reason.asked) if reason.resource and reason.asked else "room"
    match reason.cause:
        case Cause.APPLICATION_LIMIT:
            who = "its user or group" if reason.is_of_user else queue or "its queue"
            return f"{who} ran as many applications as it may"
        case Cause.USER_LIMIT:
            return f"its user's or group's quota{f' in {queue}' * bool(queue)} had no {asked} left"
        case Cause.QUEUE_LIMIT:
            return f"{queue}'s quota had no {asked} left"
        case Cause.GANG:
            return "its gang's placeholders stood in for it"
        case Cause.NO_NODE if reason.resource:
            return f"a new node was awaited, since {_pools(reason)} had no {asked} free"
        case Cause.NO_NODE:
            return (
                f"no node of {_pools(reason)} was there to take it"
                if reason.pools
                else "no node was there to take it"
            )
        case Cause.CLUSTER_FULL:
            return f"{_pools(reason)} had no {asked} free"
        case Cause.FRAGMENTED:
            return f"{_pools(reason)} had enough {lacking} free, but no single node had room"
        case Cause.RESERVED:
            return f"the nodes with room in {_pools(reason)} were reserved for other pods"
        case Cause.CONSTRAINTS:
            return "a node had room, and the scheduler refused it, as for an affinity, a taint or a volume"
    return "the cause is not known"


def is_worth_showing(span: Row) -> bool:
    """Every pod waits a moment for the scheduler's next round."""
    return span["cause"] != Cause.UNKNOWN or bool(span["seconds"] >= units.seconds(BRIEF_NS))


def holder(row: Row, own_ulid: str | None = None) -> str:
    """`own_ulid` is of the application that the sentence is about."""
    if own_ulid and row["application_ulid"] == own_ulid:
        return "its own pods"
    return f"{row['application_id']} ({row['queue']})" if row["queue"] else str(row["application_id"])


def holding(row: Row, own_ulid: str | None = None) -> str:
    return f"{holder(row, own_ulid)} {_number(row['held'])}"


def _who_held(reason: Reason, whole: float | None, holders: list[Row], own_ulid: str | None) -> str:
    if not holders:
        return ""
    if not reason.resource:
        *first, last = (holder(each, own_ulid) for each in holders)
        verb = "had reserved them" if reason.cause == Cause.RESERVED else "ran"
        return f": {', '.join(first)}{' and ' * bool(first)}{last} {verb}"
    largest = holders[0]
    of = f" of {_number(units.size(reason.resource, round(whole)))}" if whole else ""
    others = [holding(each, own_ulid) for each in holders[1:] if 2 * each["held"] >= largest["held"]]
    return ", ".join([f": {holder(largest, own_ulid)} held {_number(largest['held'])}{of}", *others])


def sentence(
    opening: str, timeline: Timeline, told: list[tuple[Reason, int, Holding, list[Row]]], own_ulid: str | None
) -> str:
    """`told` has the reasons to tell, each with how long it held, and who held the room."""
    if timeline.total_ns < BRIEF_NS:
        return opening
    parts = [opening]
    for reason, length_ns, held, holders in told:
        is_whole = duration(length_ns) == duration(timeline.total_ns)
        length = "all of it" if is_whole else duration(length_ns)
        who = _who_held(reason, held.whole, holders, own_ulid)
        parts.append(f"For {length} {_what_held(reason)}{who}.")
    return " ".join(parts)
