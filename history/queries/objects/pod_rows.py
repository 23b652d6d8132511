"""A pod as a row of an answer, whether the scheduler saw it or only Kubernetes did."""

import sys
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from sqlalchemy import ColumnElement, Select, case, cast, false, func, null, or_, select, true

from history.columns.objects import POD
from history.db import schema
from history.db.schema import OPEN_NS, resource_maps, unseen_facts
from history.public_sql import team_rules
from history.queries.core import stored
from history.queries.core.base import Cluster, Row, moment
from history.queries.core.paging import Stored
from history.queries.core.reader import EVERYTHING
from history.queries.core.units import seconds
from history.queries.measures.scope import Scope
from history.queries.objects.pod_filters import fitting_pods
from history.usage import endings, handovers, holdings, unseen_pods
from history.usage.holdings import Value
from history.usage.keys import POD_ROW, SMALL_KEY_OF
from si_events.names import LABEL_PREFIX

#: Many pods have the same of these, so a long list holds each text once.
_REPEATED = (
    *("kind", "state", "application_id", "application_ulid", "node", "node_ulid", "namespace"),
    *("queue", "user_name", "workload", "role", "end_reason", "outcome"),
)

_p, _told = schema.pods.c, schema.kubernetes_pods.c
_DIMENSIONS = (
    *("pod_name", "kind", "application_id", "app_id", "node", "node_id", "namespace", "tags"),
    *("queue", "user_name", "workload", "role", "creator"),
)
_BY_KUBERNETES = {
    "problems": _told.problems,
    "created_ns": _told.created_ns,
    "running_ns": _told.started_ns,
    "start_problem": _told.start_problem,
}


def preemption_for(scope: Scope, pod: Any = _p) -> dict[str, Value]:
    """The columns of `pods` on who preempted it. A team is not told of another team's pod."""
    if scope.reader.teams is EVERYTHING:
        return {"preemption": pod.preemption, "preemptor_id": pod.preemptor_id}
    return team_rules.told_preemption(pod, scope.cluster.id, on_citus=scope.reader.on_citus)


class PodRows:
    """One cluster's pods of either origin. `values` has the same names for both.

    Its statements hold the scope's filters, and are for a reader of everything.
    """

    def __init__(self, scope: Scope, at_ns: int | None, *, seen: bool) -> None:
        self._scope, self.cluster, self.seen = scope, scope.cluster, seen
        cluster, self._spans, columns = scope.cluster, scope.team_spans(), dict[str, Value](_p.items())
        if self._spans is not None:
            columns |= handovers.as_seen_in(_p, self._spans.c, cluster.observed_ns)
        #: The columns of `pods`, as the teams that the scope names know them.
        self.pod = SimpleNamespace(**columns)
        by_scheduler = {name: columns[name] for name in ("task_group", "end_reason", "waits", "requested_ns")}
        by_scheduler |= {"resources": resource_maps.c.resources} | preemption_for(scope, self.pod)
        dimensions = holdings.OF_POD if seen else unseen_pods.OF_POD
        values = {name: dimensions[name] for name in _DIMENSIONS} | _BY_KUBERNETES
        values |= endings.of_seen(cluster.id, columns["end_reason"]) if seen else endings.OF_UNSEEN
        if seen:
            values |= by_scheduler | {
                name: columns[name]
                for name in ("key", "pod_id", "estimated", "first_ns", "start_ns", "end_ns")
            }
            values |= {"resized": or_(self.pod.superseded, _p.part > 0), "seen_by_scheduler": true()}
        else:
            values |= {name: cast(null(), value.type) for name, value in by_scheduler.items()}
            values |= {
                "key": _told.uid,
                "pod_id": unseen_pods.POD_ID,
                "estimated": _told.finished_ns.is_(None) & _told.gone_ns.is_not(None),
                "first_ns": unseen_facts.c.first_ns,
                "start_ns": _told.scheduled_ns,
                "end_ns": unseen_pods.END_NS,
                "resized": false(),
                "seen_by_scheduler": false(),
            }
        start_ns, end_ns, then_ns = (
            values["start_ns"],
            values["end_ns"],
            OPEN_NS if at_ns is None else at_ns,
        )
        self.values = values | {
            "state": case((end_ns <= then_ns, "ended"), (start_ns <= then_ns, "running"), else_="pending"),
            "wait_ns": stored.span_ns(values["requested_ns"], start_ns, end_ns, cluster.observed_ns),
            "run_ns": stored.span_ns(start_ns, end_ns, cluster.observed_ns),
        }

    def select(self, since_ns: int, *conditions: ColumnElement[bool], **wanted: Sequence[str]) -> Select[Any]:
        """The conditions must leave out the pods that closed before `since_ns`.

        `wanted` has the values that some of `values` must be among. An empty list allows any.
        """
        columns, cluster = holdings.labelled(self.values), self.cluster
        wanted = {name: its for name, its in wanted.items() if its}
        by_facts = {name: its for name, its in wanted.items() if self._is_in_facts(name)}
        conditions += tuple(self.values[name].in_(wanted[name]) for name in wanted if name not in by_facts)
        if not self.seen:
            keyed = unseen_pods.of_pod(cluster.id) | unseen_pods.KEYED
            rows = unseen_pods.select_unseen(cluster.id, cluster.observed_ns, *columns)
            return rows.where(*conditions, *self._scope.conditions(keyed))
        source = holdings.joined(fitting_pods(self._scope, since_ns, by_facts))
        rows = select(*list[Any](columns)).select_from(source.outerjoin(resource_maps, holdings.its_size()))
        if self._spans is not None:
            fact = schema.pod_facts.alias().c
            its_key = (
                *(fact[name] == _p[name] for name in ("cluster_id", *POD_ROW)),
                fact.key_id == self._spans.c.key_id,
            )
            rows = rows.where(*its_key, handovers.is_in(_p, self._spans.c, cluster.observed_ns))
        return rows.where(_p.cluster_id == cluster.id, *conditions)

    def _is_in_facts(self, name: str) -> bool:
        """To a team that handed a pod over, it ended then, and not as its facts say."""
        may_differ = self._spans is not None and name in ("end_reason", "outcome")
        return self.seen and name in SMALL_KEY_OF and not may_differ

    def is_theirs_before(self, end_ns: int) -> ColumnElement[bool]:
        """False for a pod that the scope's teams are handed only then or later."""
        if self._spans is None:
            return true()
        return or_(self.pod.start_ns.is_not_distinct_from(_p.start_ns), self.pod.start_ns < end_ns)

    def order(self, sorted_by: str) -> tuple[Value, Value]:
        values = self.values
        first = {
            "requested": values["first_ns"],
            "started": func.coalesce(values["start_ns"], OPEN_NS),
            "ended": func.coalesce(values["end_ns"], OPEN_NS),
            "wait": values["wait_ns"],
            "duration": values["run_ns"],
            "name": stored.sortable(func.coalesce(values["pod_name"], values["key"])),
        }[sorted_by]
        return first, values["pod_id"]


def pod_row(cluster: Cluster, row: Stored) -> Row:
    preemption = row.preemption or {}
    waits = [_wait(row, span) for span in row.waits or ()]
    values = {
        **row._mapping,
        "cluster": cluster.name,
        "allocation_key": row.key,
        "application_ulid": row.app_id,
        "node_ulid": row.node_id,
        "resource": {sys.intern(name): amount for name, amount in (row.resources or {}).items()}
        if row.seen_by_scheduler
        else None,
        "created_at": moment(row.created_ns),
        "requested_at": moment(row.requested_ns),
        "started_at": moment(row.start_ns),
        "running_at": moment(row.running_ns),
        "ended_at": moment(row.end_ns),
        "unseen_seconds": _between(row.created_ns, row.requested_ns),
        "wait_seconds": None if row.requested_ns is None else seconds(row.wait_ns),
        "starting_seconds": _between(row.start_ns, row.running_ns or (row.start_problem and row.end_ns)),
        "run_seconds": seconds(row.run_ns)
        if row.start_ns and (row.seen_by_scheduler or row.end_ns)
        else None,
        "wait_reasons": list(dict.fromkeys(wait["reason"] for wait in waits)),
        "waits": waits,
        "preempted_by": preemption.get("application"),
        "preempted_by_ulid": row.preemptor_id,
        "preemption_message": preemption.get("message"),
        "labels": None if row.tags is None else _labels(row.tags),
    }
    values |= {name: sys.intern(values[name]) for name in _REPEATED if values[name]}
    return {column: values[column] for column in POD.names}


def _between(from_ns: int | None, until_ns: int | None) -> Any:
    """One end is Kubernetes's, which cuts its times to the second."""
    return seconds(max(until_ns - from_ns, 0)) if from_ns and until_ns else None


def _wait(row: Stored, span: dict[str, Any]) -> Row:
    return {
        "reason": span["reason"],
        "started_at": moment(span["from_ns"]),
        "ended_at": moment(span.get("until_ns") or row.start_ns or row.end_ns),
        "message": span.get("message"),
    }


def _labels(tags: Mapping[str, str]) -> dict[str, str]:
    return {
        sys.intern(key.removeprefix(LABEL_PREFIX)): sys.intern(tags[key])
        for key in tags
        if key.startswith(LABEL_PREFIX)
    }
