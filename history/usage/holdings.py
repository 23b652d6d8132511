"""A pod's dimensions, as expressions on the tables that its sources fill.

The pod facts are made from these. A question reads them itself only for what has a value for each pod, such
as its name and its labels.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Select,
    Text,
    and_,
    case,
    func,
    literal,
    or_,
    select,
)

from history.db.bulk import is_among
from history.db.schema import (
    QUARTER_HOUR_NS,
    Json,
    applications,
    kubernetes_owners,
    kubernetes_pods,
    namespaces,
    node_spans,
    nodes,
    pod_templates,
    pods,
    resource_maps,
    tag_sets,
)
from history.dimensions import DIMENSIONS

Value = ColumnElement[Any]
Ns = int | ColumnElement[int]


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


def _of_node_at(cluster_id: Ns, column: str, at_ns: Ns) -> Value:
    span = node_spans.c
    found = select(span[column]).where(
        span.cluster_id == cluster_id,
        span.node_serial == nodes.c.serial,
        span.from_ns <= at_ns,
        span.until_ns > at_ns,
    )
    return found.correlate_except(node_spans).scalar_subquery()


def pool_at(cluster_id: Ns, at_ns: Ns) -> Value:
    return _of_node_at(cluster_id, "pool", at_ns)


def merged(under: Value, over: Value) -> Value:
    return func.coalesce(under.concat(over), over, under)


#: The tags that a pod's first labels and its namespace make.
tags_by_kubernetes = merged(
    _template.tags, func.jsonb_object(_template.numbering_tags, func.string_to_array(_told.numbers, ","))
)
#: What an operator says of its pod comes first. Of any other pod, its owner's own state knows better.
own_workload = func.coalesce(
    _template.driver_workload,
    case((_template.operator.is_not(None), _template.workload)),
    kubernetes_owners.c.workload,
    _template.workload,
)
workload_by_kubernetes = func.coalesce(own_workload, _template.gang_workload)
#: The pods that name no application share one in each namespace.
IS_SHARED = applications.c.name.like("yunikorn-%-autogen")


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
#: A node's GPUs appear some minutes after it joins, so its first pods go by its size a little later.
_sized_ns = func.greatest(
    func.coalesce(pods.c.from_ns, pods.c.first_ns),
    func.least(nodes.c.start_ns + literal(QUARTER_HOUR_NS, BigInteger), pods.c.until_ns - 1),
)


def of_its_node(cluster_id: Ns) -> dict[str, Value]:
    """The part of `OF_POD` that takes subqueries, which Citus runs only if they have the cluster's number."""
    return {
        "pool": pool_at(cluster_id, _started_ns),
        "node_size": _of_node_at(cluster_id, "node_size", _sized_ns),
    }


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
    **of_its_node(nodes.c.cluster_id),
    "namespace": _by_namespace(*_NAMESPACES),
    "kind": pods.c.kind,
    "pod_name": pod_name,
    "tags": with_shared_labels(first_tags(tag_sets.c.tags)),
    "workload": func.coalesce(workload_by_kubernetes, without_generated_suffix(applications.c.name)),
    "role": func.coalesce(_template.role, kubernetes_owners.c.role),
    "creator": _template.creator,
    "priority": pods.c.priority,
    "node_labels": node_labels_at(_started_ns),
    "namespace_labels": _by_namespace(*(labels_at(each, _started_ns) for each in _NAMESPACES.values())),
}
#: The kind of a pod that the scheduler never told of.
KIND_BY_KUBERNETES = case(
    (_template.placeholder, "placeholder"), (_template.scheduler != "yunikorn", "foreign"), else_="pod"
)
#: As `OF_POD` for a node itself, less its pool and labels, which are of a moment.
OF_NODE: dict[str, Value] = {
    "partition_id": nodes.c.partition_id,
    "node_id": nodes.c.id,
    **{
        each.column: OF_POD[each.column]
        for each in DIMENSIONS
        if each.of_nodes and each.name not in ("partition", "pool", "node_label")
    },
}


def labelled(values: Mapping[str, Value]) -> list[Value]:
    return [value.label(name) for name, value in values.items()]


def _refers(rows: Any, column: str, table: FromClause, key: str = "id") -> ColumnElement[bool]:
    return and_(table.c.cluster_id == rows.c.cluster_id, table.c[key] == rows.c[column])


def joined(chosen: FromClause = pods) -> FromClause:
    """`pods`, and the tables that `OF_POD` reads.

    Each is joined by its key, so Postgres leaves out those that a query does not use. It joins so many tables
    in the order given, so a join that picks some pods belongs in `chosen`.
    """
    rows = (
        chosen.outerjoin(applications, _refers(pods, "app_id", applications))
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


def its_size(rows: Any = pods, cluster_id: Ns = pods.c.cluster_id) -> ColumnElement[bool]:
    """Joins `resource_maps` to these rows."""
    size = resource_maps.c
    return and_(size.cluster_id == cluster_id, size.resource_map_id == rows.c.resource_map_id)


def sizes_of(cluster_id: int, ids: Iterable[int | None]) -> "Select[*tuple[Any, ...]]":
    """The id and the resources of each of these sizes."""
    size = resource_maps.c
    return select(size.resource_map_id, size.resources).where(
        size.cluster_id == cluster_id, is_among(size.resource_map_id, ids)
    )


def touching(start_ns: Ns, end_ns: Ns) -> ColumnElement[bool]:
    """Lets partitions and indexes pass over the pods that have nothing to do with a window."""
    return and_(pods.c.closed_ns >= start_ns, pods.c.first_ns < end_ns)


def next_size_ns(pod: Any, cluster_id: int | Value, since_ns: Ns) -> Value:
    """When a later row of the same pod begins, if one does. `since_ns` only prunes partitions."""
    later = pods.alias("later")
    next_ns = (
        select(later.c.from_ns)
        .where(later.c.cluster_id == cluster_id, later.c.closed_ns >= since_ns)
        .where(later.c.closed_ns == pod.closed_ns, later.c.pod_id == pod.pod_id, later.c.part > pod.part)
        .order_by(later.c.from_ns)
        .limit(1)
        .correlate_except(later)
    )
    return case((pod.superseded, next_ns.scalar_subquery()))


def in_force_until(pod: Any, cluster_id: int | Value, since_ns: Ns) -> Value:
    """Until when a row stands for its pod. By this, unlike by `until_ns`, a pod has one row at any moment."""
    return func.least(next_size_ns(pod, cluster_id, since_ns), pod.end_ns)


def in_force_at(pod: Any, cluster_id: int | Value, at_ns: Ns, since_ns: Ns | None = None) -> Value:
    """Picks one row of each pod that is pending or running at a moment."""
    until_ns = in_force_until(pod, cluster_id, at_ns if since_ns is None else since_ns)
    return and_(
        pod.closed_ns >= at_ns,
        pod.first_ns <= at_ns,
        or_(pod.part == 0, pod.from_ns <= at_ns),
        (until_ns <= at_ns).is_not(True),
    )
