"""A scope's filters as conditions on the tables of objects, which fit if one of their pods does."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, FromClause, and_, exists, false, or_, select, true

from history.db.bulk import is_among
from history.db.schema import applications, nodes, pod_facts, pods
from history.dimensions import CLUSTER, dimension_of
from history.queries.core.base import Cluster, Window
from history.queries.core.reader import Reader
from history.queries.measures.scope import Filters, Grouping, Scope
from history.usage import event_owners, holdings, spans
from history.usage.keys import LOOKUPS, POD_ROW, SMALL_KEY_OF


def scope_of(reader: Reader, cluster: Cluster, filters: Filters | None = None) -> Scope:
    """Without filters, it still holds a team to its own pods."""
    return Scope(reader, cluster, Grouping.of((), filters))


def chosen(reader: Reader, clusters: Sequence[Cluster], filters: Filters | None) -> list[Cluster]:
    """Those that a filter by `cluster` leaves."""
    allowed = Grouping.of((), filters).clusters(reader, None)
    return [each for each in clusters if each in allowed]


def fits_pod(scope: Scope, since_ns: int = 0) -> ColumnElement[bool]:
    """For a row of `pods`, that closed since a moment."""
    if not scope.has_filters:
        return true()
    fact = _facts(scope, since_ns).c
    return exists().where(*(fact[name] == pods.c[name] for name in POD_ROW))


def fitting_pods(scope: Scope, since_ns: int, wanted: Filters) -> FromClause:
    """The rows of `pods` for which `fits_pod` holds, as a join that `holdings.joined` makes before others.

    `wanted` has values for some of the columns that the small keys of the facts lead to.
    """
    if not scope.has_filters and not wanted:
        return pods
    facts = _facts(scope, since_ns)
    conditions = [facts.c[name] == pods.c[name] for name in POD_ROW]
    for small in dict.fromkeys(SMALL_KEY_OF[column] for column in wanted):
        lookup = LOOKUPS[small]
        tests = (value.in_(wanted[name]) for name, value in lookup.values.items() if name in wanted)
        # Given the keys themselves, Postgres knows how rare they are.
        small_keys = scope.execute(lookup.rows(scope.cluster.id).where(*tests)).scalars()
        conditions.append(is_among(facts.c[small], small_keys))
    return pods.join(facts, and_(*conditions))


def fits_application(scope: Scope) -> ColumnElement[bool]:
    """Pods that the scheduler never saw count too. An application without any has a key of its own."""
    if not scope.has_filters:
        return true()
    if scope.needs_pods:
        return applications.c.serial.in_(select(_facts(scope, 0).c.app_serial))
    keyed = spans.of_applications(scope.cluster.observed_ns)
    rows = scope.matching(select(keyed).where(keyed.c.cluster_id == scope.cluster.id))
    return applications.c.serial.in_(select(rows.c.app_serial))


def fits_event(scope: Scope, event: Any) -> ColumnElement[bool]:
    """An event goes by its pod, or else by its application. One that has neither fits no filter."""
    return event_owners.is_about(
        event,
        scope.cluster.id,
        pods,
        fits_pod(scope),
        applications,
        fits_application(scope),
        otherwise=false(),
    )


def node_conditions(
    reader: Reader, cluster: Cluster, filters: Filters | None, window: Window
) -> Iterator[ColumnElement[bool]]:
    """For a row of `nodes`. A dimension that a node lacks goes by the pods that ran on it in the window."""
    given = {name: values for name, values in Grouping.of((), filters).filters.items() if name != CLUSTER}
    own = {name: values for name, values in given.items() if dimension_of(name).of_nodes}
    of_node = holdings.OF_NODE | {
        "node_labels": holdings.node_labels_at(window.end_ns - 1),
        "pool": holdings.pool_at(cluster.id, window.end_ns - 1),
    }
    yield from scope_of(reader.whole(), cluster, own).conditions(of_node)
    if own != given:
        cluster.require("pods", window.start_ns, "a filter by the nodes' pods")
        scope = scope_of(reader, cluster, {name: given[name] for name in given.keys() - own.keys()})
        held = (
            ruled.matching(spans.held_at_once(cluster.id, part.start_ns, part.end_ns), part.start_ns)
            for ruled, part in scope.by_rules(window.within(0, cluster.observed_ns + 1))
        )
        yield or_(*(nodes.c.serial.in_(select(rows.c.node_serial)) for rows in held))


def _facts(scope: Scope, since_ns: int) -> FromClause:
    last_ns = spans.last_moment(scope.cluster.observed_ns).label("last_ns")
    rows = spans.facts(scope.cluster.id, last_ns).where(pod_facts.c.closed_ns >= since_ns)
    return scope.matching(rows, since_ns)


def has_pods(reader: Reader, cluster: Cluster) -> bool:
    """Whether the reader has had any there: a team may have none in most clusters."""
    keyed = spans.of_applications(cluster.observed_ns)
    rows = scope_of(reader, cluster).matching(select(keyed).where(keyed.c.cluster_id == cluster.id))
    return reader.whole().execute(select(rows.c.key_id).limit(1)).first() is not None
