"""One module for each family of commands, found by its presence here.

A module defines `register(app: typer.Typer) -> None`. Every module is imported for `--help` and for
shell completion, so it imports the database and the web stack inside its functions only.
"""
