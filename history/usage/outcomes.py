"""What Kubernetes's pods tell of an application: its result, workload and namespace.

Each is an expression on `applications`. Citus runs such a subquery only if it names the cluster itself.
"""

from functools import cache
from typing import Any, cast

from sqlalchemy import (
    ColumnElement,
    ScalarSelect,
    Select,
    Text,
    and_,
    case,
    exists,
    func,
    literal,
    or_,
    select,
    union_all,
)
from sqlalchemy.sql.visitors import replacement_traverse

from history.db.schema import (
    Say,
    applications,
    kubernetes_pods,
    pod_facts,
    pod_templates,
    pods,
    pruned_outcomes,
    pruned_pods,
)
from history.usage import endings
from history.usage.holdings import (
    IS_SHARED,
    Value,
    with_kubernetes,
    without_generated_suffix,
    workload_by_kubernetes,
)

#: Such an application may last for months.
_IS_SHARED = and_(IS_SHARED, applications.c.end_ns.is_(None))
_FAILED_BY_SCHEDULER = applications.c.state.in_(("Failed", "Rejected"))


@cache
def result(cluster_id: int | Value) -> Value:
    """The worst of its steps. Of each, the last pod counts, so a retry does.

    Where the pods do not tell, one that the scheduler failed or rejected has failed.
    """
    last = _tries(cluster_id).subquery().c
    words = {endings.HAS_SUCCEEDED: endings.SUCCEEDED, endings.HAS_FAILED: endings.FAILED}
    worst = select(case(words, value=func.max(last.verdict))).where(last.age == 1)
    found = case((applications.c.end_ns.is_not(None), worst.scalar_subquery()))
    by_scheduler = case((_FAILED_BY_SCHEDULER, endings.FAILED))
    return func.coalesce(_pruned(cluster_id, "result"), found, by_scheduler, type_=Text)


def may_have_failed(cluster_id: int, pods_from_ns: int) -> ColumnElement[bool]:
    """Holds wherever `result` is a failure, and takes a small part of the time to work out."""
    fact = pod_facts.c
    has_failed_pod = exists().where(
        fact.cluster_id == cluster_id,
        fact.app_serial == applications.c.serial,
        fact.verdict == endings.HAS_FAILED,
    )
    return or_(_FAILED_BY_SCHEDULER, applications.c.start_ns < pods_from_ns, has_failed_pod)


def deciding_pods(cluster_id: int) -> Select[Any]:
    """Some of its pods, which give the same answers here as all of them, whatever pods are yet to come.

    Of each step's last pods, these are all that a retry may yet mend, and one of each kind of the others.
    """
    kind = (workload_by_kubernetes.label("workload"), pod_templates.c.namespace)
    last = _tries(cluster_id, pods.c.closed_ns, pods.c.pod_id, pods.c.key, *kind).subquery().c
    unsettled = case((last.verdict > endings.HAS_SUCCEEDED, last.pod_id))
    alike = (last.verdict, last.workload, last.namespace, unsettled)
    number = func.row_number().over(partition_by=alike, order_by=last.closed_ns.desc()).label("number")
    numbered = select(last.pod_id, last.key, number).where(last.age == 1).subquery().c
    return select(numbered.pod_id, numbered.key).where(numbered.number == 1)


def _tries(cluster_id: int | Value, *columns: Value) -> Select[Any]:
    """Its pods with their `verdict`, and their `age` among those of their step. The last has 1."""
    step = (
        workload_by_kubernetes,
        kubernetes_pods.c.step_id,
        (endings.SAY != Say.SERVES).is_(True),
    )
    age = func.rank().over(partition_by=step, order_by=(pods.c.end_ns.desc(), pods.c.pod_id))
    return _of_its_pods(cluster_id, endings.VERDICT.label("verdict"), age.label("age"), *columns)


@cache
def told_workload(cluster_id: int | Value) -> Value:
    return func.coalesce(_pruned(cluster_id, "workload"), _agreed(cluster_id, workload_by_kubernetes))


def workload(cluster_id: int | Value) -> Value:
    return func.coalesce(told_workload(cluster_id), without_generated_suffix(applications.c.name), type_=Text)


@cache
def namespace(cluster_id: int | Value) -> Value:
    told = func.coalesce(_pruned(cluster_id, "namespace"), _agreed(cluster_id, pod_templates.c.namespace))
    return func.coalesce(
        applications.c.namespace, case((~applications.c.namespaces_differ, told)), type_=Text
    )


def _of_its_pods(cluster_id: int | Value, *columns: Any) -> Select[Any]:
    """The columns are written for `pods`, and read from those and from what `prune` has left of others."""
    names = [name for name in pruned_pods.c.keys() if name in pods.c]  # noqa: SIM118
    halves = (
        select(*table.c[*names])
        .where(table.c.cluster_id == cluster_id, table.c.app_id == applications.c.id)
        .where(table.c.closed_ns >= applications.c.start_ns)
        .correlate(applications)
        for table in (pods, pruned_pods)
    )
    both = union_all(*halves).subquery()
    swapped: dict[Any, Any] = {pods: both, **{pods.c[name]: both.c[name] for name in names}}
    if isinstance(cluster_id, int):  # Postgres does not carry it out of the union to the joined tables
        swapped[pods.c.cluster_id] = literal(cluster_id)
    query = select(*columns).select_from(with_kubernetes(pods)).where(~pod_templates.c.placeholder)
    found: Any = replacement_traverse(query, {}, lambda element, **_: swapped.get(element))
    return cast(Select[Any], found).correlate(applications)


def _agreed(cluster_id: int | Value, value: Value) -> Value:
    is_agreed = and_(func.min(value) == func.max(value), func.count(value) == func.count())
    return case((~_IS_SHARED, _of_its_pods(cluster_id, case((is_agreed, func.min(value)))).scalar_subquery()))


def _pruned(cluster_id: int | Value, column: str) -> ScalarSelect[Any]:
    table = pruned_outcomes.c
    found = select(table[column]).where(table.cluster_id == cluster_id, table.id == applications.c.id)
    return found.correlate(applications).scalar_subquery()
