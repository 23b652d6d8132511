"""`db upgrade`, `db distribute`, `db url` and `db stop`."""

from typing import Annotated

import typer

from history.cli import db
from history.cli.options.common import Database, DataDir, connect
from history.cli.output import note
from history.wording import counted


def register(app: typer.Typer) -> None:
    for command in (upgrade, distribute, url, stop):
        db.app.command()(command)


def upgrade(database: Database = None, data_dir: DataDir = None) -> None:
    """Create the schema, or bring it up to date."""
    from history.db.migrate import latest_revision
    from history.projections import first_facts, runner

    engine = connect(database, data_dir)
    first_facts.fill_all(engine)  # if an earlier upgrade was stopped
    runner.apply_new_side_rules(engine)
    engine.dispose()
    note(f"The schema is at revision {latest_revision()}.")


def distribute(
    shards: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=1024, help="How many shards share the clusters. By default, 8."),
    ] = None,
    database: Database = None,
    data_dir: DataDir = None,
) -> None:
    """Spread the tables over Citus, by cluster. It is safe to run again."""
    from history.db import citus
    from history.public_sql.install import install, install_without_teams

    spread = citus.distribute(
        connect(database, data_dir), shards, before=install_without_teams, after=install
    )
    state = "are now" if spread.moved_tables else "were already"
    over = f"{counted(spread.shards, 'shard')} on {counted(spread.nodes, 'node')}"
    note(f"The tables {state} spread over {over}.")


def url(database: Database = None, data_dir: DataDir = None) -> None:
    """Print the database's URL, for psql. A private Postgres then stays up until `db stop`."""
    from history.db.connect import external_url, without_password
    from history.db.embedded import PrivatePostgres

    if external := external_url(database, data_dir):
        print(without_password(external))
        return
    engine = connect(None, data_dir)
    server = PrivatePostgres(data_dir)
    server.keep()
    engine.dispose()
    print(server.url)


def stop(data_dir: DataDir = None) -> None:
    """Stop the private Postgres."""
    from history.db.embedded import PrivatePostgres

    stopped = PrivatePostgres(data_dir).stop()
    note("The private Postgres has stopped." if stopped else "The private Postgres was not running.")
