"""The list of pods: requests, allocations, placeholders, other schedulers' pods, and unseen ones."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, func, or_, select

from history.columns.objects import POD
from history.db import schema
from history.db.schema import unseen_facts
from history.queries.core import stored
from history.queries.core.base import Cluster, Result, Row, Subject, Window
from history.queries.core.identity import Found, find
from history.queries.core.moments import (
    observed_until,
    pods_pruned,
    pruned_note,
    span_of,
    window_in,
)
from history.queries.core.paging import Page, Query
from history.queries.core.question import answers
from history.queries.core.reader import Reader
from history.queries.objects.pod_filters import chosen, scope_of
from history.queries.objects.pod_rows import PodRows, pod_row
from history.queries.objects.search_text import SearchText
from history.queries.parameters.lists import POD_SORTS, Pods
from history.usage import holdings, unseen_pods

_p = schema.pods.c


@answers(Pods)
def pods(reader: Reader, asked: Pods) -> Result:
    """At a moment, a pod has that moment's state and size. `name` fits its name or its key."""
    page = Page(asked.sort, asked.limit, asked.after)
    sorted_by = page.sorted_by(POD_SORTS)
    cluster, span = asked.cluster, span_of(asked.at_ns, asked.from_ns, asked.to_ns)
    clusters, owners = reader.clusters(cluster), dict[str, Found]()
    for id, kind, column in (
        (asked.application, "application", "app_id"),
        (asked.node, "node", "node_id"),
        (asked.preempted_by, "application", "preemptor_id"),
    ):
        if id is not None:
            owner = owners[column] = find(reader, id, cluster=cluster, kind=kind, at_ns=asked.at_ns)
            clusters, cluster = [owner.cluster], owner.cluster.name
    clusters = chosen(reader, clusters, asked.filters)

    seen, unseen, nameless, notes, untold = list[Query](), list[Query](), dict[str, Select[Any]](), [], []
    for each in observed_until(clusters, span):
        window = window_in(each, asked.at_ns, span)
        then_ns = None if asked.at_ns is None else window.start_ns
        any_told = (
            select(schema.kubernetes_pods.c.uid)
            .where(schema.kubernetes_pods.c.cluster_id == each.id)
            .limit(1)
        )
        scope, is_told = (
            scope_of(reader, each, asked.filters),
            reader.whole().execute(any_told).first() is not None,
        )
        since_ns = max([window.start_ns, *(owner.start_ns for owner in owners.values())])
        for source in (PodRows(scope, then_ns, seen=is_seen) for is_seen in (True, False)[: 1 + is_told]):
            conditions = (_in_window(source, window, then_ns), *_conditions(source, asked, owners))
            query = source.select(since_ns, *conditions, **_wanted(asked))
            if asked.name is not None:
                name, key = source.values["pod_name"], source.values["key"]
                nameless.setdefault(each.name, query.where(name.is_(None)).limit(1))
                query = query.where(stored.matches(name, asked.name) | stored.matches(key, asked.name))
            (seen if source.seen else unseen).append((each, query, source.order(sorted_by)))
        if pods_pruned(each, since_ns):
            notes.append(pruned_note(each, "they are missing from this list"))
        untold += [each.name] * (not is_told)
    found, token = page.read(reader.whole(), seen, rare=unseen, convert=pod_row)

    result = Result(POD.names, [row for _, row in found], notes, next=token, subject=Subject(clusters))
    if owners and asked.at_ns is None:
        life = next(iter(owners.values())).life
        result.subject = Subject(clusters, span.within(life.start_ns, life.end_ns))
    if asked.phases or asked.outcomes or asked.reasons:
        result.notes += [
            f"Cluster {name} has nothing from Kubernetes, which alone tells a pod's outcome."
            for name in untold
        ]
    if asked.after is None and all(row["allocation_key"] != asked.name for row in result):
        result.notes += [
            f"Some pods of cluster {name} have no known name: only their keys find them."
            for name, query in nameless.items()
            if reader.whole().execute(query).first()
        ]
    return result


def running_on(reader: Reader, cluster: Cluster, node_ids: Sequence[str], at_ns: int) -> list[Row]:
    """The pods on these nodes at a moment, in the order in which they started."""
    source = PodRows(scope_of(reader, cluster), at_ns, seen=True)
    query = source.select(
        at_ns,
        holdings.in_force_at(source.pod, cluster.id, at_ns),
        source.pod.start_ns <= at_ns,
        _p.node_id == func.any(stored.texts(node_ids)),
    )
    return [pod_row(cluster, row) for row in reader.whole().execute(query.order_by(_p.start_ns, _p.pod_id))]


def of_application(application: Found) -> ColumnElement[bool]:
    """Its pods, bounded in time so that older partitions of the table are left alone."""
    return and_(
        _p.cluster_id == application.cluster.id,
        _p.app_id == application.id,
        _p.closed_ns >= application.start_ns,
    )


def _wanted(asked: Pods) -> dict[str, Sequence[str]]:
    # A pending pod is on no node yet.
    states = asked.states or ["running"] * (asked.node is not None and asked.at_ns is not None)
    return {
        "kind": asked.kinds,
        "state": states,
        "end_reason": asked.end_reasons,
        "user_name": asked.users,
        "namespace": asked.namespaces,
        "workload": asked.workloads,
        "phase": asked.phases,
        "outcome": asked.outcomes,
    }


def _conditions(source: PodRows, asked: Pods, owners: dict[str, Found]) -> Iterator[ColumnElement[bool]]:
    values = source.values
    if asked.reasons:
        yield or_(
            values["exit_reason"].in_(asked.reasons),
            values["problems"].overlap(stored.texts(asked.reasons)),
            schema.kubernetes_pods.c.disruption.in_(asked.reasons),
        )
    if asked.search:
        text = SearchText(asked.search)
        yield or_(*(text.is_in(values[name]) for name in ("pod_name", "key", "application_id", "workload")))
    if asked.queues:
        yield or_(*(stored.in_subtree(values["queue"], path) for path in asked.queues))
    for column, owner in owners.items():
        yield values[column] == owner.id
        created = (owner.life.start_ns - unseen_pods.SHIM_DELAY_NS, owner.life.end_ns)
        yield _p.closed_ns >= owner.start_ns if source.seen else unseen_facts.c.first_ns.between(*created)


def _in_window(source: PodRows, window: Window, at_ns: int | None) -> ColumnElement[bool]:
    """One row of each pod in the window: at a moment that of its size then, or else of its last size."""
    if not source.seen:
        inside = unseen_pods.in_window(window.start_ns, window.end_ns)
        return inside if at_ns is None else inside & (source.values["state"] != "ended")
    if at_ns is not None:
        return holdings.in_force_at(source.pod, source.cluster.id, at_ns) & source.is_theirs_before(at_ns + 1)
    return and_(
        source.is_theirs_before(window.end_ns),
        holdings.touching(window.start_ns, window.end_ns),
        source.pod.end_ns.is_(None) | (source.pod.end_ns > window.start_ns),
        ~source.pod.superseded,
    )
