"""`billing close`: freeze a month's statement."""

import time
from collections.abc import Collection, Iterator
from dataclasses import replace

from sqlalchemy import Engine, func, select

from history.billing.adjustments import GONE, forget_changes, settled_changes
from history.billing.closed import read_bills, store_bill
from history.billing.lines import USAGE, Bill, Closing
from history.billing.lock import WAIT_SECONDS, changing_billing
from history.billing.month_lines import stored_model
from history.billing.month_statement import PROVISIONAL, open_bill
from history.billing.months import parse_month, window_of
from history.db.schema import projections
from history.errors import RefusedError
from history.log.storage.sources import current_actor
from history.projections.runner import bring_up_to_date
from history.queries.core import side_coverage
from history.queries.core.base import Cluster, Window, gaps_touching
from history.queries.core.reader import Reader, reading
from history.times import format_time
from history.wording import counted


class DoubtError(RefusedError):
    """The month can be closed, if the user agrees to these."""

    def __init__(self, month: str, doubts: list[str]) -> None:
        super().__init__(f"{month} was not closed. {' '.join(doubts)}")
        self.doubts = doubts


def close_month(
    engine: Engine, month: str, *, agreed: Collection[str] | None = (), ended: Collection[str] = ()
) -> tuple[Bill, bool]:
    """Returns the statement, and whether this call closed it.

    `agreed` are the doubts of an earlier `DoubtError`, or None for any. The `ended` clusters were shut down.
    """
    with reading(engine) as reader:
        month = parse_month(month, stored_model(reader).month_zone)
        clusters = [] if read_bills(reader, [month]) else reader.clusters()
    for cluster in clusters:
        if not bring_up_to_date(engine, cluster.id, WAIT_SECONDS):
            raise _behind(month, cluster)
    with changing_billing(engine) as connection:
        reader = Reader(connection)
        if closed := read_bills(reader, [month]):
            return closed[month], False
        model = stored_model(reader)
        _check(reader, month, window_of(month, model.month_zone), ended)
        bill = open_bill(reader, model, month)
        doubts = list(_doubts(reader, bill, ended))
        if agreed is not None and set(doubts) - set(agreed):
            raise DoubtError(month, doubts)
        closing = Closing(reader.scalars(select(func.now())).one(), current_actor(), _positions(reader))
        settled = settled_changes(reader, month)
        store_bill(connection, replace(bill, closing=closing))
        bill = read_bills(reader, [month])[month]
        connection.commit()  # in this snapshot, a row that a writer has changed since could not be touched
        forget_changes(connection, settled)
        return bill, True


def _check(reader: Reader, month: str, window: Window, ended: Collection[str]) -> None:
    if time.time_ns() < window.end_ns:
        raise RefusedError(f"{month} is not over: it ends at {format_time(window.end_ns)}.")
    for name in ended:
        reader.clusters(name)
    for cluster in reader.clusters():
        if cluster.caveat:
            raise _behind(month, cluster)
        if window.start_ns < cluster.observed_ns < window.end_ns and cluster.name not in ended:
            raise RefusedError(
                f"{month} is not yet observed to its end: cluster {cluster.name} only until "
                f"{format_time(cluster.observed_ns)}. If it was shut down then, say so with --ended."
            )
    if all(cluster.observed(window).empty for cluster in reader.clusters()):
        raise RefusedError(f"{month} is not observed at all, in any cluster.")


def _behind(month: str, cluster: Cluster) -> RefusedError:
    return RefusedError(
        f"{month} was not closed: the tables of cluster {cluster.name} are behind its log, or outdated. "
        "Try again when `status` shows no unfolded facts."
    )


def _doubts(reader: Reader, bill: Bill, ended: Collection[str]) -> Iterator[str]:
    if gaps := gaps_touching(reader, reader.clusters(), bill.window):
        yield f"It has {counted(len(gaps), 'gap')}, which `status --show gaps` lists."
    for cluster in reader.clusters():
        if 0 < cluster.observed_ns <= bill.window.start_ns and cluster.name not in ended:
            yield f"Cluster {cluster.name} has not been observed since before it began."
    yield from side_coverage.doubts(reader, reader.clusters(), bill.window)
    yield from (note for note in bill.notes if note.startswith(PROVISIONAL))
    if unpriced := sorted(
        {line.resource for line in bill.lines if line.charge == USAGE and line.unpriced_amount}
    ):
        yield f"Some usage of {', '.join(unpriced)} has no price."
    if any(line.cause and line.cause.endswith(GONE) for line in bill.lines):
        yield "Its adjustments follow from a cluster that is no longer stored under its name."


def _positions(reader: Reader) -> dict[str, dict[str, int]]:
    names = {cluster.id: cluster.name for cluster in reader.clusters()}
    positions: dict[str, dict[str, int]] = {}
    for row in reader.execute(select(projections)):
        positions.setdefault(names[row.cluster_id], {})[row.stream] = row.position
    return positions
