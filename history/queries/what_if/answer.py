"""`what-if` in two steps, so that no transaction stays open while the replays run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from history.errors import BadInputError, NotFoundError
from history.queries.core.base import Cluster, Gap, Result, Row, Subject, Window
from history.queries.core.question import answers
from history.queries.core.reader import EVERYTHING, NotForTeamsError, Reader
from history.queries.measures import capacity
from history.queries.measures.costs import Pricing, money, summed_with_costs, tariff_for
from history.queries.measures.scope import Grouping, Scope
from history.queries.parameters.what_if import WhatIf
from history.queries.what_if import limits, rows, words, workload
from history.queries.what_if.scenario import Scenario
from history.replay import experiment
from history.replay.experiment import Experiment, OnProgress, Tallies
from history.replay.observed import NEVER, Observed, SeenPod
from history.scheduling.settings import paths_up
from history.times import DAY, format_time, parse_zone
from history.wording import counted

_USUAL_NS = 7 * DAY


@dataclass
class Comparison(Result):
    """Its rows are those of `queues` or of `pools`, as was asked."""

    queues: list[Row] = field(default_factory=list)
    pools: list[Row] = field(default_factory=list)
    is_change: bool = False


@dataclass
class Plan:
    """All that the replays need from the database."""

    experiments: dict[str, Experiment]  # by partition
    by: str
    costs: Mapping[str, Mapping[str, Decimal]]  # by partition and pool
    currency: str | None
    notes: list[str]
    subject: Subject
    gaps: list[Gap] = field(default_factory=list)

    @property
    def is_change(self) -> bool:
        return any(each.changed for each in self.experiments.values())

    def answer(
        self,
        on_progress: OnProgress = lambda _: None,
        run: Callable[[Sequence[Experiment], OnProgress], list[Tallies]] = experiment.run,
    ) -> Comparison:
        queues, pools = list[Row](), list[Row]()
        tallies = run(list(self.experiments.values()), on_progress)
        for (name, its), came in zip(self.experiments.items(), tallies, strict=True):
            queues += ({"partition": name} | row for row in rows.of_queues(its, came))
            pools += (
                {"partition": name} | row for row in rows.of_pools(its, came, self.costs[name], self.currency)
            )
        notes = [words.of_change(queues) if self.is_change else words.of_backtest(queues)]
        notes += [*words.of_pools(pools, self.is_change), *words.of_misses(queues), *self.notes]
        columns, chosen = (rows.POOL_COLUMNS, pools) if self.by == "pool" else (rows.QUEUE_COLUMNS, queues)
        listed = [{name: row[name] for name in columns} for row in chosen]
        return Comparison(
            list(columns), listed, notes, self.gaps, queues=queues, pools=pools, is_change=self.is_change
        )


@answers(WhatIf)
def what_if(reader: Reader, asked: WhatIf) -> Plan:
    scenario = Scenario(asked)
    scope, window = subject_of(reader, asked)
    workload.check_size(scope, window)
    pods, seen = workload.Workload(scope, window), limits.read(scope, window)
    names = [name for name in sorted(pods.by_partition) if asked.partition in (None, name)]
    if not names:
        where = f"partition {asked.partition}" if asked.partition else f"cluster {scope.cluster.name}"
        raise NotFoundError(f"there is nothing to replay: no pod waited or ran in {where} {_span(window)}")
    observed = {name: pods.observed(name, seen[name].configuration) for name in names}
    experiments = scenario.experiments(observed, seen)
    notes = [*scenario.notes, *_unknowns(observed, seen, pods.left_out)]
    if asked.from_ns is None and window.start_ns > scope.cluster.first_ns:
        notes.append(f"The replay is of the time {_span(window)}.")
    costs, currency = _costs(scope, window)
    return Plan(experiments, asked.by, costs, currency, notes, Subject([scope.cluster], window))


def subject_of(reader: Reader, asked: WhatIf) -> tuple[Scope, Window]:
    """The one cluster, and the observed part of the window."""
    if reader.teams is not EVERYTHING:
        raise NotForTeamsError("all teams' pods")
    wanted, clusters = Window.of(asked.from_ns, asked.to_ns), reader.clusters(asked.cluster)
    observed = [each for each in clusters if not each.observed(wanted).empty]
    if not observed:
        histories = "".join(
            f" Cluster {each.name} was observed {_span(each.observed(Window()))}."
            for each in clusters
            if each.observed_ns
        )
        raise NotFoundError(f"there is nothing to replay: no part of this window was observed.{histories}")
    if len(observed) > 1:
        raise BadInputError(
            f"a replay is of one cluster: choose {words.listed([each.name for each in observed], 10, 'or')}"
        )
    cluster: Cluster = observed[0]
    window = cluster.observed(wanted)
    if asked.from_ns is None:
        kept_ns = cluster.pods_from_ns if cluster.pods_from_ns < window.end_ns else 0
        window = window.within(max(window.end_ns - _USUAL_NS, kept_ns), window.end_ns)
    cluster.require("pods", window.start_ns, "a replay")
    return Scope(reader, cluster, Grouping(("partition", "pool"))), window


def _span(window: Window) -> str:
    return "from {} to {}".format(*(format_time(ns - ns % 10**9) for ns in (window.start_ns, window.end_ns)))


def _unknowns(
    observed: Mapping[str, Observed], seen: Mapping[str, limits.Seen], left_out: int
) -> Iterator[str]:
    if left_out:
        yield f"The replay leaves out {counted(left_out, 'pod')} whose queue or size was never seen."
    if unused := sum(
        int((its.pods[:, SeenPod._fields.index("start_ns")] == NEVER).sum()) for its in observed.values()
    ):
        yield (
            f"{counted(unused, 'pod')} never ran. Such a pod waits no longer than it did, and if it starts, "
            "it runs as long as is usual for its queue and size, or until it was withdrawn."
        )
    for name, its in observed.items():
        used = {path for leaf in {each.queue for each in its.applications} for path in paths_up(leaf)}
        if unseen := sorted(used & seen[name].undescribed - {"root"}):
            yield f"The limits of {words.listed(unseen)} were never seen, so the replay may lack some."
        if "nodeSortingPolicy" not in seen[name].details:
            yield f"The nodesortpolicy of partition {name} was never seen, and is taken to have been fair."


def _costs(scope: Scope, window: Window) -> tuple[dict[str, dict[str, Decimal]], str | None]:
    """Of the pools that had a price all the time."""
    costs: dict[str, dict[str, Decimal]] = defaultdict(dict)
    if not (tariff := tariff_for(scope.reader, None, parse_zone(None))):
        return costs, None
    sums = summed_with_costs(
        Pricing(scope, [window.start_ns, window.end_ns], tariff).priced(capacity.offered)
    )
    in_part = {key for (_, key, _), (amount, _, _, unpriced) in sums.items() if 0 < unpriced < amount}
    for (_, key, resource), (_, _, cost, unpriced) in sums.items():
        if not unpriced and key not in in_part:
            its, pool = costs[key[0] or workload.partition_name(scope, None)], str(key[1])
            its[pool] = its.get(pool, Decimal()) + money(resource, cost)
    return costs, tariff.currency
