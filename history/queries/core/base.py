"""What every question shares: its clusters, its window and the shape of its answer.

A question is a function `f(reader, *, keywords) -> Result`. It takes times as nanoseconds.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import select

from history.db import schema
from history.db.schema import EARLIEST_NS, OPEN_NS, clamp
from history.errors import BadInputError, HistoryError, RefusedError
from history.log.facts.text import storable
from history.times import format_time, to_datetime
from history.vocabulary import CLOCK_STEPPED_BACK, CLOCK_STEPPED_FORWARD
from history.wording import counted

if TYPE_CHECKING:
    import pandas

    from history.queries.core.reader import Reader

Row = dict[str, Any]
Detail = Literal["snapshots", "events", "pods"]


_GAPS_SPELLED_OUT = 3


class PrunedError(RefusedError):
    """The answer needs detail that `prune` has removed."""


@dataclass(frozen=True)
class Gap:
    """A span in which a cluster was not observed."""

    cluster: str
    started_at: datetime
    ended_at: datetime
    reason: str
    events_lost: int | None


@dataclass(frozen=True)
class Subject:
    """What an answer is about, where that is not just what was asked. It decides the answer's caveats."""

    clusters: Sequence["Cluster"] | None = None
    span: "Window | None" = None  # the time that it covers, such as an object's life
    moments: Sequence[int | None] = ()  # those that it is as of. None is the last one observed
    is_final: bool = False  # it has all its notes, as a statement does


@dataclass
class Result:
    """Rows of plain values, and what the reader should know about them."""

    columns: list[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)  # those that the window touches
    next: str | None = None  # pass it back to get the next page
    subject: Subject = field(default=Subject(), compare=False, repr=False, kw_only=True)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Row:
        return self.rows[index]

    def remarks(self) -> list[str]:
        """The notes and the gaps as sentences, for a reader who sees only text."""
        lines = [_describe(gap) for gap in self.gaps[:_GAPS_SPELLED_OUT]]
        if (more := len(self.gaps) - len(lines)) > 0:
            lines.append(f"The window touches {counted(more, 'more gap')}: `status --show gaps` lists them.")
        return [*self.notes, *lines]

    def to_dataframe(self) -> "pandas.DataFrame":
        """The rows as a pandas DataFrame. Decimals become floats, so that they sum and plot."""
        try:
            import pandas
        except ImportError:
            raise HistoryError("to_dataframe() needs pandas: install it with `pip install pandas`") from None
        records = [tuple(row.get(name) for name in self.columns) for row in self.rows]
        frame = pandas.DataFrame.from_records(records, columns=self.columns, coerce_float=True)
        for name in self.columns:
            # pandas has no type for times with several offsets, as on both sides of a change of the clocks.
            if frame[name].dtype == object and pandas.api.types.infer_dtype(frame[name]) == "datetime":
                frame[name] = pandas.to_datetime(frame[name], utc=True)
        return frame


def _describe(gap: Gap) -> str:
    start, end = (moment.isoformat().replace("+00:00", "Z") for moment in (gap.started_at, gap.ended_at))
    if gap.reason == CLOCK_STEPPED_BACK:
        return (
            f"The clock of cluster {gap.cluster} stepped back from about {end} to {start}, "
            "so the pods that ran through that are estimated."
        )
    if gap.reason == CLOCK_STEPPED_FORWARD:
        return (
            f"The clock of cluster {gap.cluster} stepped forward from about {start} to {end}. "
            "That time is not billed, and the pods that ran through it are estimated."
        )
    lost = f", {gap.events_lost:,} events lost" if gap.events_lost else ""
    return f"The window touches a gap in cluster {gap.cluster}: {start} to {end} ({gap.reason}{lost})."


@dataclass(frozen=True)
class Window:
    """The half-open span [start_ns, end_ns)."""

    start_ns: int = EARLIEST_NS
    end_ns: int = OPEN_NS

    def __post_init__(self) -> None:
        if self.end_ns < self.start_ns:
            raise BadInputError(
                f"the window is reversed: it starts at {format_time(self.start_ns)} and ends at "
                f"{format_time(self.end_ns)}. Give the earlier time as `from`"
            )

    @classmethod
    def of(cls, from_ns: int | None, to_ns: int | None) -> "Window":
        """The window that a user asked for. None leaves that side open."""
        if from_ns is not None and to_ns is not None:
            cls(clamp(from_ns, -OPEN_NS), clamp(to_ns, -OPEN_NS))  # reversed before 1970 is reversed too
        return cls(clamp(from_ns or EARLIEST_NS), OPEN_NS if to_ns is None else clamp(to_ns))

    @classmethod
    def at(cls, at_ns: int) -> "Window":
        """The window that holds one instant."""
        return cls.of(at_ns, at_ns + 1)

    @property
    def empty(self) -> bool:
        return self.start_ns == self.end_ns

    def within(self, start_ns: int, end_ns: int) -> "Window":
        """The part that lies inside another span; perhaps empty."""
        start = max(self.start_ns, start_ns)
        return Window(start, max(start, min(self.end_ns, end_ns)))


def merged(windows: Iterable[Window]) -> list[Window]:
    """The same moments as windows that do not overlap, in order."""
    result: list[Window] = []
    for window in sorted(windows, key=lambda window: window.start_ns):
        if result and window.start_ns <= result[-1].end_ns:
            result[-1] = Window(result[-1].start_ns, max(result[-1].end_ns, window.end_ns))
        else:
            result.append(window)
    return result


@dataclass(frozen=True)
class Cluster:
    """A cluster and its row of `progress`. One that was never observed has both moments at 0."""

    id: int
    name: str
    first_ns: int
    observed_ns: int
    snapshots_from_ns: int
    events_from_ns: int
    pods_from_ns: int
    event_count: int
    generation: int
    unfolded_facts: int = 0  # logged, and not yet in the tables
    is_partial: bool = False  # its tables are being filled from the start
    caveat: str | None = None  # why its tables are not current: they are partial, outdated or behind the log

    def observed(self, window: Window) -> Window:
        """The part of a window between the first and the last moment observed."""
        return window.within(self.first_ns, self.observed_ns)

    def require(self, detail: Detail, from_ns: int, question: str) -> None:
        """Refuse a question that needs this detail from `from_ns` on, if `prune` has removed any of that."""
        cutoff: int = getattr(self, f"{detail}_from_ns")
        if max(from_ns, self.first_ns) < cutoff:
            raise PrunedError(
                f"{question} needs the {detail} of cluster {self.name}, and those before "
                f"{format_time(cutoff)} were pruned: ask about that time or later"
            )


def gaps_touching(reader: "Reader", clusters: Sequence[Cluster], window: Window) -> list[Gap]:
    """The gaps that overlap a window, oldest first."""
    gaps, names = schema.gaps, {cluster.id: cluster.name for cluster in clusters}
    query = select(gaps).where(
        gaps.c.cluster_id.in_(names),
        gaps.c.start_ns < window.end_ns,
        # A gap of no length, where events were lost between two of one instant, counts at that instant.
        (gaps.c.end_ns > window.start_ns) | (gaps.c.start_ns >= window.start_ns),
    )
    return [
        Gap(
            names[row.cluster_id],
            to_datetime(row.start_ns),
            to_datetime(row.end_ns),
            row.reason,
            row.events_lost,
        )
        for row in reader.execute(query.order_by(gaps.c.start_ns, gaps.c.cluster_id))
    ]


def moment(ns: int | None) -> datetime | None:
    """A stored time as a value of a row."""
    return None if ns is None else to_datetime(ns)


def check_text(**parameters: str | Iterable[str] | None) -> None:
    """Refuse parameters that Postgres cannot even compare with: those with NUL or a lone surrogate."""
    for name, given in parameters.items():
        for text in [given] if isinstance(given, str) else given or ():
            if storable(text) != text:
                raise BadInputError(
                    f"the {name} {text!a} holds a NUL or a character that is not valid Unicode"
                )


def choose(what: str, given: str, choices: Iterable[str]) -> str:
    """The given word, if it is one of the choices."""
    options = list(choices)
    if given not in options:
        raise BadInputError(f"unknown {what} {given!r}: choose from {', '.join(options)}")
    return given
