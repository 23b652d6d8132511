"""Runs a user's SQL so that it can only read.

The text is always one query behind a cursor, in a read-only transaction that is rolled back, on a
connection that is then closed. That leaves functions whose effects no transaction undoes. Those that any
role may call are refused by name, and a superuser's query runs without the right to the others.
"""

import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, cast

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.sql import SQL, Identifier, Literal
from sqlalchemy import Engine

from history.db.connect import describe
from history.errors import BadInputError, RefusedError, UnavailableError
from history.queries.core.base import Row, check_text
from history.queries.core.reader import TimeLimitError, transaction_settings
from history.wording import counted

Session = psycopg.Connection[tuple[Any, ...]]
Parameters = Sequence[Any] | Mapping[str, Any]

_ROWS_A_FETCH = 2000
_CAVEATS = "SELECT caveat FROM history.clusters WHERE NOT is_current ORDER BY cluster"
_READER = Identifier("pg_read_all_data")
_ONLY_QUERIES = "`sql` only reads, and takes one query: SELECT, WITH, VALUES or TABLE"
_PLACEHOLDER = re.compile(r"%(?:(?P<percent>%)|(?P<value>(?:\((?P<name>[^)]+)\))?s))?")
# Those from query_to_xml on run SQL from a string, and U&"…" spells a name in escapes: both hide a call.
_REFUSED = re.compile(
    r"\b(?:pg_(?:try_)?advisory_\w+|pg_(?:terminate|cancel)_backend|pg_logical_emit_message|set_config"
    r"|pg_\w+_replication_slot\w*|pg_logical_slot_\w+|lo_export|pg_file_\w+|pg_stat_reset\w*|pg_reload_conf"
    r"|pg_promote|pg_switch_wal|pg_create_restore_point|pg_backup_\w+|pg_wal_replay_\w+|pg_rotate_logfile"
    r"|query_to_xml\w*|ts_stat|ts_rewrite|dblink\w*|crosstab\d?|connectby|xpath_table"
    r"|(?:master_)?run_(?:command_)?on_\w+)\b|\b(?P<escapes>u)(?=&\")",
    re.IGNORECASE,
)


@contextmanager
def run_sql(
    engine: Engine,
    text: str,
    parameters: Parameters | None = None,
    *,
    time_limit_seconds: float | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Iterator[tuple[list[str], Iterator[Row]]]:
    """Gives the query's columns, and its rows as they arrive. A repeated column name gets a number.

    `parameters` are the values of its `%s` or `%(name)s`. They go to the server apart from the text.
    `warn` gets each distinct warning, such as that an answer touches a gap or that the tables are partial.
    """
    check_text(query=text)
    warn = cache(warn)
    if not text.strip():
        raise BadInputError(f"the query is empty: {_ONLY_QUERIES}")
    text, values = (text, []) if parameters is None else _numbered(text, parameters)
    settings = transaction_settings(time_limit_seconds)
    settings |= {"search_path": "history, public", "cursor_tuple_fraction": "1"}
    with engine.connect() as connection:
        session = cast(Session, connection.connection.driver_connection)
        _pass_on_warnings(session, warn)
        try:
            columns, cursor = _open(session, text, values, settings)
            with cursor:
                # A view cannot warn, as a function does, and any cluster may be in the answer.
                for (caveat,) in session.execute(_CAVEATS):
                    warn(caveat)
                yield columns, (dict(zip(columns, row, strict=True)) for row in cursor)
        except psycopg.Error as error:
            raise _explained(error, time_limit_seconds) from error
        finally:
            _discard(session)
            connection.invalidate()


def _numbered(text: str, parameters: Parameters) -> tuple[str, list[Any]]:
    """The query with Postgres's own placeholders, `$1` and so on, and their values in that order.

    psycopg would do this unseen, but the checks below must read the very text that the server gets.
    """
    if isinstance(parameters, str | bytes) or not isinstance(parameters, Sequence | Mapping):
        raise BadInputError("the parameters must be a list or a tuple for %s, or a mapping for %(name)s")
    given: Mapping[Any, Any] = parameters if isinstance(parameters, Mapping) else dict(enumerate(parameters))
    numbers: dict[str | int, int] = {}

    def numbered(match: re.Match[str]) -> str:
        if match["percent"]:
            return "%"
        if not match["value"]:
            raise BadInputError("in a query with parameters, write a value as %s or %(name)s, and % as %%")
        if (key := match["name"] or len(numbers)) not in given:
            raise BadInputError(
                f"the parameters have no value for {match[0]}, at character {match.start() + 1}"
            )
        return f"${numbers.setdefault(key, len(numbers) + 1)}"

    text = _PLACEHOLDER.sub(numbered, text)
    if isinstance(parameters, Sequence) and len(parameters) > len(numbers):
        raise BadInputError(
            f"the query has {counted(len(numbers), 'placeholder')} "
            f"for {counted(len(parameters), 'parameter')}"
        )
    values = [given[key] for key in numbers]
    for value in values:
        check_text(
            parameter=[
                each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
            ]
        )
    return text, values


def _open(
    session: Session, text: str, values: list[Any], settings: dict[str, str]
) -> tuple[list[str], psycopg.ServerCursor[Any]]:
    # On Citus, one statement can be several on the workers, and only this gives them one snapshot.
    session.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    superuser, replica, citus = session.execute(
        "SELECT current_setting('is_superuser')::boolean, pg_is_in_recovery(),"
        " EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')"
    ).fetchall()[0]
    # Citus logs in to its workers as the current role, which a role without a login cannot do.
    demote = superuser and not citus
    _restrict(session, settings)
    if demote:
        session.execute(SQL("SET LOCAL ROLE {}").format(_READER))
    _refuse_calls(session, text, values)
    # Postgres takes nothing but a single query here, and runs none of it before the first fetch.
    cursor = _declare(session, text, values)
    described = cursor.description or []
    columns = _distinct([column.name for column in described])
    if demote and described and not replica:
        cursor.close()
        inputs = _parameter_types(session, text, values)  # while the query's search path holds
        session.rollback()
        call = _confine(session, text, inputs, [column.type_code for column in described])
        _restrict(session, settings)
        cursor = _declare(session, call, values)
    return columns, cursor


def _pass_on_warnings(session: Session, warn: Callable[[str], None]) -> None:
    def handle(notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            warn(notice.message_primary or "")

    session.add_notice_handler(handle)


def _refuse_calls(session: Session, text: str, values: list[Any]) -> None:
    """Refuse a query that uses one of the refused functions, but not one that only has such a word in it.

    The server's own parser tells which. It is given the text with each of these names misspelt, and runs
    none of it: a string, a comment or an alias is as good as before, while a call no longer resolves.
    """
    if not (words := [match[0].lower() for match in _REFUSED.finditer(text)]):
        return
    known = session.execute("SELECT proname::text FROM pg_proc WHERE proname = ANY (%s)", (words,))
    functions, mark = {name for (name,) in known}, f"_{secrets.token_hex(6)}"

    def misspelt(match: re.Match[str]) -> str:
        return match[0] + mark * bool(match["escapes"] or match[0].lower() in functions)

    try:
        _declare(session, _REFUSED.sub(misspelt, text), values).close()
    except psycopg.Error as error:
        if found := re.search(rf"(\w+){mark}", error.diag.message_primary or ""):
            name = found[1] if found[1].lower() in functions else 'a name in escapes, U&"…"'
            raise RefusedError(f"`sql` only reads, so it refuses {name}") from None
        raise


def _restrict(session: Session, settings: dict[str, str]) -> None:
    session.execute("SET TRANSACTION READ ONLY")
    for name, value in settings.items():
        session.execute("SELECT set_config(%s, %s, true)", (name, value))


def _declare(session: Session, query: str, values: list[Any]) -> psycopg.ServerCursor[Any]:
    cursor = psycopg.RawServerCursor(session, "answer", scrollable=False)
    cursor.itersize = _ROWS_A_FETCH
    try:
        cursor.execute(query.encode(), values or None)
    except BaseException:
        cursor.close()
        raise
    return cursor


def _confine(session: Session, text: str, input_types: Sequence[int], types: Sequence[int]) -> str:
    """Put the query in a function that runs as a reader, and return the query that calls it.

    A query could undo SET ROLE, but nothing can change the role inside a SECURITY DEFINER function. The
    function is temporary and never committed.
    """
    inputs = _type_names(session, input_types)
    outputs = [f"column_{index} {name}" for index, name in enumerate(_type_names(session, types))]
    session.execute("SET TRANSACTION READ WRITE; SET LOCAL check_function_bodies = off")
    session.execute(
        SQL(
            "CREATE FUNCTION pg_temp.answer({}) RETURNS TABLE ({}) LANGUAGE sql STABLE SECURITY DEFINER"
            " AS {}; ALTER FUNCTION pg_temp.answer OWNER TO {}"
        ).format(SQL(", ".join(inputs)), SQL(", ".join(outputs)), Literal(text), _READER)
    )
    # In a select list, the function hands over each row as it comes.
    arguments = ", ".join(f"${number}" for number, _ in enumerate(inputs, 1))
    call = f"SELECT pg_temp.answer({arguments}) AS answer"
    return call if len(types) == 1 else f"SELECT (answer).* FROM ({call} OFFSET 0) AS answers"


def _parameter_types(session: Session, text: str, values: list[Any]) -> list[int]:
    """The type that the server takes each value for. That of a string depends on where the query uses it."""
    transformer = Transformer(session)
    transformer.dump_sequence(values, [PyFormat.AUTO] * len(values))
    prepared = session.pgconn.prepare(b"", text.encode(), transformer.types)
    if prepared.status != psycopg.pq.ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(prepared)
    described = session.pgconn.describe_prepared(b"")
    return [described.param_type(index) for index in range(described.nparams)]


def _type_names(session: Session, types: Sequence[int]) -> list[str]:
    return [
        name for (name,) in session.execute("SELECT format_type(unnest(%s::oid[]), NULL)", (list(types),))
    ]


def _discard(session: Session) -> None:
    with suppress(psycopg.Error):
        session.rollback()


def _distinct(names: Sequence[str]) -> list[str]:
    """`id, id` becomes `id, id_2`, so that a row can be an object."""
    columns: list[str] = []
    for name in names:
        column, number = name, 1
        while column in columns or (number > 1 and column in names):
            number += 1
            column = f"{name}_{number}"
        columns.append(column)
    return columns


def _explained(error: psycopg.Error, time_limit_seconds: float | None) -> Exception:
    message, errors = describe(error), psycopg.errors
    if isinstance(error, errors.QueryCanceled) and time_limit_seconds:
        return TimeLimitError(f"the query took longer than its limit of {time_limit_seconds:g} s")
    if isinstance(error, errors.ReadOnlySqlTransaction | errors.InsufficientPrivilege):
        return RefusedError(f"{message} (`sql` only reads)")
    if isinstance(error, errors.SyntaxError | errors.FeatureNotSupported | errors.InvalidCursorDefinition):
        return BadInputError(f"{message} ({_ONLY_QUERIES})")
    if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08")[:2] in ("08", "53", "57"):
        return UnavailableError(f"the database could not finish the query: {message}")
    return BadInputError(f"the query failed: {message}")
