"""The pods that claimed devices through Dynamic Resource Allocation. YuniKorn counts those in no size."""

from collections import defaultdict

from sqlalchemy import and_, func, select, tuple_

from history.db.schema import kubernetes_pods, pod_facts, pods
from history.dimensions import TEAM
from history.queries.core.base import Window
from history.queries.core.reader import Reader
from history.queries.measures.scope import Grouping, Scope
from history.usage import spans
from history.wording import counted

_MOST_NAMED = 50

_told = kubernetes_pods.c


def notes_by_team(reader: Reader, window: Window) -> dict[str, list[str]]:
    """For each team that had such pods running in the window, a note that names them."""
    found: dict[str, set[tuple[str, int, int]]] = defaultdict(set)
    for cluster in reader.clusters():
        claiming = and_(_told.cluster_id == cluster.id, _told.has_claims)
        seen = cluster.observed(window)
        if seen.empty or not reader.execute(select(_told.uid).where(claiming).limit(1)).first():
            continue
        theirs = select(*pods.c["closed_ns", "pod_id"]).where(
            claiming,
            pods.c.cluster_id == cluster.id,
            pods.c.key == _told.uid,
            pods.c.closed_ns >= seen.start_ns,
        )
        for scope, part in Scope(reader, cluster, Grouping((TEAM, "namespace", "pod"))).by_rules(seen):
            held = spans.held(cluster.id, part.start_ns, part.end_ns)
            held = held.where(tuple_(*pod_facts.c["closed_ns", "pod_id"]).in_(theirs))
            query = scope.grouped(held, ["pod_id"], lambda _: {"sizes": func.count()}, part.start_ns)
            for pod_id, _, team, namespace, name in scope.execute(query):
                found[team].add((f"{namespace}/{name}", cluster.id, pod_id))
    return {team: [_note(team, its)] for team, its in found.items()}


def _note(team: str, claiming: set[tuple[str, int, int]]) -> str:
    names = sorted({name for name, *_ in claiming})
    more = " and more: see `has_claims` in the view `kubernetes_pods`" * (len(names) > _MOST_NAMED)
    return (
        f"{counted(len(claiming), 'pod')} of {team} claimed devices through DRA, which are in no size and "
        f"are not billed as usage: {', '.join(names[:_MOST_NAMED])}{more}."
    )
