"""The private Postgres that serves when no database is named."""

from history.db.embedded.programs import OLDEST_MAJOR
from history.db.embedded.server import PrivatePostgres

__all__ = ["OLDEST_MAJOR", "PrivatePostgres"]
