"""Spreads the tables over Citus, so that all the rows of one cluster are on one node."""

from collections.abc import Callable
from typing import NamedTuple

import psycopg.errors
from sqlalchemy import Connection, Engine, exc, func, select, text

from history.db import team_schema
from history.db.connect import describe
from history.db.schema import SCHEMA, clusters, metadata, progress
from history.errors import RefusedError, UnavailableError

#: Each shard has a table for each partition, and a cluster never spans two, so many shards only cost.
DEFAULT_SHARDS = 8

_LOCK_TIMEOUT = "30s"
_READERS = text("""
    SELECT DISTINCT grantee::regrole::text FROM pg_class, aclexplode(relacl)
    WHERE oid = 'history.events'::regclass AND privilege_type = 'SELECT' AND grantee NOT IN (0, relowner)
""")
_UNDER_VIEWS = text("""
    SELECT DISTINCT format('%s.%s', used.relnamespace::regnamespace, used.relname)
    FROM pg_rewrite rule
    JOIN pg_class view ON view.oid = rule.ev_class
    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = rule.oid
    JOIN pg_class used ON refclassid = 'pg_class'::regclass AND used.oid = refobjid
    WHERE view.relnamespace::regnamespace::text IN ('history', 'history_store')
        AND used.relnamespace = 'history_store'::regnamespace AND used.relkind IN ('r', 'p')
""")

_Step = Callable[[Connection], None]


class Spread(NamedTuple):
    moved_tables: int
    shards: int
    nodes: int


def distribute(engine: Engine, shards: int | None, *, before: _Step, after: _Step) -> Spread:
    """Spread the tables that are not spread yet, with their rows, in one transaction.

    Citus makes each view again for each table under it, so `before` drops the teams' many views.
    `after` makes all views and functions anew, since those for teams differ on Citus.
    """
    try:
        with engine.begin() as connection:
            connection.execute(text("SET TRANSACTION ISOLATION LEVEL READ COMMITTED"))
            _require_citus(connection)
            _refuse_team_roles(connection)
            moved = _move_tables(connection, shards, before) if _local_tables(connection) else 0
            stored_shards, nodes = _layout(connection)
            if shards not in (None, stored_shards):
                raise RefusedError(
                    f"the tables are already spread over {stored_shards} shards: "
                    "change that with Citus's alter_distributed_table"
                )
            if moved:
                after(connection)
            admit_readers(connection)
            return Spread(moved, stored_shards, nodes)
    except exc.DBAPIError as error:
        if isinstance(error.orig, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected):
            raise RefusedError("the tables are in use, so nothing was moved: stop ingest first") from error
        raise UnavailableError(f"Citus could not spread the tables: {describe(error)}") from error


def spread_new_tables(connection: Connection) -> None:
    """After a migration of a spread database, whose views may rest on no table that is not."""
    if is_enabled(connection) and (local := _local_tables(connection)) and progress.fullname not in local:
        _move_tables(connection, None)


def is_enabled(connection: Connection) -> bool:
    return connection.scalar(select(func.to_regclass("pg_dist_partition"))) is not None


def admit_readers(connection: Connection) -> None:
    """Let the readers of the views read the tables under them, if those are spread.

    Citus rewrites a query on a view as one on its tables, and the workers run that as the reader.
    """
    if not is_enabled(connection):
        return
    _refuse_team_roles(connection)
    roles = ", ".join(connection.scalars(_READERS))
    local = _local_tables(connection)
    tables = ", ".join(name for name in connection.scalars(_UNDER_VIEWS) if name not in local)
    if roles and tables:
        # The driver's own cursor, because SQLAlchemy would read `%` and `:` in a name as parameters.
        cursor = connection.connection.cursor()
        cursor.execute(f"GRANT USAGE ON SCHEMA {SCHEMA} TO {roles}")
        cursor.execute(f"GRANT SELECT ON {tables} TO {roles}")


def _refuse_team_roles(connection: Connection) -> None:
    if roles := team_schema.roles(connection):
        raise RefusedError(
            f"Citus cannot hold the roles {', '.join(roles)} to their teams, since its readers can "
            "read the tables: take their rights with `yk-history db revoke-reader` first"
        )


def _require_citus(connection: Connection) -> None:
    found = connection.execute(
        text("SELECT installed_version FROM pg_available_extensions WHERE name = 'citus'")
    ).first()
    if found is None:
        raise RefusedError("this Postgres has no Citus extension: name a Citus coordinator with --database")
    if found.installed_version is None:
        raise RefusedError(
            "Citus is not enabled in this database: run CREATE EXTENSION citus in it, on every node, "
            "and add the workers with citus_add_node"
        )


def _local_tables(connection: Connection) -> list[str]:
    """Citus may also have metadata for a table that stays on the coordinator: such a one has no group."""
    spread = connection.scalars(
        text(
            "SELECT format('%s.%s', relnamespace::regnamespace, relname) "
            "FROM pg_dist_partition JOIN pg_class ON pg_class.oid = logicalrelid WHERE colocationid <> 0"
        )
    ).all()
    return [name for name in _stored_tables(connection) if name not in spread]


def _stored_tables(connection: Connection) -> list[str]:
    """Between two migrations, some may be missing."""
    stored = text("SELECT name FROM unnest(CAST(:names AS text[])) name WHERE to_regclass(name) IS NOT NULL")
    return list(connection.scalars(stored, {"names": list(metadata.tables)}))


def _move_tables(connection: Connection, shards: int | None, before: _Step | None = None) -> int:
    settings = {
        "lock_timeout": _LOCK_TIMEOUT,
        "statement_timeout": "0",
        # Only then can a transaction give the workers both the tables and the functions that views call.
        "citus.multi_shard_modify_mode": "sequential",
        "citus.shard_count": str(shards or DEFAULT_SHARDS),
        "citus.shard_replication_factor": "1",
    }
    connection.execute(select(*(func.set_config(*item, True) for item in settings.items())))
    connection.execute(text(f"LOCK TABLE {', '.join(_stored_tables(connection))} IN ACCESS EXCLUSIVE MODE"))
    # Of two such commands, the second has waited for the lock and now finds no work.
    names = sorted(_local_tables(connection), key=lambda name: name != progress.fullname)
    if names and before:
        before(connection)
    for name in names:
        if name == clusters.fullname:
            call = "create_reference_table(:name)"
        else:
            call = "create_distributed_table(:name, 'cluster_id', colocate_with => :group)"
        group = "none" if name == progress.fullname else progress.fullname
        connection.execute(text(f"SELECT {call}"), {"name": name, "group": group})
    for name in names:
        connection.execute(text("SELECT truncate_local_data_after_distributing_table(:name)"), {"name": name})
    return len(names)


def _layout(connection: Connection) -> tuple[int, int]:
    shards, nodes = connection.execute(
        text(
            "SELECT count(DISTINCT shardid), count(DISTINCT groupid) "
            "FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) "
            "WHERE logicalrelid = CAST(:name AS regclass)"
        ),
        {"name": progress.fullname},
    ).one()
    return shards, nodes
