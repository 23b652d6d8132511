"""What a team sees, as a schema of its own that statements are redirected to.

`history_team` has a view for each table, by the rules in `sql/teams/`, and on those a second copy of every
view and function. A table without a rule refuses to be read. What everyone else reads is not touched.
"""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Boolean, Connection, Join, Select, case, literal_column, select, text

from history.db import holdings, schema
from history.db.described_events import described_events
from history.db.schema import SCHEMA, billing
from history.db.templates import WHOLE, as_text, render
from history.dimensions import DIMENSIONS
from si_events.names import Detail, EventType

TEAM_SCHEMA = "history_team"
#: The copy of `history.usage` is `history_team.public_usage`.
PUBLIC_PREFIX = "public_"
#: Holds a reader's teams as a JSON array.
TEAMS_SETTING = "history.teams"
#: What a preemptor is called that the viewer may not see.
ANOTHER_TEAM = "another team"

_RULES = Path(__file__).with_name("sql") / "teams"
_NAMES = re.compile(
    r"(?P<message>(?:RAISE \w+|HINT =) '[^']*')"
    rf"|(?<![\w\".]){SCHEMA}\.(?P<table>\w+\.)?|(?<![\w\".])(?P<public>history\.)"
)
_WITHOUT_RULE = text(f"""
    SELECT quote_ident(relname), quote_literal(relname), string_agg(
        format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum
    )
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
    WHERE relnamespace = '{SCHEMA}'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
        AND to_regclass(format('{TEAM_SCHEMA}.%I', relname)) IS NULL
    GROUP BY relname
""")


def redirected(statement: str) -> str:
    """The same SQL on the team's schema. Only a schema's name in quotes, `WHOLE`, stays as it is."""
    for lookup in _lookups():
        statement = lookup.sub(f"JOIN {WHOLE}.", statement)

    def name(match: re.Match[str]) -> str:
        return match["message"] or match["table"] or f"{TEAM_SCHEMA}.{PUBLIC_PREFIX * bool(match['public'])}"

    return _NAMES.sub(name, statement)


def is_installed(connection: Connection) -> bool:
    return bool(connection.scalar(text(f"SELECT to_regnamespace('{TEAM_SCHEMA}') IS NOT NULL")))


def drop(connection: Connection) -> None:
    connection.execute(
        text(f"SET LOCAL client_min_messages = warning; DROP SCHEMA IF EXISTS {TEAM_SCHEMA} CASCADE")
    )


def scripts(connection: Connection, definitions: list[Path]) -> Iterator[str]:
    """What makes the schema. Each script must have run before the next is asked for."""
    yield f"CREATE SCHEMA {TEAM_SCHEMA}"
    for path in sorted(_RULES.glob("*.sql")):
        yield render(path, **_FOR_RULES)
    for table, name, columns in connection.execute(_WITHOUT_RULE).all():
        refusal = f"{TEAM_SCHEMA}.refuse({name}) AS ({columns})"
        yield f"CREATE VIEW {TEAM_SCHEMA}.{table} AS SELECT * FROM {refusal}"
    for path in definitions:
        yield redirected(render(path, for_team=True))


@cache
def _lookups() -> list[re.Pattern[str]]:
    """The joins that look up what describes a pod: what a team's pod refers to is the team's.

    Asking each such table's rule again would find the same rows, at many times the cost.
    """
    found, source = [], holdings.joined()
    while isinstance(source, Join):
        rest = re.escape(f"ON {as_text(source.onclause)}")
        found.append(re.compile(rf"JOIN {SCHEMA}\.(?=\w+ (?:AS \w+ )?{rest}(?!\w| OR))"))
        source = source.left
    return found


def _columns(table: str, alias: str, **changed: str) -> str:
    """A table's columns, with expressions in the place of some."""
    tables = schema.metadata.tables | billing.metadata.tables | described_events.metadata.tables
    names = tables[f"{SCHEMA}.{table}"].c.keys()
    assert changed.keys() <= set(names), changed
    return ", ".join(f"{changed.get(name, f'{alias}.{name}')} AS {name}" for name in names)


def _pods_with_dimensions() -> Select[Any]:
    """The dimensions are named `of_queue` and so on, since `pods` has columns of some of their names.

    The dear ones are null unless a rule names them.
    """
    values = dict(holdings.OF_POD)
    for name in ("workload", *(each.column for each in DIMENSIONS if each.keyed)):
        is_named = literal_column(f"(SELECT '{name}' = ANY (({TEAM_SCHEMA}.model()).named))", Boolean)
        values[name] = case((is_named, values[name]))
    dimensions = holdings.labelled({f"of_{name}": value for name, value in values.items()})
    return select(schema.pods, *dimensions).select_from(holdings.joined())


_FOR_RULES: dict[str, Any] = {
    "columns": _columns,
    "pods_with_dimensions": _pods_with_dimensions,
    "labels_at": lambda at_ns: as_text(holdings.labels_at(schema.namespaces, literal_column(at_ns))),
    "teams_setting": TEAMS_SETTING,
    "another_team": ANOTHER_TEAM,
    "open_ns": schema.OPEN_NS,
    "grains": schema.GRAINS_NS,
    "types": EventType,
    "details": Detail,
}
