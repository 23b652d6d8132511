"""Who gains and who loses, what it costs, and how far the replay can be trusted."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from history.queries.core.base import Row
from history.queries.core.units import describe_duration
from history.wording import counted

#: A replay that misses a queue's turnaround by more than this share says so.
_TOLERANCE = Decimal("0.15")
#: Two real runs of one workload differ by nearly this share, so a smaller change is not told.
_NOISE = Decimal("0.05")
#: By what the rows are of: each figure that has three sides, with its title.
FIGURES = {
    "queue": {
        "wait_seconds": "A pod's mean wait",
        "turnaround_seconds": "An application's mean turnaround",
        "preemptions": "Preempted pods",
    },
    "pool": {"nodes": "Nodes, in the mean", "utilization": "Utilization", "cost": "The nodes' cost"},
}


def figure(row: Row, side: str, name: str) -> str:
    if (value := row[f"{side}_{name}"]) is None:
        return "never" if side == "predicted" and "unfinished" in row and _is_stuck(row) else "unknown"
    if name == "utilization":
        return f"{value:.0%} of {row['resource']}"
    if name == "cost":
        return f"{value:,.2f} {row['currency']}"
    return describe_duration(value) if name.endswith("_seconds") else f"{value:,}"


def listed(names: Sequence[str], most: int = 4, joint: str = "and") -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else list(names)
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def named(rows: Sequence[Row], column: str = "queue") -> list[Row]:
    """Each with a `name`, which has the partition if there are several."""
    is_plain = len({row["partition"] for row in rows}) < 2
    return [
        row | {"name": row[column] if is_plain else f"{row[column]} ({row['partition']})"} for row in rows
    ]


def _shift(row: Row, old: str, new: str, share: Decimal) -> Decimal:
    """By how many seconds an application is worse off on one side, or 0 if that is within a share.

    A wait that halves or doubles counts too, as in a queue of services, unless it is trifling.
    """
    before, after = (row[f"{side}_turnaround_seconds"] or 0 for side in (old, new))
    if abs(after - before) > share * before:
        return Decimal(after - before)
    waited, waits = (row[f"{side}_wait_seconds"] or 0 for side in (old, new))
    is_large = abs(waits - waited) > max(max(waits, waited) / Decimal(2), share * before / 5, 1)
    return Decimal(waits - waited if is_large else 0)


def is_missed(row: Row) -> bool:
    return bool(row["left_out"] or _shift(row, "observed", "baseline", _TOLERANCE))


def _is_stuck(row: Row) -> bool:
    return bool(row["predicted_wait_seconds"] is None and row["unfinished"] > row["left_out"])


def _move(row: Row, old: str, new: str) -> str:
    parts = []
    for figure, subject in (
        ("wait", "pods wait {1} instead of {0}"),
        ("turnaround", "applications take {1} instead of {0}"),
    ):
        pair = [row[f"{side}_{figure}_seconds"] for side in (old, new)]
        if None not in pair:
            parts.append(subject.format(*map(describe_duration, pair)))
    return ", and ".join(parts)


def of_change(queues: Sequence[Row]) -> str:
    rows = named(queues)
    stuck = [row for row in rows if _is_stuck(row)]
    shifts = [
        (_shift(row, "baseline", "predicted", _NOISE) * row["applications"], row)
        for row in rows
        if row not in stuck
    ]
    shifts.sort(key=lambda pair: -abs(pair[0]))
    gains, losses = ([row for shift, row in shifts if shift * sign > 0] for sign in (-1, 1))
    parts = []
    if stuck:
        count = sum(row["unfinished"] - row["left_out"] for row in stuck)
        parts.append(
            f"{counted(count, 'application')} of {listed([row['name'] for row in stuck])} would never finish."
        )
    for verb, its in (("gain", gains), ("lose", losses)):
        if its:
            first, others = its[0], [row["name"] for row in its[1:]]
            move = _move(first, "baseline", "predicted")
            parts.append(f"{first['name']} {verb}s{' most' * bool(others)}: its {move}.")
            parts += [f"{listed(others)} {verb}{'s' * (len(others) == 1)} too."] * bool(others)
        elif gains or losses:
            parts += [f"No {'other ' * bool(stuck)}queue {verb}s."]
    if doubted := [row["name"] for row in (*gains, *losses) if is_missed(row)]:
        parts.append(
            f"Take {listed(doubted)} with care: the unchanged replay misses what was observed there."
        )
    return (
        " ".join(parts) or f"No queue gains or loses much: no turnaround changes by more than {_NOISE:.0%}."
    )


def of_backtest(queues: Sequence[Row]) -> str:
    missed = sum(map(is_missed, queues))
    errors = [abs(row["turnaround_error"]) for row in queues if row["turnaround_error"] is not None]
    worst = f" The largest error in a queue's mean turnaround is {max(errors):.0%}." if errors else ""
    which = f"{len(queues) - missed:,} of {counted(len(queues), 'queue')}"
    return f"Replayed without a change, the window comes out about as it was observed in {which}.{worst}"


def of_misses(queues: Sequence[Row]) -> Iterator[str]:
    missed = [row for row in named(queues) if is_missed(row)]
    missed.sort(key=lambda row: -row["applications"])
    for row in missed[:10]:
        if row["left_out"]:
            yield (
                f"In the unchanged replay, {row['left_out']:,} of "
                f"{counted(row['applications'], 'application')} of {row['name']} would never finish. "
                "Its waits and turnarounds are those of the others."
            )
        if _shift(row, "observed", "baseline", _TOLERANCE):
            error = "" if row["turnaround_error"] is None else f" ({row['turnaround_error']:+.0%})"
            move = _move(row, "observed", "baseline")
            yield f"The unchanged replay misses {row['name']}: there, its {move}{error}."
    if len(missed) > 10:
        yield f"It misses {counted(len(missed) - 10, 'more queue')}: compare observed and baseline figures."


def of_pools(pools: Sequence[Row], is_change: bool) -> Iterator[str]:
    rows = named(pools, "pool")
    if scaled := [row["name"] for row in rows if row["autoscaled"]]:
        yield f"The pools that grew and shrank are replayed as autoscaled: {listed(scaled)}."
    for row in rows:
        seen, replayed = row["observed_nodes"], row["baseline_nodes"]
        if abs(replayed - seen) > _TOLERANCE * seen:
            yield (
                f"The unchanged replay misses the pool {row['name']}: it has {replayed} nodes in the mean "
                f"instead of {seen}, so take its utilization and cost with care."
            )
    if not is_change:
        return
    moved = [
        row
        for row in rows
        if any(row[f"predicted_{name}"] != row[f"baseline_{name}"] for name in ("nodes", "cost"))
    ]
    if unpriced := [row["name"] for row in moved if row["baseline_cost"] is None]:
        yield f"The change in cost is not known, since the nodes of {listed(unpriced)} have no price."
    elif moved:
        change = sum(row["predicted_cost"] - row["baseline_cost"] for row in moved)
        amount = f"{abs(change):,.2f} {moved[0]['currency']} {'more' if change > 0 else 'less'}"
        yield f"The nodes would have cost about {amount} in this window."
    else:
        yield "The nodes are the same, and so is their cost."
    shares = [
        f"{row['name']} from {row['baseline_utilization']:.0%} to {row['predicted_utilization']:.0%}"
        for row in rows
        if None not in (row["baseline_utilization"], row["predicted_utilization"])
        and abs(row["predicted_utilization"] - row["baseline_utilization"]) >= Decimal("0.01")
    ]
    if shares:
        yield f"Utilization goes {listed([f'in {each}' for each in shares])}."
