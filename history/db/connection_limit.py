"""Writers keep their connections, so a process that cannot have what it needs is refused at its start."""

from collections.abc import Sequence

from sqlalchemy import Engine, text

from history.db import poolers
from history.errors import RefusedError
from history.wording import counted

#: How many clusters of one process read their log back at a time, each on a further connection.
LOG_READERS = 4
#: Two that the followers share, and three for upkeep.
_SPARE = 5
_LIMIT = text("""
    SELECT CASE WHEN rolsuper THEN current_setting('max_connections')::integer ELSE least(
        current_setting('max_connections')::integer
            - current_setting('superuser_reserved_connections')::integer,
        nullif(datconnlimit, -1), nullif(rolconnlimit, -1)
    ) END
    FROM pg_roles, pg_database WHERE rolname = session_user AND datname = current_database()
""")


def connections_needed(sources: Sequence[str]) -> int:
    """`sources` has the cluster of each one that is followed. A cluster's tables take one more."""
    clusters = len(set(sources))
    return len(sources) + clusters + min(clusters, LOG_READERS) + _SPARE if sources else 0


def require_connections(engine: Engine, sources: Sequence[str]) -> None:
    with engine.connect() as connection:
        poolers.require_own_session(connection)
        allowed = connection.execute(_LIMIT).scalar_one()
    if (needed := connections_needed(sources)) > allowed:
        raise RefusedError(
            f"Following {counted(len(sources), 'source')} of {counted(len(set(sources)), 'cluster')} takes "
            f"up to {needed} connections, and Postgres allows {allowed}. Raise max_connections, or the "
            "CONNECTION LIMIT of the database or role."
        )
