"""Renaming and dropping a cluster, to undo a mistake."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, delete, update
from sqlalchemy.exc import IntegrityError

from history.db.schema import clusters, metadata
from history.errors import RefusedError
from history.ingest import lock


@contextmanager
def _alone_with(engine: Engine, name: str) -> Iterator[tuple[Connection, int]]:
    connection = lock.own_connection(engine)
    try:
        cluster_id = lock.find_cluster(connection, name)
        if lock.is_followed(connection, name):
            raise RefusedError(
                f"Cluster {name!r} is being followed, which would bring its name back. Stop that first."
            )
        lock.lock_for_writing(connection, cluster_id, name, 60)
        yield connection, cluster_id
        connection.commit()
    finally:
        lock.release(connection)


def rename_cluster(engine: Engine, name: str, new_name: str) -> None:
    lock.check_name(new_name)
    with _alone_with(engine, name) as (connection, cluster_id):
        try:
            connection.execute(
                update(clusters).where(clusters.c.cluster_id == cluster_id).values(name=new_name)
            )
        except IntegrityError:
            raise RefusedError(f"There is already a cluster {new_name!r}.") from None


def drop_cluster(engine: Engine, name: str) -> None:
    with _alone_with(engine, name) as (connection, cluster_id):
        for table in reversed(metadata.tables.values()):
            connection.execute(delete(table).where(table.c.cluster_id == cluster_id))
