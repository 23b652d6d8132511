"""The log, the temporal tables, and the views of schema `history`."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None

SQL_FOLDER = Path(__file__).parent.parent / "sql" / revision


def upgrade() -> None:
    op.execute("CREATE SCHEMA IF NOT EXISTS history")
    # The driver's own cursor, because SQLAlchemy would read `%` and `:name` in the files as parameters.
    cursor = op.get_bind().connection.cursor()
    for path in sorted(SQL_FOLDER.glob("*.sql")):
        cursor.execute(path.read_text(encoding="utf-8"))


def downgrade() -> None:
    raise NotImplementedError("There is nothing before this revision: drop the database instead.")
