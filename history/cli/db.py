"""The `db` group. A command module adds to it from its `register`: `db.app.command("name")(function)`."""

import typer

app = typer.Typer(name="db", help="Look after the database.", no_args_is_help=True)
