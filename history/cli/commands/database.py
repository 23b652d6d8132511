"""`db upgrade`, `db url` and `db stop`."""

import typer

from history.cli import db
from history.cli.options import Database, DataDir, connect
from history.cli.output import note


def register(app: typer.Typer) -> None:
    for command in (upgrade, url, stop):
        db.app.command()(command)


def upgrade(database: Database = None, data_dir: DataDir = None) -> None:
    """Create the schema, or bring it up to date."""
    from history.db.migrate import latest_revision

    connect(database, data_dir).dispose()
    note(f"The schema is at revision {latest_revision()}.")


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
