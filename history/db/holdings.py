"""Whose a pod is and what it holds. The totals, the queries, the SQL views and the export all ask here.

These are expressions on the tables, so they also work on the temporary ones of `verify`. The files in
`sql/` have them filled in as text.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, Text, and_, case, func, or_, select

from history.db.bulk import is_among
from history.db.schema import (
    Json,
    applications,
    kubernetes_owners,
    kubernetes_pods,
    namespaces,
    nodes,
    partitions,
    pod_templates,
    pods,
    resource_maps,
    tag_sets,
    usage_keys,
)
from history.dimensions import DIMENSIONS, STORED_DIMENSIONS

Value = ColumnElement[Any]
Ns = int | ColumnElement[int]

#: The columns of a key of the totals, in the order in which its id hashes them.
KEY_COLUMNS = tuple(str(column.name) for column in usage_keys.c if not column.primary_key)
#: Those that are columns of `holdings` too. `history.db.kept_dimensions` has the value of `further`.
FIXED_COLUMNS = tuple(name for name in KEY_COLUMNS if name != "further")


def billed_group(application: FromClause) -> Value:
    """Only the first of a user's groups, so that groups add up to the total."""
    group: Value = application.c.groups[1]
    return group


instance_type = func.coalesce(nodes.c.reported_type, nodes.c.listed_type)
node_labels = func.coalesce(nodes.c.reported_labels, nodes.c.labels)


_told, _template = kubernetes_pods.c, pod_templates.c
#: Numbers, hashes, UUIDs, and the five letters without vowels that Kubernetes adds to `generateName`.
_GENERATED = (
    "[0-9]+",
    "[0-9a-f]{7,}",
    "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "[b-df-hj-np-tv-xz24-9]{5}",
)
_GENERATED_SUFFIX = f"(?<=.)(?:[-_.](?:{'|'.join(_GENERATED)}))+$"


def without_generated_suffix(name: Value) -> Value:
    return func.regexp_replace(name, _GENERATED_SUFFIX, "", type_=Text)


def labels_at(labelled_table: FromClause, at_ns: Ns) -> Value:
    """Of a node or namespace, as Kubernetes told them. Before the first that are known, those."""
    index = func.greatest(func.width_bucket(at_ns, labelled_table.c.label_times), 1) - 1
    return labelled_table.c.label_maps.op("->", return_type=Json)(index)


def node_labels_at(at_ns: Ns) -> Value:
    return func.coalesce(labels_at(nodes, at_ns), node_labels)


def merged(under: Value, over: Value) -> Value:
    return func.coalesce(under.concat(over), over, under)


#: The tags that a pod's first labels and its namespace make.
tags_by_kubernetes = merged(
    _template.tags, func.jsonb_object(_template.numbering_tags, func.string_to_array(_told.numbers, ","))
)
workload_by_kubernetes = func.coalesce(
    kubernetes_owners.c.workload, _template.workload, _template.gang_workload
)


def first_tags(by_scheduler: Value) -> Value:
    """Kubernetes's are the first, if it told of the pod before it ran. Otherwise the scheduler's are."""
    return case(
        (_told.seen_pending & _told.later_labels.is_not(None), tags_by_kubernetes),
        (_told.seen_pending, merged(by_scheduler, tags_by_kubernetes)),
        else_=func.coalesce(by_scheduler, tags_by_kubernetes),
    )


def with_shared_labels(tags: Value) -> Value:
    """A placeholder takes the labels that it lacks from its application's pods, where they agree."""
    shared = func.jsonb_strip_nulls(merged(_template.gang_tags, applications.c.pod_labels), type_=Json)
    return case(((pods.c.kind == "placeholder") | _template.placeholder, merged(shared, tags)), else_=tags)


pod_name = func.coalesce(pods.c.pod_name, pods.c.told_name)
#: Where a pod's namespace is named, and a `namespaces` to join to each. Joined to the choice among them,
#: one would keep Postgres from leaving out any of these tables.
_NAMESPACES = {
    source.c.namespace: namespaces.alias(f"namespace_of_{source.name}")
    for source in (pod_templates, applications, tag_sets)
}


def _by_namespace(by_template: Value, by_application: Value, by_tags: Value) -> Value:
    """A pod that was never described takes the namespace that its application's other pods agree on."""
    return case(
        (_template.namespace.is_not(None), by_template),
        (pods.c.tag_set_id.is_(None), by_application),
        else_=by_tags,
    )


_started_ns = func.coalesce(pods.c.start_ns, pods.c.first_ns)

#: The value behind each dimension's column, and behind the ids that filters take.
OF_POD: dict[str, Value] = {
    "partition_id": applications.c.partition_id,
    "queue": applications.c.queue,
    "queue_id": applications.c.queue_id,
    "user_name": applications.c.user_name,
    "group_name": billed_group(applications),
    "application_id": applications.c.name,
    "app_id": pods.c.app_id,
    "node": nodes.c.name,
    "node_id": pods.c.node_id,
    "instance_type": instance_type,
    "namespace": _by_namespace(*_NAMESPACES),
    "kind": pods.c.kind,
    "pod_name": pod_name,
    "tags": with_shared_labels(first_tags(tag_sets.c.tags)),
    "workload": func.coalesce(workload_by_kubernetes, without_generated_suffix(applications.c.name)),
    "creator": _template.creator,
    "node_labels": node_labels_at(_started_ns),
    "namespace_labels": _by_namespace(*(labels_at(each, _started_ns) for each in _NAMESPACES.values())),
}
#: The kind of a pod that the scheduler never told of.
KIND_BY_KUBERNETES = case(
    (_template.placeholder, "placeholder"), (_template.scheduler != "yunikorn", "foreign"), else_="pod"
)
#: How a pod ended, as Kubernetes told it.
OUTCOME: dict[str, Value] = {
    "phase": _told.phase,
    "exit_code": _told.exit_code,
    "exit_reason": _told.reason,
    "restarts": _told.restarts,
}
#: The same for a node itself.
OF_NODE: dict[str, Value] = {
    "partition_id": nodes.c.partition_id,
    "node_id": nodes.c.id,
    **{each.column: OF_POD[each.column] for each in DIMENSIONS if each.of_nodes and each.name != "partition"},
    "node_labels": func.coalesce(nodes.c.label_maps.op("->", return_type=Json)(-1), node_labels),  # its last
}


def labelled(values: dict[str, Value]) -> list[Value]:
    return [value.label(name) for name, value in values.items()]


def _refers(rows: Any, column: str, table: FromClause, key: str = "id") -> ColumnElement[bool]:
    return and_(table.c.cluster_id == rows.c.cluster_id, table.c[key] == rows.c[column])


def joined(*, foreign: bool = False) -> FromClause:
    """The pods of applications, or with `foreign` all pods, and the tables that `OF_POD` reads.

    Each is joined by its key, so Postgres leaves out those that a query does not use.
    """
    rows = (
        pods.join(applications, _refers(pods, "app_id", applications), isouter=foreign)
        .outerjoin(nodes, _refers(pods, "node_id", nodes))
        .outerjoin(tag_sets, _refers(pods, "tag_set_id", tag_sets, "tag_set_id"))
    )
    source = with_kubernetes(rows)
    for name, named in _NAMESPACES.items():
        source = source.outerjoin(named, _refers(name.table, name.name, named, "name"))
    return source


def with_kubernetes(rows: FromClause) -> FromClause:
    """Rows of `pods`, and what Kubernetes told of them."""
    return with_templates(rows.outerjoin(kubernetes_pods, _refers(pods, "key", kubernetes_pods, "uid")))


def with_templates(rows: FromClause) -> FromClause:
    """Rows of `kubernetes_pods`, and what they have in common."""
    return rows.outerjoin(
        pod_templates, _refers(kubernetes_pods, "template_id", pod_templates, "template_id")
    ).outerjoin(kubernetes_owners, _refers(pod_templates, "owner_uid", kubernetes_owners, "uid"))


def is_unseen(cluster_id: int | Value, pods_from_ns: Ns) -> ColumnElement[bool]:
    """Whether the scheduler never told of this row of `kubernetes_pods`. After a prune, nobody knows."""
    seen = select(pods.c.key).where(pods.c.cluster_id == cluster_id, pods.c.key == _told.uid)
    is_kept = func.coalesce(_told.finished_ns, _told.gone_ns, pods_from_ns) >= pods_from_ns
    return and_(~seen.correlate_except(pods).exists(), is_kept)


def its_size(rows: Any = pods) -> ColumnElement[bool]:
    """Joins `resource_maps` to these rows."""
    return _refers(rows, "resource_map_id", resource_maps, "resource_map_id")


def sizes_of(cluster_id: int, ids: Iterable[int | None]) -> "Select[*tuple[Any, ...]]":
    """The id and the resources of each of these sizes."""
    size = resource_maps.c
    return select(size.resource_map_id, size.resources).where(
        size.cluster_id == cluster_id, is_among(size.resource_map_id, ids)
    )


def described(*columns: Any) -> Select[Any]:
    """Each row of an application's pod, whether it ran or not, with its dimensions."""
    own = pods.c["cluster_id", "pod_id", "resource_map_id", "estimated"]
    dated_ns = func.coalesce(pods.c.start_ns, pods.c.first_ns).label("dated_ns")  # which rules give its team
    return select(*own, dated_ns, *labelled(OF_POD), *columns).select_from(joined())


def touching(start_ns: Ns, end_ns: Ns) -> ColumnElement[bool]:
    """Lets partitions and indexes pass over the pods that have nothing to do with a window."""
    return and_(pods.c.closed_ns >= start_ns, pods.c.first_ns < end_ns)


def clipped(rows: Select[Any], start_ns: Ns, end_ns: Ns, until_ns: Value = pods.c.until_ns) -> Select[Any]:
    """The rows of `pods` that held something between two moments, and from when until when they did."""
    from_ns, until_ns = func.greatest(pods.c.from_ns, start_ns), func.least(until_ns, end_ns)
    return rows.add_columns(from_ns.label("from_ns"), until_ns.label("until_ns")).where(
        pods.c.from_ns.is_not(None), from_ns < until_ns
    )


def holdings(start_ns: Ns, end_ns: Ns) -> Select[Any]:
    """Each size that an application's pod held in the window, clipped to it, with its dimensions.

    Usage is the sum of these rows, even where a step of the clock makes a pod's rows overlap or leaves a
    hole. A running pod is taken to last until `end_ns`, so callers clip to the cluster's `observed_ns`.
    """
    return clipped(described(), start_ns, end_ns).where(touching(start_ns, end_ns))


def in_force_until(pod: Any, cluster_id: int | Value, since_ns: Ns) -> Value:
    """Until when a row stands for its pod: until a later row begins, or else until the pod ends.

    By this, unlike by `until_ns`, a pod has one row at every moment. `since_ns` only prunes partitions.
    """
    later = pods.alias("later")
    next_ns = (
        select(later.c.from_ns)
        .where(later.c.cluster_id == cluster_id, later.c.closed_ns >= since_ns)
        .where(later.c.closed_ns == pod.closed_ns, later.c.pod_id == pod.pod_id, later.c.part > pod.part)
        .order_by(later.c.from_ns)
        .limit(1)
        .correlate_except(later)
    )
    return func.least(case((pod.superseded, next_ns.scalar_subquery())), pod.end_ns)


def in_force_at(pod: Any, cluster_id: int | Value, at_ns: Ns, since_ns: Ns | None = None) -> Value:
    """Picks one row of each pod that is pending or running at a moment."""
    until_ns = in_force_until(pod, cluster_id, at_ns if since_ns is None else since_ns)
    return and_(
        pod.closed_ns >= at_ns,
        pod.first_ns <= at_ns,
        or_(pod.part == 0, pod.from_ns <= at_ns),
        (until_ns <= at_ns).is_not(True),
    )


def held_at_once(rows: Select[Any], cluster_id: int, start_ns: int, end_ns: int) -> Select[Any]:
    """As `clipped`, for questions about moments: the spans of a pod follow each other exactly."""
    until_ns = in_force_until(pods.c, cluster_id, start_ns)
    return clipped(rows, start_ns, end_ns, until_ns).where(
        pods.c.cluster_id == cluster_id, touching(start_ns, end_ns)
    )


def asked_at_once(cluster_id: int | Value, start_ns: Ns, end_ns: Ns) -> Select[Any]:
    """As `held_at_once`, from the request on. While a pod of a gang waits, its placeholder stands for it."""
    pod = pods.c
    is_request = (pod.part == 0) & pod.replaces_pod_id.is_(None)
    from_ns = func.greatest(
        case((is_request, pod.first_ns), else_=func.coalesce(pod.from_ns, end_ns)), start_ns
    )
    until_ns = func.least(in_force_until(pod, cluster_id, start_ns), end_ns)
    return (
        select(
            applications.c.queue_id, pod.resource_map_id, from_ns.label("from_ns"), until_ns.label("until_ns")
        )
        .join_from(pods, applications, _refers(pods, "app_id", applications))
        .where(pod.cluster_id == cluster_id, touching(start_ns, end_ns), from_ns < until_ns)
    )


def _public_key(values: Any) -> dict[str, Value]:
    """SQL and the export name a partition, where the tables hold its id."""
    return {"partition": partitions.c.name} | {
        name: values[name] for name in FIXED_COLUMNS if name != "partition_id"
    }


#: The dimensions as SQL and the export name them: those of the totals, and those of a pod.
PUBLIC_KEY = _public_key(usage_keys.c)
PUBLIC_OF_POD = (
    _public_key(OF_POD)
    | {"application_id": OF_POD["application_id"], "application_ulid": pods.c.app_id}
    | {"allocation_key": pods.c.key, "pod_name": OF_POD["pod_name"]}
    | {each.column: OF_POD[each.column] for each in STORED_DIMENSIONS if each.column not in KEY_COLUMNS}
)


def public_holdings(start_ns: Ns, end_ns: Ns, values: dict[str, Value] = PUBLIC_OF_POD) -> Select[Any]:
    """`holdings` with public names, and the sizes themselves as `resources`."""
    source = (
        joined()
        .join(resource_maps, its_size())
        .outerjoin(partitions, _refers(applications, "partition_id", partitions))
    )
    rows = select(*labelled(values), resource_maps.c.resources, pods.c.estimated).select_from(source)
    return clipped(rows, start_ns, end_ns).where(touching(start_ns, end_ns))


def public_keys() -> Select[Any]:
    """`usage_keys` with public names."""
    return select(*usage_keys.primary_key, *labelled(PUBLIC_KEY), usage_keys.c.further).outerjoin_from(
        usage_keys, partitions, _refers(usage_keys, "partition_id", partitions)
    )
