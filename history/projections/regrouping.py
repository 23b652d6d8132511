"""Summing a cluster's usage again, when a cost model names a dimension that its totals lack."""

from sqlalchemy import Connection

from history.db import kept_dimensions
from history.projections import summaries, totals
from history.projections.checkpoints import PrunedUsage, read_parts
from history.projections.progress import Progress, save_progress


def keep_named_dimensions(connection: Connection, cluster_id: int, progress: Progress) -> None:
    """The cluster's lock must be held. The sums of pruned pods stay as they are, without the new ones."""
    if not (missing := kept_dimensions.missing(connection, cluster_id)):
        return
    known_from_ns = progress.pods_from_ns if progress.pods_from_ns > (progress.first_ns or 0) else 0
    kept_dimensions.add(connection, cluster_id, dict.fromkeys(missing, known_from_ns))
    summaries.outdate(connection, cluster_id, [0])
    if progress.rolled_until_ns:
        totals.unroll(connection, cluster_id, 0)
        for _, _, usage in read_parts(connection, cluster_id, "usage", PrunedUsage):
            totals.add(connection, cluster_id, usage.rates())
        totals.roll(connection, cluster_id, 0, progress.rolled_until_ns)
        progress.generation += 1
        save_progress(connection, cluster_id, progress)
