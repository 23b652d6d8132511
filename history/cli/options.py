"""Options that several commands share. The comment on each gives the default to declare."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from history.cli.output import Format

if TYPE_CHECKING:
    from sqlalchemy import Engine

DEFAULT_CLUSTER = "default"

_TIME = "RFC 3339, a date, epoch seconds to nanoseconds, 7d, yesterday, last-month."

Database = Annotated[  # None
    str | None,
    typer.Option(
        "--database",
        envvar="YKH_DATABASE_URL",
        metavar="URL",
        help="The Postgres to use (YKH_DATABASE_URL). Without it, a private one runs under --data-dir.",
    ),
]
DataDir = Annotated[  # None
    Path | None,
    typer.Option(
        "--data-dir",
        metavar="DIR",
        help="Where the private Postgres keeps its files. By default, in your user's data folder.",
    ),
]
WriteCluster = Annotated[  # DEFAULT_CLUSTER
    str, typer.Option("--cluster", metavar="NAME", help="The cluster whose history is written.")
]
ReadCluster = Annotated[  # None
    str | None, typer.Option("--cluster", metavar="NAME", help="Only this cluster. By default, all.")
]
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the rows.")]  # Format.TABLE
From = Annotated[  # None
    str | None, typer.Option("--from", metavar="TIME", help=f"The start of the window: {_TIME}")
]
To = Annotated[  # None
    str | None, typer.Option("--to", metavar="TIME", help="The end of the window, which it leaves out.")
]
At = Annotated[  # None
    str | None, typer.Option("--at", metavar="TIME", help=f"Answer as of this moment: {_TIME}")
]
Zone = Annotated[  # "UTC"
    str,
    typer.Option("--tz", metavar="ZONE", help="The time zone of dates and periods: Europe/London, +05:45."),
]
Step = Annotated[  # None
    str | None,
    typer.Option("--step", metavar="STEP", help="Cut the window into periods: 15m, hour, day, week, month."),
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]  # False


def connect(database: str | None, data_dir: Path | None, *, upgrade: bool = True) -> "Engine":
    """The engine that --database and --data-dir name. Python disposes of it at the latest on exit."""
    from history.db.connect import open_engine

    return open_engine(database, data_dir, upgrade=upgrade)
