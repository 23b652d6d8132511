"""How a pod ended, and what that means for its usage and its run, as expressions on `holdings.joined`.

Those with a subquery take the cluster: its number, as Citus needs, or in a view the column of `pods`.
"""

from sqlalchemy import (
    BigInteger,
    SmallInteger,
    Text,
    and_,
    case,
    cast,
    exists,
    func,
    literal,
    null,
    or_,
    select,
)

from history.db.schema import (
    OPEN_NS,
    Say,
    kubernetes_owners,
    kubernetes_pods,
    node_readiness,
    nodes,
    pod_templates,
    pods,
)
from history.log.facts.kubernetes import FINAL_PHASES, OUT_OF_MEMORY, STATUS_UNKNOWN
from history.times import SECOND
from history.usage.holdings import Ns, Value
from history.usage.reuse import built_once

SUCCEEDED, FAILED, STOPPED, RESCHEDULED = "succeeded", "failed", "stopped", "rescheduled"
#: What a pod says of its run. The greatest among a run's steps is its result.
NO_MATTER, HAS_SUCCEEDED, NOT_KNOWN, HAS_FAILED = range(4)

_pod, _told, _template, _owner = pods.c, kubernetes_pods.c, pod_templates.c, kubernetes_owners.c
_SIGTERM = 143
_BY_DRAIN, _BY_COLLECTOR, _BY_TAINT = "EvictionByEvictionAPI", "DeletionByPodGC", "DeletionByTaintManager"
#: By default, Kubernetes gives up the pods of a silent node after five minutes and their grace period.
_GIVEN_UP_WITHIN_NS = literal(15 * 60 * SECOND, BigInteger)

SAY = func.coalesce(_owner.say, _template.say)
#: No kubelet told that its containers had ended.
_IS_UNCONFIRMED = _told.exit_code.is_(None) | (_told.reason == STATUS_UNKNOWN)


@built_once
def _is_earlier_try(cluster_id: Ns) -> Value:
    """The scheduler placed the same pod again, as after a failed binding. Kubernetes tells of the last."""
    later = pods.alias("later_try").c
    has_later = (
        exists()
        .where(later.cluster_id == cluster_id, later.key == _pod.key, later.pod_id > _pod.pod_id)
        .where(later.closed_ns >= _pod.closed_ns, later.start_ns >= _pod.end_ns)
        .correlate(pods)
    )
    ended_early = _told.uid.is_not(None) & (_pod.end_ns < func.coalesce(_told.finished_ns, _pod.end_ns + 1))
    return case((ended_early, has_later), else_=False)


def _outcome(end_reason: Value) -> Value:
    is_going = _told.phase.in_(FINAL_PHASES) | _told.deleted | _told.deletion_ns.is_not(None)
    disruption = case((is_going, _told.disruption))
    was_told_to_stop = and_(
        SAY != Say.DECIDES,
        func.coalesce(_told.reason, "Error").in_(("Error", STATUS_UNKNOWN)),
        or_(_told.exit_code == _SIGTERM, _told.deletion_ns < _told.finished_ns),
    )
    return case(
        ((_told.phase == "Failed") & (_told.reason == OUT_OF_MEMORY), FAILED),
        ((end_reason == "preempted") | (disruption == "PreemptionByScheduler"), "preempted"),
        (disruption == _BY_DRAIN, "drained"),
        ((end_reason == "node_removed") & _IS_UNCONFIRMED, "node_lost"),
        (disruption == _BY_COLLECTOR, "node_lost"),
        (disruption.is_not(None) | (_told.reason == "Evicted"), "evicted"),
        (_told.phase == "Succeeded", SUCCEEDED),
        ((_told.phase == "Failed") & was_told_to_stop, STOPPED),
        (_told.phase == "Failed", FAILED),
    )


_OF_LAST_TRY = {"phase": _told.phase, "exit_code": _told.exit_code, "exit_reason": _told.reason}
#: How a pod ended that the scheduler never saw.
OF_UNSEEN: dict[str, Value] = {
    **_OF_LAST_TRY,
    "restarts": _told.restarts,
    "outcome": _outcome(cast(null(), Text)),
}


def of_seen(cluster_id: Ns, end_reason: Value = _pod.end_reason) -> dict[str, Value]:
    """The same for a row of `pods`."""
    is_earlier_try = _is_earlier_try(cluster_id)
    return {
        **{name: case((~is_earlier_try, value)) for name, value in _OF_LAST_TRY.items()},
        "restarts": _told.restarts,
        "outcome": case((is_earlier_try, RESCHEDULED), else_=_outcome(end_reason)),
    }


def oom_killed(cluster_id: Ns) -> Value:
    """Null if Kubernetes told nothing of the pod."""
    was_killed = _told.problems.contains([OUT_OF_MEMORY]).is_(True)
    return case((_told.uid.is_not(None), and_(was_killed, ~_is_earlier_try(cluster_id))))


def _verdict() -> Value:
    """By the pod's Job, if that has ended, since one pod of a Job may fail and another do its work."""
    by_phase = case({"Succeeded": SUCCEEDED, "Failed": FAILED}, value=_told.phase)
    by_pod = case((_outcome(_pod.end_reason) == STOPPED, STOPPED), else_=by_phase)
    result = func.coalesce(_owner.outcome, by_pod)
    verdict = case(
        (SAY.is_(None) | (SAY == Say.SERVES), null()),
        (result == FAILED, HAS_FAILED),
        (SAY == Say.ONLY_FAILS, NOT_KNOWN),
        (result == SUCCEEDED, HAS_SUCCEEDED),
        (SAY == Say.CONTRIBUTES, NO_MATTER),
        else_=NOT_KNOWN,
    )
    return cast(verdict, SmallInteger)


#: Null for a pod that has no say in its run's result.
VERDICT = _verdict()


def _node_dead_ns(cluster_id: Ns) -> Value:
    """A dead node cannot end its pods, so the scheduler lists them until someone removes the node."""
    due_ns = case(
        (_told.disruption.is_distinct_from(_BY_COLLECTOR), func.coalesce(_told.due_ns, _told.deletion_ns))
    )
    was_removed = (_pod.end_reason == "node_removed") | (_told.disruption == _BY_COLLECTOR)
    silence, heard = (node_readiness.alias(name).c for name in ("silence", "heard"))
    came_back = exists().where(
        heard.cluster_id == cluster_id,
        heard.name == silence.name,
        ~heard.is_silent,
        heard.since_ns > silence.since_ns,
        heard.since_ns < func.coalesce(due_ns, _pod.end_ns),
    )
    since_ns = func.min(silence.since_ns)
    is_due_soon = due_ns <= since_ns + _GIVEN_UP_WITHIN_NS
    by_node = (
        select(case((is_due_soon, func.greatest(due_ns, since_ns)), else_=since_ns))
        .where(silence.cluster_id == cluster_id, silence.name == nodes.c.name, silence.is_silent)
        .where(silence.since_ns >= _pod.start_ns, ~came_back.correlate_except(heard.name.table))
        .correlate_except(silence.name.table)
    )
    return case(
        (_IS_UNCONFIRMED.is_not(True) | _pod.app_id.is_(None), null()),
        ((_told.disruption == _BY_TAINT) & due_ns.is_not(None), due_ns),
        (was_removed | due_ns.is_not(None), by_node.scalar_subquery()),
    ).cast(BigInteger)


@built_once
def lost_ns(cluster_id: Ns) -> Value:
    """From when its time is its dead node's, and no longer its usage."""
    dead_ns = _node_dead_ns(cluster_id)
    is_cut = func.coalesce(_pod.until_ns, OPEN_NS) > dead_ns
    return case((_pod.from_ns.is_not(None) & is_cut, func.greatest(dead_ns, _pod.from_ns)))


def held(cluster_id: Ns) -> dict[str, Value]:
    """The columns of `pods` that say what it is billed for."""
    lost = lost_ns(cluster_id)
    return {"until_ns": func.coalesce(lost, _pod.until_ns), "estimated": _pod.estimated | lost.is_not(None)}
