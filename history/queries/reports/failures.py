"""Which pods failed, why, and how much work that lost."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import (
    Integer,
    case,
    cast,
    func,
)

from history.db.bulk import is_among
from history.db.schema import (
    kubernetes_pods,
    pod_facts,
    pod_outcomes,
    unseen_facts,
)
from history.queries.core import units
from history.queries.core.base import Result
from history.queries.core.question import answers
from history.queries.core.reader import Reader
from history.queries.measures.periods import Periods, period_of
from history.queries.measures.scope import Grouping, Key, Scope, in_order, words
from history.queries.parameters.totals import Failures
from history.queries.reports.frame import Frame
from history.usage import endings, holdings, keys, spans, unseen_pods
from si_events.names import VCORE

_REASON = "reason"
_FIGURES = ["resource", "unit", "pods", "ended_pods", "share", "lost_amount", "estimated_amount"]
_COUNTS = ["exit_codes", "end_reasons", "outcomes"]
_told = kubernetes_pods.c


@dataclass
class _Tally:
    pods: int = 0
    lost: Counter[str] = field(default_factory=Counter)
    estimated: Counter[str] = field(default_factory=Counter)
    exit_codes: Counter[str] = field(default_factory=Counter)
    end_reasons: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)


class _Ending(NamedTuple):
    """Some pods that ended alike."""

    period: int
    key: Key
    pods: int
    phase: str | None
    exit_reason: str | None
    exit_code: int | None
    outcome: str | None
    end_reason: str | None = None
    held_ns: int | None = None  # unknown if they ran unseen by the scheduler
    size: Mapping[str, int] = {}
    estimated: bool = False


@answers(Failures)
def failures(reader: Reader, asked: Failures) -> Result:
    """The pods that ended in the window in phase Failed. `lost_amount` is all that they had held by then.

    One that stopped as it was told to has not failed. `share` is of `ended_pods`: those of the same group
    that ended in the window with a known phase.
    """
    resources = words(asked.resources) or (VCORE,)
    by = [name for name in words(asked.by) if name != _REASON]
    frame = Frame(reader, "failures", Grouping.of(by, asked.filters, asked.depth), asked)
    tallies: dict[tuple[int, Key, str | None], _Tally] = defaultdict(_Tally)
    ended: Counter[tuple[int, Key]] = Counter()
    unknown = unsized = stopped = 0
    for scope in frame.scopes():
        for row in (*_seen(scope, frame.periods), *_unseen(scope, frame.periods)):
            key = row.key
            if row.outcome == endings.RESCHEDULED:
                continue
            if row.phase is None:
                unknown += row.pods
                continue
            ended[row.period, key] += row.pods
            if row.outcome == endings.STOPPED:
                stopped += row.pods
            elif row.phase == "Failed":
                _add(tallies[row.period, key, row.exit_reason], row)
                unsized += row.pods * (row.held_ns is None)
    rows = []
    for cell in sorted(
        tallies, key=lambda cell: (cell[0], -tallies[cell].pods, in_order((*cell[1], cell[2])))
    ):
        (period, key, reason), tally = cell, tallies[cell]
        rows += [
            frame.periods.label(period)
            | dict(zip(by, key, strict=True))
            | {
                _REASON: reason,
                "resource": resource,
                "unit": units.unit_of(resource).usage,
                "pods": tally.pods,
                "ended_pods": ended[period, key],
                "share": units.ratio(tally.pods, ended[period, key], 4),
                "lost_amount": units.hours(resource, tally.lost[resource]),
                "estimated_amount": units.hours(resource, tally.estimated[resource]),
                "exit_codes": dict(tally.exit_codes.most_common()),
                "end_reasons": dict(tally.end_reasons.most_common()),
                "outcomes": dict(tally.outcomes.most_common()),
            }
            for resource in resources
        ]
    if unknown:
        frame.notes.append(
            f"Kubernetes told no outcome of {unknown:,} of the {unknown + ended.total():,} pods that ended, "
            "so they are left out. `--kubernetes` watches it, and `import` reads kubectl's JSON."
        )
    if stopped:
        frame.notes.append(
            f"{stopped:,} more are in phase Failed only because they were told to stop, as executors are "
            "when their driver ends. `pods --outcome stopped` lists them."
        )
    if unsized:
        frame.notes.append(
            f"{unsized:,} of the pods ran unseen by the scheduler, so what they lost is not counted."
        )
    return frame.result([*by, _REASON, *_FIGURES, *_COUNTS], rows, "No pod is known to have failed.")


@answers(Failures)
def failure_rates(reader: Reader, asked: Failures) -> Result:
    """`pods` and `ended_pods` of every group, even of one without a failure.

    A preemption is no fault of a node or a workload, so it does not count as a failure here.
    """
    frame = Frame(reader, "failures", Grouping.of(asked.by, asked.filters), asked)
    counts: dict[Key, Counter[str]] = defaultdict(Counter)
    for scope in frame.scopes():
        for row in (*_seen(scope, frame.periods), *_unseen(scope, frame.periods)):
            if row.phase is not None:
                has_failed = row.phase == "Failed" and row.outcome not in (endings.STOPPED, "preempted")
                counts[row.key].update(pods=row.pods * has_failed, ended_pods=row.pods)
    rows = [dict(zip(frame.grouping.by, key, strict=True), **its) for key, its in counts.items()]
    return frame.result([*frame.grouping.by, "pods", "ended_pods"], rows)


def _add(tally: _Tally, row: _Ending) -> None:
    tally.pods += row.pods
    for counts, value in (
        (tally.exit_codes, row.exit_code),
        (tally.end_reasons, row.end_reason),
        (tally.outcomes, row.outcome),
    ):
        if value is not None and row.pods:
            counts[str(value)] += row.pods
    for resource, size in row.size.items():
        tally.lost[resource] += size * (row.held_ns or 0)
        tally.estimated[resource] += size * (row.held_ns or 0) * row.estimated


def _seen(scope: Scope, periods: Periods) -> Iterator[_Ending]:
    window, cluster_id, pod = periods.window, scope.cluster.id, pod_facts.c
    described = keys.LOOKUPS["outcome_id"].rows(
        cluster_id, *pod_outcomes.c["phase", "exit_reason", "exit_code", "outcome", "end_reason"]
    )
    outcomes = {row[0]: row[1:] for row in scope.execute(described)}
    has_failed = is_among(pod.outcome_id, (id for id, outcome in outcomes.items() if outcome[0] == "Failed"))
    ended = spans.facts(
        cluster_id,
        period_of(pod.end_ns, periods.edges).label("period"),
        case((has_failed, pod.resource_map_id)).label("size_id"),  # only these have lost anything
        cast(~pod.superseded, Integer).label("pods"),
        func.greatest(pod.until_ns - pod.from_ns, 0).label("held_ns"),
    ).where(
        spans.touching(window.start_ns, window.end_ns),
        pod.does_work,
        pod.end_ns >= window.start_ns,
        pod.end_ns < window.end_ns,
    )
    query = scope.summed(
        ended,
        ["period", "outcome_id", "size_id", "estimated"],
        lambda rows: {name: func.sum(rows[name]) for name in ("pods", "held_ns")},
        window.start_ns,
    )
    rows = scope.execute(query).all()
    sizes = scope.sizes({row.size_id for row in rows})
    for period, outcome_id, size_id, estimated, count, held_ns, *key in rows:
        ending = _Ending(period, tuple(key), int(count), *outcomes[outcome_id])
        yield ending._replace(held_ns=int(held_ns), size=sizes[size_id], estimated=estimated)


def _unseen(scope: Scope, periods: Periods) -> Iterator[_Ending]:
    """Placeholders do no work, and other schedulers' pods are not ours."""
    window, cluster = periods.window, scope.cluster
    alike = {
        "period": period_of(_told.finished_ns, periods.edges),
        **endings.OF_UNSEEN,
        "has_run": _told.scheduled_ns.is_not(None),
    }
    own = unseen_pods.KEYED
    ended = unseen_pods.select_unseen(
        cluster.id, cluster.observed_ns, *holdings.labelled(alike | own | unseen_pods.of_pod(cluster.id))
    ).where(
        unseen_facts.c.first_ns < window.end_ns,
        _told.finished_ns >= window.start_ns,
        _told.finished_ns < window.end_ns,
        holdings.KIND_BY_KUBERNETES == "pod",
    )
    names = ["period", "has_run", "phase", "exit_reason", "exit_code", "outcome"]
    for period, has_run, phase, reason, exit_code, outcome, count, *key in scope.execute(
        scope.grouped(ended, names, lambda _: {"pods": func.count()})
    ):
        yield _Ending(
            period, tuple(key), count, phase, reason, exit_code, outcome, held_ns=None if has_run else 0
        )
