"""Finds on plain Postgres the statements that Citus could not send whole to one cluster's worker.

Citus goes by the conditions that Postgres's planner has put on each table, and a plan shows those.
"""

import contextlib
import re

from sqlalchemy import Engine, event

from history.db.schema import clusters, metadata

_SPREAD = {table.name for table in metadata.tables.values()} - {clusters.name}
_PARTITIONED = tuple(
    f"{table.name}_"
    for table in metadata.tables.values()
    if table.dialect_kwargs.get("postgresql_partition_by")
)
_CONDITIONS = ("Filter", "Index Cond", "Recheck Cond")
_NAMES_CLUSTER = re.compile(r"\(cluster_id = '?\d+'?(::\w+)?\)")
_HAS_PLAN = re.compile(r"\s*\(*(SELECT|WITH|INSERT|UPDATE|DELETE)\b")


def _scans(node):
    """Each spread table that is read, and whether that is for one cluster."""
    table = node.get("Relation Name", "")
    if node["Node Type"] != "ModifyTable" and (table in _SPREAD or table.startswith(_PARTITIONED)):
        yield node["Alias"], any(_NAMES_CLUSTER.search(node.get(each, "")) for each in _CONDITIONS)
    for child in node.get("Plans", ()):
        yield from _scans(child)


@contextlib.contextmanager
def unroutable_statements():
    """Gives a dict that fills with them, each with the tables for which it names no cluster.

    A statement about all clusters names none for any table. Citus runs that another way, so it is left out.
    """
    found, tried = {}, set()

    def explain(connection, cursor, statement, parameters, context, is_many):
        if is_many or statement in tried or not _HAS_PLAN.match(statement):
            return
        tried.add(statement)
        [[plan]] = cursor.connection.execute(f"EXPLAIN (FORMAT JSON) {statement}", parameters).fetchone()
        scans = list(_scans(plan["Plan"]))
        unnamed = sorted({table for table, is_named in scans if not is_named})
        if unnamed and any(is_named for _, is_named in scans):
            found[statement] = unnamed

    event.listen(Engine, "before_cursor_execute", explain)
    try:
        yield found
    finally:
        event.remove(Engine, "before_cursor_execute", explain)
