"""The statements that Python builds for the files of SQL, so that each measure has one text.

Those about a window are of the parameters `p_cluster`, `p_from` and `p_until`.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Integer,
    MetaData,
    Select,
    exists,
    func,
    literal,
    literal_column,
    select,
    text,
    union_all,
)
from sqlalchemy.sql.visitors import replacement_traverse

from history.db import described_events
from history.db.schema import (
    applications,
    key_teams,
    kubernetes_pods,
    node_versions,
    nodes,
    pod_facts,
    pod_templates,
    pods,
    progress,
    resource_maps,
    tag_sets,
)
from history.db.schema.base import TEAM_SCHEMA
from history.pricing.model import WHOLE_NODE
from history.usage import (
    advice_inputs,
    application_times,
    billed_totals,
    endings,
    holdings,
    keys,
    measured,
    node_bills,
    outcomes,
    public,
    runs,
    spans,
    unseen_pods,
)
from history.usage.causes.public import causes_of_pods
from history.usage.holdings import OF_POD, Value, labelled
from history.usage.public import PUBLIC_KEY, PUBLIC_OF_POD
from history.usage.versions import version_spans
from si_events.names import CREATION_TIME, POD_NAME

_CLUSTER = literal_column("p_cluster", Integer)
_FROM, _UNTIL = (literal_column(name, BigInteger) for name in ("p_from", "p_until"))
#: A variable of the functions that give costs: whether any bill touches the window.
_HAS_BILLS = literal_column("has_bills", Boolean)
#: The viewer's rows of `key_teams`.
OWN_KEYS = key_teams.to_metadata(MetaData(), schema=TEAM_SCHEMA)

#: A pod's tags as the scheduler gave them: with the two that `pods` holds in columns.
_ALL_TAGS = holdings.first_tags(tag_sets.c.tags).concat(
    func.jsonb_strip_nulls(
        func.jsonb_build_object(POD_NAME, holdings.pod_name, CREATION_TIME, pods.c.creation_time)
    )
)
_OF_POD = PUBLIC_OF_POD | {"tags": holdings.with_shared_labels(_ALL_TAGS)}
_NAMING = ("application_id", "application_ulid", "allocation_key", "pod_name", "node")
_WORKLOAD = ("namespace", "workload")
_PLAIN = {name: _OF_POD[name] for name in (*PUBLIC_KEY, *_NAMING, "tags")}
_MEASURED = _PLAIN | {name: _OF_POD[name] for name in ("workload", "role")}


@cache
def named(*, for_team: bool) -> dict[str, Any]:
    """By the names that the files use. A team's have only its pods, for as long as each was its."""
    own = _of_viewer if for_team else lambda rows: rows
    held = own(spans.held(_CLUSTER, _FROM, _UNTIL))
    return {
        "described_events": described_events.QUERY,
        "described_pods": _on_own_pods(_described_pods()) if for_team else _described_pods(),
        "described_applications": _described_applications(),
        "described_kubernetes_pods": _described_kubernetes_pods(),
        "described_nodes": select(
            nodes, holdings.instance_type.label("instance_type"), holdings.node_labels.label("node_labels")
        ),
        "key_columns": PUBLIC_KEY,
        "pod_columns": _OF_POD,
        "plain_pod_columns": _PLAIN,
        "pod_cost_columns": {name: _OF_POD[name] for name in ("queue", *_NAMING, "workload")},
        "public_keys": public.public_keys(_CLUSTER),
        "key_usage": _key_usage,
        "has_bills": select(exists().where(node_bills.days_between(_CLUSTER, _FROM, _UNTIL))),
        "whole_node": WHOLE_NODE,
        "holdings": partial(_holdings, own),
        "measured_holdings": _measured_holdings(own(measured.held(_CLUSTER, _FROM, _UNTIL))),
        "measured_pod_columns": _MEASURED,
        "asked_at_once": keys.with_columns(
            own(spans.asked_at_once(_CLUSTER, _FROM, _UNTIL)), _CLUSTER, "queue_id"
        ),
        "causes_of_pods": causes_of_pods(_CLUSTER, _FROM, _UNTIL, *[_is_viewers()] * for_team),
        **advice_inputs.named(_CLUSTER, _FROM, _UNTIL),
        "workload_runs": _workload_runs(for_team=for_team),
        "workload_amounts": spans.amounts(
            keys.with_columns(_by_size(held, "key_id", "detail_id"), _CLUSTER, *_WORKLOAD),
            _CLUSTER,
            *_WORKLOAD,
        ),
        "node_spans": version_spans(nodes, node_versions, _CLUSTER, _FROM, _UNTIL),
        "foreign_amounts": _foreign_amounts(),
    }


def _of_viewer(rows: Select[Any]) -> Select[Any]:
    span, team = rows.subquery().c, OWN_KEYS.c
    ends = {
        "from_ns": func.greatest(span.from_ns, team.from_ns),
        "until_ns": func.least(span.until_ns, team.until_ns),
    }
    return select(*(each for each in span if each.name not in ends), *labelled(dict(ends))).where(
        team.key_id == span.key_id, spans.is_during(team, _CLUSTER, span.from_ns, span.until_ns - 1)
    )


def _on_own_pods(query: Select[Any]) -> Any:
    own = pods.to_metadata(MetaData(), schema=TEAM_SCHEMA)
    swapped: dict[Any, Any] = {pods: own, **{column: own.c[column.name] for column in pods.c}}
    return replacement_traverse(query, {}, lambda element, **_: swapped.get(element))


def _described_pods() -> Select[Any]:
    told, fact, of_key = kubernetes_pods.c, pod_facts.c, key_teams.c
    key_id = select(fact.key_id).where(
        *(fact[name] == pods.c[name] for name in ("cluster_id", *keys.POD_ROW))
    )
    team = select(of_key.team).where(
        of_key.cluster_id == pods.c.cluster_id,
        of_key.key_id == key_id.correlate(pods).scalar_subquery(),
        of_key.from_ns <= func.coalesce(pods.c.start_ns, pods.c.first_ns),
    )
    team = team.order_by(of_key.from_ns.desc()).limit(1)
    values: dict[str, Value] = {**dict(pods.c.items()), **OF_POD, **endings.of_seen(pods.c.cluster_id)}
    values |= {"tags": _ALL_TAGS} | endings.held(pods.c.cluster_id)
    del values["pool"], values["node_size"]
    values |= {
        "listed_until_ns": pods.c.until_ns,  # by the scheduler, which lists the pods of a dead node too
        "created_ns": told.created_ns,
        "running_ns": told.started_ns,
        "known_priority": public.KNOWN_PRIORITY,
        "told_placeholder": pod_templates.c.placeholder,
    }
    values |= {
        "team": team.correlate(pods).scalar_subquery(),
        "resources": func.coalesce(resource_maps.c.resources, text("'{}'")),
    }
    return select(*labelled(values)).select_from(
        holdings.joined().outerjoin(resource_maps, holdings.its_size())
    )


def _described_applications() -> Select[Any]:
    told = {
        name: getattr(outcomes, name)(applications.c.cluster_id)
        for name in ("result", "workload", "namespace")
    }
    told |= {
        name: application_times.figure(applications.c.cluster_id, name) for name in application_times.FIGURES
    }
    rows = application_times.with_stored(applications, applications.c.cluster_id)
    return select(*labelled(dict(applications.c.items()) | told)).select_from(rows)


def _described_kubernetes_pods() -> Select[Any]:
    """Those that were in the scheduler's pruned time are left out, since whether it saw them is not known."""
    told, template = kubernetes_pods.c, pod_templates.c
    is_seen = (
        exists().where(pods.c.cluster_id == told.cluster_id, pods.c.key == told.uid).correlate_except(pods)
    )
    is_kept = (
        func.coalesce(told.finished_ns, told.gone_ns, progress.c.pods_from_ns) >= progress.c.pods_from_ns
    )
    workload = func.coalesce(
        holdings.workload_by_kubernetes, holdings.without_generated_suffix(template.application)
    )
    rows = select(
        kubernetes_pods,
        *template["namespace", "application", "scheduler", "placeholder", "creator"],
        *template["owner_kind", "owner_name", "images"],
        *labelled({"tags": holdings.tags_by_kubernetes, "workload": workload, "seen_by_scheduler": is_seen}),
        OF_POD["role"].label("role"),
        endings.OF_UNSEEN["outcome"].label("unseen_outcome"),
    ).select_from(
        holdings.with_templates(kubernetes_pods).join(progress, progress.c.cluster_id == told.cluster_id)
    )
    return rows.where(is_seen | (is_kept & ~unseen_pods.was_pruned(told.cluster_id)))


def _by_size(held: Select[Any], *columns: str) -> Select[Any]:
    span = held.subquery().c
    cell = span[*columns, "resource_map_id", "estimated"]
    return select(*cell, func.sum(span.until_ns - span.from_ns).label("held_ns")).group_by(*cell)


def _key_usage(*arrays: str) -> Select[Any]:
    """`arrays` hold the columns of the window's tiles."""

    def tiles() -> Any:
        return func.unnest(*map(literal_column, arrays)).table_valued(*spans.TILE).render_derived()

    def at_edges(held: Callable[[Any, Any, Any], Select[Any]], *conditions: Any) -> Select[Any]:
        tile = tiles()
        rows = held(_CLUSTER, tile.c.from_ns, tile.c.until_ns)
        return spans.for_each(tile, rows.where(tile.c.grain_ns == 0, *conditions))

    is_long = pod_facts.c.is_long
    held = (at_edges(spans.held, ~is_long), spans.held(_CLUSTER, _FROM, _UNTIL).where(is_long))
    used = [spans.amounts(_by_size(each, "key_id"), _CLUSTER, "key_id") for each in held]
    used += [totals(_CLUSTER, tiles()) for totals in (spans.totals_in, spans.pruned_in)]
    on_nodes = (*held, at_edges(billed_totals.held_by_pruned))
    billed = [billed_totals.of_spans(each, _CLUSTER, _FROM, _UNTIL) for each in on_nodes]
    billed.append(billed_totals.totals_in(_CLUSTER, tiles()))
    names = ("key_id", "resource", "amount", "estimated_amount", "billed_amount", "node_cost")

    def figures(rows: Select[Any]) -> Select[Any]:
        own = rows.subquery().c
        return select(*(own.get(name, literal(0)).label(name) for name in names))

    part = union_all(*map(figures, used), *(figures(each).where(_HAS_BILLS) for each in billed)).subquery().c
    return select(*part[names[:2]], *map(func.sum, part[names[2:]])).group_by(*part[names[:2]])


def _holdings(
    own: Any, columns: dict[str, Value], start: str = "p_from", end: str = "p_until", *, billed: bool = False
) -> Select[Any]:
    start_ns, end_ns = literal_column(start, BigInteger), literal_column(end, BigInteger)
    held = own(spans.held(_CLUSTER, start_ns, end_ns))
    if billed:
        held = node_bills.with_whole_bills(held, _CLUSTER, _HAS_BILLS)
    rows = public.described(held, _CLUSTER, start_ns, columns)
    held_ns = rows.selected_columns.until_ns - rows.selected_columns.from_ns
    return spans.amounts(
        rows.add_columns(held_ns.label("held_ns")), _CLUSTER, *columns, "key_id", "node_class"
    )


def _measured_holdings(held: Select[Any]) -> Select[Any]:
    named = public.described(held, _CLUSTER, _FROM, _MEASURED)
    return measured.of_each(named, _CLUSTER, _FROM, _UNTIL, list(_MEASURED))


def _is_viewers() -> Value:
    """For figures that count pods, which go by the team that each had when it started."""
    team = OWN_KEYS.c
    return exists().where(
        team.key_id == pod_facts.c.key_id, spans.is_during(team, _CLUSTER, spans.DATED_NS, spans.DATED_NS)
    )


def _workload_runs(*, for_team: bool) -> Select[Any]:
    rows = runs.pods_of_runs(_CLUSTER, _FROM, _UNTIL)
    found = keys.with_columns(
        rows.where(_is_viewers()) if for_team else rows, _CLUSTER, *_WORKLOAD
    ).subquery()
    return select(runs.runs(found, list(found.c[_WORKLOAD]), _FROM, _UNTIL))


def _foreign_amounts() -> Select[Any]:
    held = spans.held_by_any(_CLUSTER, _FROM, _UNTIL).where(
        spans.IS_FOREIGN, pod_facts.c.node_serial.is_not(None)
    )
    return spans.amounts(
        keys.with_columns(_by_size(held, "key_id"), _CLUSTER, "instance_type"), _CLUSTER, "instance_type"
    )
