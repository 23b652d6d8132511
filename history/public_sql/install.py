"""The current text of every view and function, which each upgrade installs after its changes to tables.

They are replaced in place, so grants and users' own views on top of them stay.
"""

from functools import cache
from pathlib import Path

from sqlalchemy import Connection, text

from history.db import citus, team_schema
from history.db.definitions import run
from history.db.schema import SCHEMA
from history.public_sql import comments, team_roles, team_views
from history.public_sql.templates import render

FOLDER = Path(__file__).with_name("files")

_PRIVATE = text(f"""
    SELECT 'VIEW', viewname FROM pg_views WHERE schemaname = '{SCHEMA}'
    UNION ALL
    SELECT 'FUNCTION', proname FROM pg_proc WHERE pronamespace = '{SCHEMA}'::regnamespace AND proretset
""")
#: A migration leaves such a function to drop what the views of the release before rest on.
_LEFT_BY_MIGRATIONS = text(f"""
    SELECT proname FROM pg_proc WHERE pronamespace = '{SCHEMA}'::regnamespace
        AND proname ^@ 'after_install_' ORDER BY 1
""")


def install(connection: Connection) -> None:
    install_without_teams(connection)
    run(connection, team_views.scripts(connection, _files("16", "60")))
    admit_teams(connection)


def install_without_teams(connection: Connection) -> None:
    """The teams' schema is dropped, so `install` must follow in the same transaction."""
    # Private ones may change their columns, which replacing forbids. Public ones rest on them meanwhile.
    outdated = connection.execute(_PRIVATE).all()
    for kind, name in outdated:
        connection.execute(text(f"ALTER {kind} {SCHEMA}.{name} RENAME TO outdated_{name}"))
    run(connection, current_text())
    run(connection, comments.scripts(connection))
    team_schema.drop(connection)  # the public views no longer rest on it
    for kind in ("FUNCTION", "VIEW"):
        if names := [f"{SCHEMA}.outdated_{name}" for its_kind, name in outdated if its_kind == kind]:
            connection.execute(text(f"DROP {kind} {', '.join(names)}"))
    for name in (left := connection.scalars(_LEFT_BY_MIGRATIONS).all()):
        run(connection, [f"SELECT {SCHEMA}.{name}()", f"DROP FUNCTION {SCHEMA}.{name}"])
    if left and citus.is_enabled(connection):
        # Citus cannot run a view that was made before a column of one of its tables was dropped.
        install_without_teams(connection)
    citus.admit_readers(connection)  # to the tables that the views have begun to read


def admit_teams(connection: Connection) -> None:
    run(connection, team_roles.scripts(connection, _files("20", "30") + _files("50", "60")))


@cache
def current_text() -> list[str]:
    """The statements of each file, in the order in which they rest on each other."""
    return [render(path) for path in _files()]


def _files(first: str = "00", before: str = "99") -> list[Path]:
    """By number. Teams have a copy of 16 to 59. The public views are the 20s, and functions the 50s."""
    return sorted(path for path in FOLDER.glob("*.sql") if first <= path.name < before)
