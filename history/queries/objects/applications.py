"""The list of applications."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, Text, and_, case, exists, func, or_, select

from history.columns.objects import APPLICATION
from history.db import bulk
from history.db.schema import (
    OPEN_NS,
    application_versions,
    applications,
    partitions,
    pod_facts,
    pods,
    pruned_keys,
    tag_sets,
)
from history.dimensions import STORED_DIMENSIONS, TEAM
from history.errors import BadInputError
from history.pricing.prices import WHOLE_SCALE, Tariff
from history.queries.core import stored
from history.queries.core.base import Cluster, Result, Row, Subject, Window, moment
from history.queries.core.identity import find
from history.queries.core.moments import (
    moment_in,
    observed_until,
    pods_pruned,
    pruned_note,
    span_of,
    window_in,
)
from history.queries.core.paging import Key, Page, Stored
from history.queries.core.question import answers
from history.queries.core.reader import Reader
from history.queries.core.units import ratio, seconds
from history.queries.measures.scope import Scope
from history.queries.objects.pod_costs import application_costs
from history.queries.objects.pod_filters import chosen, fits_application, fits_pod, scope_of
from history.queries.objects.search_text import SearchText
from history.queries.parameters.lists import APPLICATION_SORTS, Apps
from history.usage import application_times, endings, holdings, outcomes
from si_events.names import LABEL_PREFIX

COLUMNS, LOAD_COLUMNS = APPLICATION.names, APPLICATION.optional

_a = applications.c
#: The dimensions that `pruned_keys` lack, unless the cost model named them.
_OF_PODS_ALONE = {each.name for each in STORED_DIMENSIONS if each.column not in pruned_keys.c} - {
    "application"
}
#: A page's key holds a cost in so many parts of the currency.
_COST_STEPS = 10**9
#: In a page's key, what is unknown is less than any figure.
_UNKNOWN = -1


@answers(Apps)
def apps(reader: Reader, asked: Apps) -> Result:
    """At a moment, the state is that moment's."""
    page = Page(asked.sort, asked.limit, asked.after)
    sorted_by = page.sorted_by(APPLICATION_SORTS)
    if asked.when != "active" and asked.at_ns is not None:
        raise BadInputError(f"`{asked.when}` needs a window: give `from` or `to` in place of `at`")
    conditions = list(_conditions(asked))
    clusters = reader.clusters(asked.cluster)
    if asked.queue_id is not None:
        queue = find(
            reader,
            asked.queue_id,
            cluster=asked.cluster,
            kind="queue",
            partition=asked.partition,
            at_ns=asked.at_ns,
        )
        clusters = [queue.cluster]
        conditions.append(_a.queue_id.in_(select(stored.subtree(queue.cluster.id, queue.id).c.id)))
    clusters = chosen(reader, clusters, asked.filters)
    # A filter by team also narrows the figures, to what that team would be told.
    teams = (asked.filters or {}).get(TEAM) or ()

    span = span_of(asked.at_ns, asked.from_ns, asked.to_ns)
    queries, costs = [], dict[int, dict[int, int]]()
    for each in observed_until(clusters, span):
        window = window_in(each, asked.at_ns, span)
        state = _a.state if asked.at_ns is None else _state_at(each, window.start_ns)
        query = select_applications(each, state).where(_in_window(asked.when, window), *conditions)
        query = query.where(fits_application(scope_of(reader, each, asked.filters)))
        if asked.search:
            query = query.where(_is_found(SearchText(asked.search), scope_of(reader, each)))
        if asked.states:
            query = query.where(state.in_(asked.states))
        if asked.namespaces:
            query = query.where(outcomes.namespace(each.id).in_(asked.namespaces))
        if asked.results:
            query = query.where(_has_result(each, asked.results))
        if asked.labels:
            each.require("pods", window.start_ns, "a filter by label")
            query = query.where(*(_has_label(scope_of(reader, each), label) for label in asked.labels))
        if sorted_by == "cost":
            scope = scope_of(reader, each, {TEAM: teams})
            queries.append((each, *_by_cost(scope, query, costs.setdefault(each.id, {}))))
        else:
            queries.append((each, query, _key(sorted_by, each, state)))
    found, token = page.read(reader.whole(), queries)

    result = Result(COLUMNS, [application_row(each, row) for each, row in found], next=token)
    if sorted_by == "cost" and (model := reader.cost_model()):
        result.columns = [*result.columns, "cost", "currency"]
        for shown, (each, row) in zip(result, found, strict=True):
            cost = ratio(costs[each.id].get(row.serial, 0), WHOLE_SCALE)
            shown |= {"cost": None if pods_pruned(each, row.start_ns) else cost, "currency": model.currency}
    result.subject = Subject(clusters)
    if lost := sorted(
        name
        for name, values in (asked.filters or {}).items()
        if values and name.partition(":")[0] in _OF_PODS_ALONE
    ):
        result.notes += [
            pruned_note(each, f"a filter by {' or '.join(lost)} may miss their applications")
            for each in clusters
            if pods_pruned(each, window_in(each, asked.at_ns, span).start_ns)
        ]
    if asked.at_ns is not None:
        result.columns = [*result.columns, *LOAD_COLUMNS]
        with reader.narrowed(teams) if teams else nullcontext(reader) as narrow:
            for each in clusters:
                _add_load(narrow, result, each, moment_in(each, asked.at_ns))
    return result


def select_applications(cluster: Cluster, state: ColumnElement[Any] = _a.state) -> Select[Any]:
    placed = applications.outerjoin(partitions, stored.refers(applications, "partition_id", partitions))
    return (
        select(
            *applications.c[
                "id", "serial", "name", "partition_id", "queue_id", "queue", "user_name", "groups"
            ],
            *applications.c["start_ns", "running_ns", "end_ns", "message"],
            outcomes.namespace(cluster.id).label("namespace"),
            outcomes.result(cluster.id).label("result"),
            outcomes.workload(cluster.id).label("workload"),
            partitions.c.name.label("partition"),
            state.label("state"),
            (_a.start_estimated | _a.end_estimated).label("estimated"),
            _wait_ns(cluster).label("wait_ns"),
            _duration_ns(cluster).label("duration_ns"),
            *(application_times.figure(cluster.id, name).label(name) for name in application_times.FIGURES),
        )
        .select_from(application_times.with_stored(placed, cluster.id))
        .where(_a.cluster_id == cluster.id)
    )


def application_row(cluster: Cluster, row: Stored) -> Row:
    values = {
        **row._mapping,
        "cluster": cluster.name,
        "application_id": row.name,
        "submitted_at": moment(row.start_ns),
        "started_at": moment(row.running_ns),
        "finished_at": moment(row.end_ns),
        "wait_seconds": seconds(row.wait_ns),
        "duration_seconds": seconds(row.duration_ns),
        "total_wait_seconds": None if row.total_wait_ns is None else seconds(row.total_wait_ns),
        "turnaround_seconds": None if row.turnaround_ns is None else seconds(row.turnaround_ns),
    }
    return {column: values[column] for column in COLUMNS}


def _conditions(asked: Apps) -> Iterator[ColumnElement[bool]]:
    if asked.users:
        yield _a.user_name.in_(asked.users)
    if asked.groups:
        yield _a.groups.overlap(stored.texts(asked.groups))
    if asked.queues:
        yield or_(*(stored.in_subtree(_a.queue, path) for path in asked.queues))
    if asked.partition is not None:
        yield stored.is_partition(asked.partition)
    if asked.name is not None:
        yield stored.matches(_a.name, asked.name)


def _has_result(cluster: Cluster, results: Sequence[str]) -> ColumnElement[bool]:
    fits = outcomes.result(cluster.id).in_(results)
    if set(results) != {endings.FAILED}:
        return fits
    # Few fail, so a page of those is found only after very many others.
    return case((outcomes.may_have_failed(cluster.id, cluster.pods_from_ns), fits), else_=False)


def _is_found(text: SearchText, scope: Scope) -> ColumnElement[bool]:
    parts = map(text.is_in, (_a.name, _a.user_name, _a.queue))
    return or_(_a.id == text.typed.upper(), *parts, text.is_in_workload(scope))


def _in_window(when: str, window: Window) -> ColumnElement[bool]:
    if when == "active":
        return stored.alive_in(applications, window)
    time = _a.start_ns if when == "submitted" else _a.end_ns
    return (time >= window.start_ns) & (time < window.end_ns)


def _state_at(cluster: Cluster, at_ns: int) -> ColumnElement[Any]:
    earlier = stored.version_at(application_versions, cluster.id, applications, "state", at_ns)
    return case((_a.end_ns <= at_ns, _a.state), else_=func.coalesce(earlier, _a.state))


def _has_label(scope: Scope, label: str) -> ColumnElement[bool]:
    cluster = scope.cluster
    key, equals, value = label.partition("=")
    if not key:
        raise BadInputError(f"cannot read the label {label!r}: write KEY=VALUE, or KEY for any value")
    tag = holdings.first_tags(tag_sets.c.tags).op("->>", return_type=Text)(LABEL_PREFIX + key)
    its_tags = and_(tag_sets.c.cluster_id == cluster.id, tag_sets.c.tag_set_id == pods.c.tag_set_id)
    return (
        exists()
        .select_from(holdings.with_kubernetes(pods.outerjoin(tag_sets, its_tags)))
        .where(pods.c.cluster_id == cluster.id, pods.c.app_id == _a.id, pods.c.closed_ns >= _a.start_ns)
        .where(tag == value if equals else tag.is_not(None), fits_pod(scope))
    )


def _wait_ns(cluster: Cluster) -> ColumnElement[int]:
    return stored.span_ns(_a.start_ns, _a.running_ns, _a.end_ns, cluster.observed_ns)


def _duration_ns(cluster: Cluster) -> ColumnElement[int]:
    return stored.span_ns(_a.start_ns, _a.end_ns, cluster.observed_ns)


def _key(sorted_by: str, cluster: Cluster, state: ColumnElement[Any]) -> Key:
    if sorted_by == "submitted":
        return (_a.start_ns, _a.id)
    first = {
        "started": func.coalesce(_a.running_ns, OPEN_NS),
        "finished": func.coalesce(_a.end_ns, OPEN_NS),
        "name": stored.sortable(_a.name),
        "user": stored.sortable(_a.user_name),
        "queue": stored.sortable(_a.queue),
        "state": stored.sortable(state),
        "wait": func.coalesce(application_times.figure(cluster.id, "total_wait_ns"), _UNKNOWN),
        "start_wait": _wait_ns(cluster),
        "turnaround": func.coalesce(application_times.figure(cluster.id, "turnaround_ns"), _UNKNOWN),
        "duration": _duration_ns(cluster),
    }[sorted_by]
    return (first, _a.start_ns, _a.id)


def _by_cost(scope: Scope, query: Select[Any], costs: dict[int, int]) -> tuple[Select[Any], Key]:
    """Fills in the `costs` of these applications' whole lives. One that has lost pods to `prune` has none."""
    model, cluster = scope.reader.cost_model(), scope.cluster
    if model is None:
        raise BadInputError(
            "no cost model is stored, so nothing has a cost: run `yk-history billing apply FILE`"
        )
    listed = query.with_only_columns(_a.serial, _a.start_ns).subquery()
    first_ns = scope.execute(select(func.min(listed.c.start_ns))).scalar() or 0
    theirs = pod_facts.c.app_serial.in_(select(listed.c.serial))
    costs |= application_costs(scope, Tariff(model, model.month_zone), first_ns, theirs)
    ranked = [(serial, min(cost * _COST_STEPS // WHOLE_SCALE, OPEN_NS)) for serial, cost in costs.items()]
    known = bulk.as_table(ranked, "serial", "cost")
    cost = case((_a.start_ns < cluster.pods_from_ns, _UNKNOWN), else_=func.coalesce(known.c.cost, 0)).cast(
        BigInteger
    )
    return query.outerjoin(known, known.c.serial == _a.serial), (cost, _a.start_ns, _a.id)


def _add_load(reader: Reader, result: Result, cluster: Cluster, at_ns: int) -> None:
    rows = {row["id"]: row for row in result if row["cluster"] == cluster.name}
    if not rows:
        return
    states = stored.call(reader, "application_states", cluster.id, stored.ns(at_ns), stored.texts([*rows]))
    for state in states:
        rows[state["id"]].update({column: state[column] for column in LOAD_COLUMNS})
    if pods_pruned(cluster, at_ns):
        result.notes.append(pruned_note(cluster, "what was allocated and pending then is unknown"))
