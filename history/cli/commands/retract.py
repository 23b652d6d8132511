"""`imports` and `retract`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from history.cli.options.common import Database, DataDir, OutputFormat, Yes, confirm, connect
from history.cli.options.question_options import asks
from history.cli.output import Format, note, print_rows, printable
from history.cli.query_session import QuerySession
from history.cli.results import print_result
from history.errors import BadInputError
from history.queries.parameters.status import Imports
from history.wording import counted

if TYPE_CHECKING:
    from history.ingest.retraction import Plan, Reach, UsageChange

_RANGE = re.compile(r"\s*([0-9]{1,18})\s*(?:(?:-|\.\.)\s*([0-9]{1,18})\s*)?")
_RETRACTED = "Retracted. The log keeps the facts, and `status --show retractions` who struck them."


def register(app: typer.Typer) -> None:
    app.command()(imports)
    app.command()(retract)


@asks(Imports)
def imports(ask: QuerySession) -> None:
    """List what was imported, followed or pushed: when, from where and by whom."""
    from history.queries.imports import imports

    ask.show(imports, "id kind imported_at imported_by new_events already_stored retracted_at origin")


def retract(
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="An import's id, as `imports` lists it.")
    ] = None,
    position: Annotated[
        str | None,
        typer.Option(
            metavar="N[-M]", help="In place of an import, the events at these positions of the log."
        ),
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="NAME", help="The cluster. It is needed only to tell several apart.")
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the record.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    yes: Yes = False,
    format: OutputFormat = Format.TABLE,
    database: Database = None,
    data_dir: DataDir = None,
) -> None:
    """Strike one import, or events by position. It shows what would change, and asks."""
    from history.billing import cloud_bills
    from history.ingest import retraction

    if (id is None) == (position is None):
        raise BadInputError("Give either an import's id, which `yk-history imports` lists, or --position.")
    span = _span(position) if position is not None else None
    engine = connect(database, data_dir)
    if id and (bill := cloud_bills.find_import(engine, id)):
        note(printable(f"Retracting the bill of {bill.origin} changes these months, in all clusters."))
        print_rows(
            ["month", "account", "before", "after", "currency"], cloud_bills.preview(engine, bill), format
        )
        if _agrees(dry_run, yes):
            cloud_bills.retract(engine, bill, reason)
            note(_RETRACTED)
        return
    plan = (
        retraction.of_positions(engine, cluster, *span)
        if span
        else retraction.of_import(engine, cluster, id or "")
    )
    _show(plan, *retraction.preview(engine, plan), format)
    if not _agrees(dry_run, yes):
        return
    if retraction.retract(engine, plan, reason):
        note(_RETRACTED)
    else:
        note("Retracted. Another process is folding the cluster, and the figures change when it gets there.")


def _agrees(dry_run: bool, yes: bool) -> bool:
    if dry_run:
        note("This was a dry run: nothing was retracted.")
    elif not yes:
        confirm("Retract it?", "Nothing was retracted")
    return not dry_run


def _span(text: str) -> tuple[int, int]:
    found = _RANGE.fullmatch(text)
    if not found:
        raise BadInputError(f"--position takes a number or a range, such as 120 or 120-135, not {text!r}.")
    return int(found[1]), int(found[2] or found[1])


def _show(plan: "Plan", reach: "Reach", changes: "list[UsageChange] | None", format: Format) -> None:
    from history.queries.core import units
    from history.queries.core.base import Result

    going = [counted(reach.events, "event"), counted(reach.dumps, "state dump")]
    going += [counted(reach.listed_nodes, "listed node")] if reach.listed_nodes else []
    going += [counted(reach.side_facts, "Kubernetes or Prometheus fact")] if reach.side_facts else []
    note(printable(f"Retracting {plan.what} takes from cluster {plan.cluster}: {', '.join(going)}."))
    if reach.kept_events:
        note(f"Of its events, {reach.kept_events:,} stay, since another source brought them too.")
    if changes is None:
        note("The tables have stopped at a fact that they cannot store, so the change in usage is not known.")
        return
    changes.sort(key=lambda each: (each.queue or "", each.user or "", units.resource_order(each.resource)))
    columns = ["queue", "user", "resource", "unit", "change"]
    rows = [
        (queue, user, resource, units.unit_of(resource).usage, units.hours(resource, amount))
        for queue, user, resource, amount in changes
    ]
    notes = [] if rows else ["No usage would change."]
    print_result(Result(columns, [dict(zip(columns, row, strict=True)) for row in rows], notes), format)
