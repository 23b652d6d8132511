"""`billing import`."""

from typing import Annotated

import typer

from history.cli.options.common import Database, DataDir, OutputFormat, connect
from history.cli.output import Format, note, print_rows, printable
from history.wording import counted

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="FOCUS exports as CSV or Parquet: files, folders or s3://BUCKET/PREFIX. Give all of a month's.",
        show_default=False,
    ),
]


def import_(
    files: Files, format: OutputFormat = Format.TABLE, database: Database = None, data_dir: DataDir = None
) -> None:
    """Store cloud bills, which then say what the nodes cost. A newer export replaces an older one."""
    from history.billing.cloud_bills import import_bills

    engine = connect(database, data_dir)
    try:
        done = import_bills(engine, files)
    finally:
        engine.dispose()
    for remark in done.notes:
        note(printable(remark))
    if format != Format.TABLE:
        row = {name: value for name, value in vars(done).items() if name != "notes"}
        print_rows(list(row), [row], format)
        return
    left_out = ", ".join(f"{category} {cost:,f}" for category, cost in done.left_out.items() if cost)
    for line in (
        f"Read {counted(done.files, 'file')} with {counted(done.rows, 'row')} for {', '.join(done.months)}: "
        f"{done.billed:,f} {done.currency}, of which {done.machines:,f} is for machines.",
        *[f"No machine's, and so left out: {left_out}."] * bool(left_out),
        f"Stored as import {done.id}." if done.id else "Nothing was new.",
    ):
        print(printable(line))
    if done.nodes:
        note(
            f"The bills match {counted(done.nodes, 'node')}. `billing reconcile {done.months[-1]}` has more."
        )
    else:
        note("No node matches yet. Those that Kubernetes tells of later will, by their providerID.")
