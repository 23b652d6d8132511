"""`why`: a sentence, and then each span of the wait with its cause."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, ColumnElement, cast, column, func, select, true
from sqlalchemy.dialects.postgresql import JSONB

from history.columns.objects import WHY
from history.db.schema import OPEN_NS, applications, pod_facts, pods
from history.errors import NotFoundError
from history.queries.core import units
from history.queries.core.base import Cluster, Result, Row, Subject, Window, moment
from history.queries.core.identity import Found, find
from history.queries.core.moments import pods_pruned, pruned_note
from history.queries.core.question import answers
from history.queries.core.reader import Reader
from history.queries.objects.pod_filters import scope_of
from history.queries.objects.pod_lives import Life, find_pod
from history.queries.parameters.objects import Why
from history.queries.why import words
from history.queries.why.holders import Holders
from history.queries.why.timeline import Timeline, timeline_of
from history.times import format_time
from history.usage import keys, spans

#: The sentence tells this many causes, as far as each is this part of the wait.
_MOST_TOLD, _LEAST_SHARE = 2, 0.1
_MOST_MESSAGES = 500

_fact = pod_facts.c


class Waiter(NamedTuple):
    """An application or a pod."""

    cluster: Cluster
    chosen: ColumnElement[bool]  # its pod facts
    start_ns: int
    user: str | None
    application_ulid: str | None = None  # unless it is a pod

    @classmethod
    def of_application(cls, reader: Reader, found: Found) -> "Waiter":
        app = applications.c
        its = select(app.serial, app.user_name).where(app.cluster_id == found.cluster.id, app.id == found.id)
        serial, user = reader.whole().execute(its).one()
        return cls(found.cluster, _fact.app_serial == serial, found.start_ns, user, found.id)

    @classmethod
    def of_pod(cls, life: Life) -> "Waiter":
        return cls(life.cluster, life.facts, life.row.first_ns, life.row.user_name)


class Wait:
    """Its wait in a window, as far as the pods of that time are kept."""

    def __init__(self, reader: Reader, waiter: Waiter, window: Window) -> None:
        cluster, self._waiter = waiter.cluster, waiter
        self._scope = scope_of(reader, cluster)
        self._window = window.within(max(cluster.pods_from_ns, waiter.start_ns), OPEN_NS)
        self._is_cut = waiter.start_ns < self._window.start_ns
        self.timeline: Timeline = timeline_of(self._scope, self._window, waiter.chosen)
        from_ns, until_ns = self.timeline[:2]
        self.span = Window(int(from_ns[0]), int(until_ns[-1])) if len(from_ns) else Window.at(waiter.start_ns)
        self._holders = Holders(self._scope, self.span, waiter.user)

    def sentence(self) -> str:
        timeline, total_ns = self.timeline, self.timeline.total_ns
        since = f" since {format_time(self._window.start_ns)}" * self._is_cut
        if not total_ns:
            return f"No wait is on record{since}."
        goes_on = self.span.end_ns == self._waiter.cluster.observed_ns
        opening = f"{'Has waited' if goes_on else 'Waited'} {words.duration(total_ns)}{since}."
        first, *others = timeline.longest_first()[:_MOST_TOLD]
        longest = [first, *(each for each in others if each[1] >= _LEAST_SHARE * total_ns)]
        held = [self._holding(code, timeline.codes == code) for code, _ in longest]
        named = self._holders.named(held)
        told = [
            (reason, ns, each, its) for (reason, each), (_, ns), its in zip(held, longest, named, strict=True)
        ]
        return words.sentence(opening, timeline, told, self._waiter.application_ulid)

    def _holding(self, code: int, chosen: Any) -> Any:
        reason = self.timeline.reasons[code]
        return reason, self._holders.during(
            reason, (self.timeline.from_ns[chosen], self.timeline.until_ns[chosen])
        )

    def sums(self) -> list[Row]:
        """A row for each cause, the longest first."""
        sums: dict[tuple[Any, ...], int] = {}
        for code, length_ns in self.timeline.longest_first():
            cause, resource, queue = self.timeline.reasons[code][:3]
            sums[cause.value, resource, queue] = sums.get((cause.value, resource, queue), 0) + length_ns
        names = ("cause", "resource", "limiting_queue", "seconds")
        ordered = sorted(sums.items(), key=lambda item: -item[1])
        return [dict(zip(names, (*cell, units.seconds(ns)), strict=True)) for cell, ns in ordered]

    def rows(self, limit: int) -> list[Row]:
        """The longest spans, in the order of time."""
        from_ns, until_ns, codes, _ = self.timeline
        places = np.sort((from_ns - until_ns).argsort(kind="stable")[:limit]).tolist()
        held = [self._holding(codes[at], slice(at, at + 1)) for at in places]
        messages, rows = self._messages() if places else (), []
        for at, (reason, _), holders in zip(places, held, self._holders.named(held), strict=True):
            start_ns, end_ns = int(from_ns[at]), int(until_ns[at])
            said = (
                text for since_ns, lifted_ns, text in messages if since_ns < end_ns and lifted_ns > start_ns
            )
            values = (reason.cause.value, moment(start_ns), moment(end_ns), units.seconds(end_ns - start_ns))
            more = (reason.resource, reason.limiting_queue, holders, list(reason.pools), next(said, None))
            place = (
                self._waiter.cluster.name,
                self._scope.partition_names.get(reason.queue.partition_id or ""),
            )
            rows.append(dict(zip(WHY.names, (*values, *more, *place), strict=True)))
        return rows

    def _messages(self) -> Sequence[Any]:
        """The scheduler's own words, with when they held."""
        cluster_id, span = self._waiter.cluster.id, self.span
        own = spans.facts(cluster_id).where(self._waiter.chosen, spans.touching(span.start_ns, span.end_ns))
        pod = keys.with_pods(
            select(self._scope.matching(own)), cluster_id, span.start_ns, {"waits": pods.c.waits}
        )
        rows = pod.subquery()
        wait = func.jsonb_array_elements(rows.c.waits).table_valued(column("value", JSONB))
        from_ns, lifted_ns = (cast(wait.c.value[name].astext, BigInteger) for name in ("from_ns", "until_ns"))
        message, until_ns = wait.c.value["message"].astext, func.coalesce(lifted_ns, OPEN_NS)
        said = (
            select(from_ns, until_ns, message)
            .select_from(rows.join(wait, true()))
            .where(message.is_not(None))
        )
        return self._scope.execute(said.order_by(from_ns - until_ns, message).limit(_MOST_MESSAGES)).all()


@answers(Why)
def why(reader: Reader, asked: Why) -> Result:
    window = Window.of(asked.from_ns, asked.to_ns)
    waiter, notes = _find(reader, asked)
    wait = Wait(reader, waiter, window)
    rows = wait.rows(asked.limit)
    if left_out := len(wait.timeline.codes) - len(rows):
        notes.append(
            f"These are the {len(rows):,} longest spans. A higher `limit` gives the {left_out:,} others."
        )
    if pods_pruned(waiter.cluster, max(waiter.start_ns, window.start_ns)):
        notes.append(pruned_note(waiter.cluster, "so were the causes of the waits until then"))
    return Result(WHY.names, rows, [wait.sentence(), *notes], subject=Subject([waiter.cluster], wait.span))


def _find(reader: Reader, asked: Why) -> tuple[Waiter, list[str]]:
    reader.clusters(asked.cluster)  # an unknown one is no unknown name
    try:
        found = find(
            reader,
            asked.name,
            cluster=asked.cluster,
            kind="application",
            partition=asked.partition,
            at_ns=asked.at_ns,
        )
    except NotFoundError as no_application:
        try:
            life, notes = find_pod(reader, asked.cluster, asked.name, asked.at_ns)
        except NotFoundError as no_pod:
            hints = (str(error).partition(". ")[2].removesuffix(".") for error in (no_application, no_pod))
            missing = f"no application or pod has the name or id {asked.name!r}"
            raise NotFoundError(". ".join([missing, *filter(None, hints)][:2])) from None
        if life.row.closed_ns < 0:
            notes.insert(0, "The scheduler never saw this pod: `pod` tells what Kubernetes knew of it.")
        return Waiter.of_pod(life), notes
    return Waiter.of_application(reader, found), []
