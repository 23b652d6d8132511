"""The pods that Kubernetes told of and the scheduler never did, in the shape of those that it saw."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Select,
    Text,
    and_,
    cast,
    exists,
    func,
    null,
    select,
)

from history.db.schema import (
    applications,
    kubernetes_pods,
    namespaces,
    nodes,
    pod_templates,
    pods,
    pruned_pods,
    unseen_facts,
)
from history.dimensions import SCHEDULER_DIMENSIONS
from history.times import SECOND
from history.usage import holdings
from history.usage.holdings import Ns, Value

#: An application begins when the shim hears of its first pod, a little after that was created.
SHIM_DELAY_NS = 15 * SECOND

_pod, _template = kubernetes_pods.c, pod_templates.c
END_NS = func.coalesce(_pod.finished_ns, _pod.gone_ns)
#: It takes the place of `pods.pod_id`.
POD_ID = func.hashtextextended(_pod.uid, 0, type_=BigInteger)
_started_ns = func.coalesce(_pod.scheduled_ns, _pod.created_ns)

#: As `holdings.OF_POD`. Its application is the life of the id that it asked for, if there was one.
OF_POD: dict[str, Value] = holdings.OF_POD | {
    "application_id": _template.application,
    "app_id": applications.c.id,
    "node": _pod.node,
    "node_id": nodes.c.id,
    "namespace": _template.namespace,
    "kind": holdings.KIND_BY_KUBERNETES,
    "pod_name": _pod.name,
    **{each.column: cast(null(), Text) for each in SCHEDULER_DIMENSIONS},
    "tags": func.jsonb_strip_nulls(holdings.merged(_template.gang_tags, holdings.tags_by_kubernetes)).cast(
        _template.tags.type
    ),
    "workload": func.coalesce(
        holdings.workload_by_kubernetes, holdings.without_generated_suffix(_template.application)
    ),
    "pool": holdings.pool_at(_pod.cluster_id, _started_ns),
    "node_size": cast(null(), Text),
    "node_labels": holdings.node_labels_at(_started_ns),
    "namespace_labels": holdings.labels_at(namespaces, _started_ns),
}
#: What a team's filter reads.
KEYED: dict[str, Value] = {"key_id": unseen_facts.c.key_id, "dated_ns": unseen_facts.c.first_ns}


def of_pod(cluster_id: int) -> dict[str, Value]:
    """`OF_POD`, in a form whose pool Citus can find."""
    return OF_POD | {"pool": holdings.pool_at(cluster_id, _started_ns)}


def is_unseen(cluster_id: int, pods_from_ns: int) -> ColumnElement[bool]:
    """Picks them among `kubernetes_pods`. Whether the scheduler saw a pod of pruned time is not known."""
    seen = exists().where(
        pods.c.cluster_id == cluster_id, pods.c.key == _pod.uid, pods.c.closed_ns >= pods_from_ns
    )
    is_kept = func.coalesce(END_NS, pods_from_ns) >= pods_from_ns
    is_kept &= ~was_pruned(cluster_id)
    return and_(
        _pod.cluster_id == cluster_id, _pod.created_ns.is_not(None), is_kept, ~seen.correlate_except(pods)
    )


def was_pruned(cluster_id: Ns) -> ColumnElement[bool]:
    """Of a row of `kubernetes_pods` that has outlasted the scheduler's row."""
    gone = pruned_pods.c
    return exists().where(gone.cluster_id == cluster_id, gone.key == _pod.uid).correlate_except(pruned_pods)


def joined(cluster_id: int, observed_ns: int, rows: FromClause = kubernetes_pods) -> FromClause:
    """Rows of `kubernetes_pods`, and the tables that `OF_POD` reads."""
    its_application = _life(applications, cluster_id, observed_ns, _template.application, _pod.created_ns)
    its_node = _life(nodes, cluster_id, observed_ns, _pod.node, _started_ns)
    its_namespace = and_(namespaces.c.cluster_id == cluster_id, namespaces.c.name == _template.namespace)
    return (
        holdings.with_templates(rows)
        .outerjoin(applications, its_application)
        .outerjoin(nodes, its_node)
        .outerjoin(namespaces, its_namespace)
    )


def select_unseen(cluster_id: int, observed_ns: int, *columns: Any) -> Select[Any]:
    """Those that `unseen_facts` lists, which is quicker than to look for them."""
    listed = unseen_facts.join(
        kubernetes_pods, and_(_pod.cluster_id == cluster_id, _pod.uid == unseen_facts.c.uid)
    )
    rows = select(*columns).select_from(joined(cluster_id, observed_ns, listed))
    return rows.where(unseen_facts.c.cluster_id == cluster_id)


def in_window(start_ns: Ns, end_ns: Ns) -> ColumnElement[bool]:
    return and_(unseen_facts.c.first_ns < end_ns, func.coalesce(END_NS, start_ns) >= start_ns)


def _life(table: Any, cluster_id: int, observed_ns: int, name: Value, at_ns: Value) -> ColumnElement[bool]:
    """Joins the first life of a name that had not ended by then. A life is known only as far as observed."""
    lives = table.alias()
    first = (
        select(lives.c.id)
        .where(
            lives.c.cluster_id == cluster_id, lives.c.name == name, lives.c.start_ns - SHIM_DELAY_NS <= at_ns
        )
        .where(func.coalesce(lives.c.end_ns, at_ns) >= at_ns, _pod.created_ns <= observed_ns + SHIM_DELAY_NS)
        .order_by(lives.c.start_ns)
        .limit(1)
        .correlate_except(lives)
    )
    return and_(table.c.cluster_id == cluster_id, table.c.id == first.scalar_subquery())
