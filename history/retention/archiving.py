"""Saving a cluster to the lake before it is pruned."""

from collections.abc import Callable

from sqlalchemy import Engine


def archiver(destination: str) -> Callable[[Engine, str], None]:
    from history.lake.archive import archive

    return lambda engine, cluster: archive(engine, cluster, destination)
