"""From a name or a key to the pod that it means."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, func, literal, null, select

from history.db import schema
from history.errors import BadInputError, NotFoundError
from history.queries.core.base import Cluster
from history.queries.core.moments import pods_pruned, pruned_note
from history.queries.core.names import Names, did_you_mean, nearest
from history.queries.core.paging import Stored
from history.queries.core.reader import Reader
from history.queries.objects.pod_filters import scope_of
from history.queries.objects.pod_rows import PodRows
from history.times import format_time
from history.usage import endings, holdings
from history.usage.unseen_pods import OF_POD as OF_UNSEEN

_p, _told, _template = schema.pods.c, schema.kubernetes_pods.c, schema.pod_templates.c
DETAILS = {
    **dict(_template["images", "owner_kind", "owner_name", "scheduler"].items()),
    **dict(_told["restart_reason", "disruption", "memory_limit", "later_labels"].items()),
}
OF_PLACE = ("instance_type", "node_labels", "namespace_labels")
TIMES = {"bound_at": _told.scheduled_ns, "finished_at": _told.finished_ns, "deletion_at": _told.deletion_ns}

_MOST_LIVES = 1000
_MOST_LISTED = 5


class Life(NamedTuple):
    cluster: Cluster
    row: Stored

    @property
    def facts(self) -> ColumnElement[bool]:
        """Picks its rows of `pod_facts`."""
        fact = schema.pod_facts.c
        return and_(fact.closed_ns == self.row.closed_ns, fact.pod_id == self.row.pod_id)


def find_pod(
    reader: Reader, cluster_name: str | None, name: str, at_ns: int | None
) -> tuple[Life, list[str]]:
    """The last of that name, and a note on any earlier ones."""
    clusters = reader.clusters(cluster_name)
    lives = [life for cluster in clusters for life in _find(reader, cluster, name, at_ns)]
    if not lives:
        raise _unknown(reader, clusters, name, at_ns)
    lives.sort(key=lambda life: (life.row.first_ns, life.row.pod_id), reverse=True)
    places = dict.fromkeys((life.cluster.name, life.row.namespace) for life in lives)
    if len(places) > 1:
        listed = [f"{space or 'unknown'}/{name} in cluster {its}" for its, space in places]
        raise BadInputError(
            f"{name!r} fits pods in {len(places)} places: give NAMESPACE/NAME, a key or a cluster. "
            f"They are {', '.join(listed[:_MOST_LISTED])}{' and more' * (len(listed) > _MOST_LISTED)}"
        )
    (last, *earlier), notes = lives, []
    if earlier:
        listed = [f"{each.row.key} at {format_time(each.row.first_ns)}" for each in earlier[:_MOST_LISTED]]
        notes.append(
            f"This is the last pod of that name. Give a key or `at` for an earlier one: {', '.join(listed)}"
            f"{' and more' * (len(earlier) > _MOST_LISTED)}."
        )
    return last, notes


def _find(reader: Reader, cluster: Cluster, text: str, at_ns: int | None) -> list[Life]:
    """By its key or Kubernetes's name, or else by the scheduler's name."""
    namespace, slash, name = text.rpartition("/")
    named = select(_told.uid).where(_told.cluster_id == cluster.id, _told.name == name)
    keys = reader.whole().scalars(named.order_by(_told.created_ns.desc()).limit(_MOST_LIVES)).all()
    seen, unseen = (PodRows(scope_of(reader, cluster), None, seen=is_seen) for is_seen in (True, False))

    def read(source: PodRows, *conditions: ColumnElement[bool]) -> Iterator[Life]:
        values, dimensions = source.values, holdings.OF_POD if source.seen else OF_UNSEEN
        details = DETAILS | TIMES | {name: dimensions[name] for name in OF_PLACE}
        details["closed_ns"] = _p.closed_ns if source.seen else literal(-1)
        details["lost_at"] = endings.lost_ns(cluster.id) if source.seen else null()
        query = source.select(0, *conditions).add_columns(*holdings.labelled(details))
        if source.seen:
            query = query.where(~source.pod.superseded)
        if slash:
            query = query.where((values["namespace"] == namespace) | (values["key"] == text))
        if at_ns is not None:
            query = query.where(func.least(values["created_ns"], values["first_ns"]) <= at_ns)
        found = reader.whole().execute(query.order_by(values["first_ns"].desc()).limit(_MOST_LIVES))
        return (Life(cluster, row) for row in found)

    found = [life for each in (seen, unseen) for life in read(each, each.values["key"].in_([text, *keys]))]
    return found or list(read(seen, holdings.pod_name == name))


def _unknown(reader: Reader, clusters: list[Cluster], text: str, at_ns: int | None) -> NotFoundError:
    name = text.rpartition("/")[2]
    when = "" if at_ns is None else f" by {format_time(at_ns)}"
    sentences = [f"no pod has the name or key {text!r}{when}."]
    if near := nearest(name, Names(reader, clusters, "pod").candidates() - {text}):
        sentences.append(did_you_mean(near))
    sentences += [pruned_note(each, "they cannot be found") for each in clusters if pods_pruned(each, 0)]
    return NotFoundError(" ".join(sentences).removesuffix("."))
