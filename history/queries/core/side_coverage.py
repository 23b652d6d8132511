"""What Kubernetes and Prometheus may not have told of a window: their followers' lag, and their gaps."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import exists, func, select

from history.db.schema import kubernetes_pods, pods, side_followers, side_gaps
from history.log.side_streams import SIDE_STREAMS
from history.log.storage.streams import KUBERNETES, PROMETHEUS
from history.queries.core.base import Cluster, Window
from history.queries.core.reader import Reader
from history.times import HOUR, MINUTE, SECOND, format_time, from_datetime
from history.wording import counted

#: A follower that works is up to this far behind the scheduler's. Prometheus is asked only now and then.
_USUAL_LAG_NS = {KUBERNETES: 5 * MINUTE, PROMETHEUS: 2 * HOUR}


class Lag(NamedTuple):
    """A side source that is failing, far behind, or no longer followed."""

    cluster: Cluster
    source: str
    current_ns: int  # all that it had by then is stored. 0 if it has never been read whole
    is_failing: bool

    def __str__(self) -> str:
        until = format_time(self.current_ns - self.current_ns % SECOND)
        read = f"has been read only until {until}" if self.current_ns else "has never been read whole"
        why = ", and `status` shows its error" * self.is_failing
        return f"{self.source.title()} of cluster {self.cluster.name} {read}{why}."


def lags(
    reader: Reader, clusters: Sequence[Cluster], window: Window, sources: Collection[str] = SIDE_STREAMS
) -> Iterator[Lag]:
    """Those that have not reached the end of what the scheduler has told of a window."""
    by_id, table = {each.id: each for each in clusters if not each.observed(window).empty}, side_followers.c
    query = select(side_followers).where(table.cluster_id.in_(by_id), table.source.in_(sources))
    for row in reader.whole().execute(query.order_by(table.cluster_id, table.source)):
        cluster, current_ns = by_id[row.cluster_id], from_datetime(row.current_at) if row.current_at else 0
        usual_ns = 0 if row.error else _USUAL_LAG_NS[row.source]
        if current_ns < min(window.end_ns, cluster.observed_ns - usual_ns):
            yield Lag(cluster, row.source, current_ns, bool(row.error))


def notes(
    reader: Reader, clusters: Sequence[Cluster], window: Window, sources: Collection[str] = SIDE_STREAMS
) -> Iterator[str]:
    yield from map(str, lags(reader, clusters, window, sources))
    names, gap = {cluster.id: cluster.name for cluster in clusters}, side_gaps.c
    touched = (gap.start_ns < window.end_ns, gap.end_ns > window.start_ns)
    query = select(gap.cluster_id, gap.stream, func.min(gap.start_ns), func.max(gap.end_ns))
    query = query.where(gap.cluster_id.in_(names), gap.stream.in_(sources), *touched)
    for id, stream, *ends_ns in sorted(
        map(tuple, reader.execute(query.group_by(gap.cluster_id, gap.stream)))
    ):
        start, end = (format_time(ns - ns % SECOND) for ns in ends_ns)
        yield (
            f"{stream.title()} of cluster {names[id]} has gaps between {start} and {end}, which "
            f"`status --show {stream}-gaps` lists."
        )


def doubts(reader: Reader, clusters: Sequence[Cluster], window: Window) -> Iterator[str]:
    """For what makes a window final. Files have no lag, so it also looks for pods after their last."""
    yield from notes(reader, clusters, window)
    lagging = {lag.cluster for lag in lags(reader, clusters, window, [KUBERNETES])}
    told, pod = kubernetes_pods.c, pods.c
    for cluster in (each for each in clusters if each not in lagging):
        newest_ns = reader.scalars(
            select(func.max(told.created_ns)).where(told.cluster_id == cluster.id)
        ).one()
        if newest_ns is None:
            continue
        since_ns = max(newest_ns + _USUAL_LAG_NS[KUBERNETES], window.start_ns)
        later = select(func.count()).where(
            *(pod.cluster_id == cluster.id, pod.app_id.is_not(None), ~pod.superseded),
            *(pod.closed_ns >= since_ns, pod.first_ns >= since_ns, pod.first_ns < window.end_ns),
            ~exists().where(told.cluster_id == cluster.id, told.uid == pod.key),
        )
        if count := reader.scalars(later).one():
            yield (
                f"Kubernetes has told of no pod of cluster {cluster.name} that was created after "
                f"{format_time(newest_ns)}, so its labels are missing for {counted(count, 'later pod')}."
            )
