"""A month's statement: the stored one if it is closed, and otherwise today's."""

from collections.abc import Iterator, Sequence

from sqlalchemy import exists, select

from history.billing import claims, left_out
from history.billing.adjustments import adjustments
from history.billing.closed import read_bills
from history.billing.lines import Bill, in_order
from history.billing.month_lines import Computation, stored_model
from history.billing.months import parse_month
from history.billing.team_names import asked_names, names_in
from history.db.schema import nodes
from history.pricing.model import UNSHARED, CostModel
from history.queries.core import caveats
from history.queries.core.base import PrunedError, Result, Window, gaps_touching
from history.queries.core.label_guesses import guessed_dates
from history.queries.core.reader import Reader
from history.queries.core.stored import alive_in
from history.queries.core.units import ratio
from history.queries.measures.price_warnings import price_doubts
from history.times import HOUR, from_datetime
from history.usage.holdings import node_labels
from history.wording import counted

#: Begins the note on time that a bill may yet cover.
PROVISIONAL = "The statement is provisional:"


def bill_of(reader: Reader, month: str, *, adjusted: bool = True) -> Bill:
    """Without `adjusted`, an open month has only its own lines and no team's notes, which is quicker."""
    whole = reader.whole()  # a team's share rests on all teams' usage
    model = stored_model(whole)
    month = parse_month(month, model.month_zone)
    bill = read_bills(whole, [month]).get(month) or open_bill(whole, model, month, adjusted=adjusted)
    return (
        bill
        if reader.teams is None
        else bill.only(names_in(stored_model(whole, bill.model_version), reader.teams))
    )


def open_bill(reader: Reader, model: CostModel, month: str, *, adjusted: bool = True) -> Bill:
    try:
        computed = Computation(reader, model, month)
    except PrunedError as error:
        raise PrunedError(f"the cost model cannot be applied to {month}: {error}") from None
    lines, unchecked = adjustments(reader, model, month) if adjusted else ([], [])
    return Bill(
        month,
        computed.window,
        str(model.month_zone),
        model.currency,
        model.version or 0,
        in_order([*computed.lines, *lines]),
        [*_unobserved(reader, computed.window), *_doubts(reader, model, computed), *unchecked],
        team_notes=_team_notes(reader, month, computed) if adjusted else {},
        from_release_2=False,
    )


def _team_notes(reader: Reader, month: str, computed: Computation) -> dict[str, list[str]]:
    notes = claims.notes_by_team(reader, computed.window)
    if of_bills := left_out.notes(reader, month, computed.model.currency):
        notes[UNSHARED] = of_bills  # so that no team reads it
    return notes


def of_teams(reader: Reader, bill: Bill, teams: Sequence[str]) -> Bill:
    """Only these teams' lines, if any are named."""
    return bill.only(asked_names(reader, bill, teams)) if teams else bill


def _unobserved(reader: Reader, window: Window) -> Iterator[str]:
    clusters = [cluster for cluster in reader.clusters() if cluster.first_ns < window.end_ns]
    yield from caveats.of_tables(reader.clusters())
    yield from caveats.unobserved(clusters or reader.clusters(), window)
    if gaps := gaps_touching(reader, clusters, window):
        spans = (window.within(from_datetime(gap.started_at), from_datetime(gap.ended_at)) for gap in gaps)
        hours = ratio(sum(span.end_ns - span.start_ns for span in spans), HOUR, 6)
        yield f"{hours:f} hours were not observed, in {counted(len(gaps), 'gap')}. Pods may be missing there."
        yield from Result([], [], gaps=gaps).remarks()
    yield from caveats.of_kubernetes(reader, clusters, window)
    yield from caveats.held_times(reader, clusters, window)


def _doubts(reader: Reader, model: CostModel, computed: Computation) -> Iterator[str]:
    measured, tariff = computed.measured, computed.tariff
    for cluster, unbilled_ns in sorted(measured.provisional_ns.items()):
        yield (
            f"{PROVISIONAL} no bill covers {ratio(unbilled_ns, HOUR, 2):,f} node-hours "
            f"of cluster {cluster} yet, so those take the model's prices."
        )
    if unpriced := sorted(
        name for name, each in measured.whole.capacity.items() if each.unpriced and name != "pods"
    ):
        yield f"The nodes' {', '.join(unpriced)} lacks a price, wholly or partly: that is not billed."
    if over := sorted(
        {line.resource for line in computed.lines if line.charge == "idle" and (line.cost or 0) < 0}
    ):
        cause = "pods held more than the nodes offered"
        if any(name.startswith("node_label:") for name in tariff.dimensions):
            cause += ", or kept the price of a label that their node has lost"
        yield f"The idle cost of {', '.join(over)} is negative: {cause}."
    yield from price_doubts(reader, tariff)
    yield from guessed_dates(reader, reader.clusters(), computed.window, computed.model.dimensions_to_keep)
    if any(":" in name for name in tariff.dimensions) and _has_unlabelled_nodes(reader, computed.window):
        yield "The labels of some nodes are not known, so no price by label applies to them."


def _has_unlabelled_nodes(reader: Reader, window: Window) -> bool:
    unlabelled = exists().where(alive_in(nodes, window), node_labels.is_(None))
    return any(
        reader.scalars(select(unlabelled.where(nodes.c.cluster_id == cluster.id))).one()
        for cluster in reader.clusters()
    )
