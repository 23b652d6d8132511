"""What one run of a workload is, and how it ended. Python and SQL both ask here."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, Subquery, case, func, select
from sqlalchemy.dialects.postgresql import ARRAY, array

from history.db.holdings import Ns, Value, described, labelled
from history.db.outcomes import FAILED, OUTCOME_OF_POD, SUCCEEDED
from history.db.schema import DAY_NS, applications, kubernetes_owners, pod_templates, pods

#: To see that a run with later pods began earlier, those that closed this long before a window are read too.
LOOK_BACK_NS = DAY_NS


#: What `runs` reads.
COLUMNS = ("run", "first_ns", "start_ns", "end_ns", "decided_ns", "failed", "has_ended", "application_failed")


def pods_of_runs(cluster_id: int | Value, start_ns: Ns, end_ns: Ns) -> Select[Any]:
    """`described`, for all pods of the runs that began in a window, and for some others.

    A run is one Job, since an application may hold many. Without a Job, it is one application.
    """
    template, owner = pod_templates.c, kubernetes_owners.c
    of_job = (template.owner_kind == "Job") & ~template.driver
    job_goes_on = of_job & ~owner.gone & owner.outcome.is_(None)  # it may retry
    is_real = (pods.c.kind == "pod") & template.placeholder.is_not(True)
    return described(
        func.coalesce(case((of_job, template.owner_uid)), pods.c.app_id).label("run"),
        *pods.c["first_ns", "end_ns"],
        case((is_real, pods.c.start_ns)).label("start_ns"),
        (pods.c.end_ns.is_not(None) & job_goes_on.is_not(True)).label("has_ended"),
        case((of_job | template.driver, pods.c.end_ns)).label("decided_ns"),
        applications.c.start_ns.label("submitted_ns"),
        case({SUCCEEDED: 0, FAILED: 1}, value=OUTCOME_OF_POD).label("failed"),
        (applications.c.state == "Failed").label("application_failed"),
    ).where(
        pods.c.cluster_id == cluster_id,
        pods.c.closed_ns >= start_ns - LOOK_BACK_NS,
        applications.c.start_ns < end_ns,
        # A gang that timed out may have had nothing but placeholders.
        is_real | (applications.c.running_ns.is_(None) & applications.c.end_ns.is_not(None)),
        ~pods.c.superseded,
    )


def runs(rows: Subquery, keys: Sequence[ColumnElement[Any]], start_ns: Ns, end_ns: Ns) -> Subquery:
    """Of `pods_of_runs`, the runs that began in the window: the keys, `first_ns`, `duration_ns` and `failed`.

    The last two are null until it has ended. `failed` is 1 or 0 by its last driver or Job's pod, so a retry
    counts, or else 1 if the scheduler failed the application.
    """
    run = as_one(rows, keys).subquery().c
    failed = func.coalesce(run.failed, case((run.application_failed, 1)))
    return (
        select(
            *(run[key.name] for key in keys),
            run.first_ns,
            case((run.has_ended, run.end_ns - run.start_ns)).label("duration_ns"),
            case((run.has_ended, failed)).label("failed"),
        )
        .where(run.first_ns >= start_ns, run.first_ns < end_ns)
        .subquery()
    )


def as_one(rows: Subquery, keys: Sequence[ColumnElement[Any]]) -> Select[Any]:
    """Of `pods_of_runs`, one row for those of each run and key. It may take their place in `runs`."""
    pod = rows.c
    last = func.max(array([pod.decided_ns, pod.failed]), type_=ARRAY(BigInteger)).filter(
        pod.decided_ns.is_not(None)
    )
    values: dict[str, Value] = {
        "first_ns": func.min(pod.first_ns),
        "start_ns": func.min(pod.start_ns),
        "end_ns": func.max(pod.end_ns),
        "decided_ns": last[1],
        "failed": last[2],
        "has_ended": func.bool_and(pod.has_ended),
        "application_failed": func.bool_or(pod.application_failed),
    }
    return select(*keys, pod.run, *labelled(values)).group_by(*keys, pod.run)
