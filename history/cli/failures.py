"""Turns the errors that a user can act on into one line."""

import re
import sys

from history.errors import HistoryError

_PASSWORDS = re.compile(r"(://[^/:@\s]*:)\S*(?=@)|(password=)[^&\s]+", re.IGNORECASE)


def explain(error: BaseException) -> str | None:
    """The line to print, or None for a bug, which deserves its traceback."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, HistoryError):
        message = str(error)
    elif isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    elif "psycopg" in sys.modules:
        from history.db.connect import DATABASE_ERRORS, describe

        if not isinstance(error, DATABASE_ERRORS):
            return None
        message = f"database: {describe(error)}"
    else:
        return None
    return _PASSWORDS.sub(r"\1\2***", message)
