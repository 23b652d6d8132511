"""Finds a question for every public SQL view and function."""

from collections.abc import Iterator
from typing import NamedTuple

from psycopg import ProgrammingError

from benchmarks.databases import execute
from benchmarks.month.askers import Served
from benchmarks.month.routes import Question, Samples
from benchmarks.month.stored import DAY_END, DAY_START, MOMENT

#: A view with more rows is asked for one day.
_FEW_ROWS = 5000
_VIEWS = "SELECT relname FROM pg_class WHERE relnamespace = 'history'::regnamespace AND relkind IN ('v', 'm')"
_FUNCTIONS = """
SELECT proname, coalesce(proargnames[1:pronargs], '{}'), pronargs - pronargdefaults, prokind = 'a'
FROM pg_proc WHERE pronamespace = 'history'::regnamespace
"""


class Source(NamedTuple):
    """What follows FROM, and the type of each of its columns."""

    text: str
    columns: dict[str, str]

    def digest(self, *groups: list[str]) -> str:
        """A query that counts the rows, and sums a hash for each group of columns. No row is sent."""
        rows = (", ".join(map(self._comparable, names)) for names in groups)
        sums = "".join(f", sum(hashtext(ROW({row})::text))" for row in rows)
        return f"SELECT count(*){sums} FROM {self.text}"

    def _comparable(self, name: str) -> str:
        return f'round("{name}"::numeric, 9)' if self.columns[name] in ("numeric", "float8") else f'"{name}"'


def sql_questions(served: Served, old: Served, samples: Samples) -> Iterator[tuple[Question, Source | None]]:
    """Each comes with its source as release 2 has it, if that has it."""
    for name, text, unasked in sorted((*_views(served), *_functions(served, samples))):
        if unasked:
            yield Question(name, unasked=unasked), None
            continue
        source, old_source = Source(text, _columns(served, text)), Source(text, _columns(old, text))
        shared = [column for column in old_source.columns if column in source.columns]
        added = [column for column in source.columns if column not in shared]
        if old_source.columns:
            old_text = old_source.digest(list(old_source.columns))
            yield Question(name, source.digest(shared), old_text), old_source
        if added:
            yield Question(name + ", new columns" * bool(shared), source.digest(added)), None


def _views(served: Served) -> Iterator[tuple[str, str, str]]:
    for (name,) in execute(served.url, _VIEWS):
        text = f"history.{name}"
        times = [column for column, type in _columns(served, text).items() if type == "timestamptz"]
        few = served.operator.ask(f"SELECT FROM {text} OFFSET {_FEW_ROWS} LIMIT 1").content == []
        day = "" if few or not times else f" WHERE {times[0]} >= '{DAY_START}' AND {times[0]} < '{DAY_END}'"
        yield text + " (a day)" * bool(day), text + day, ""


def _functions(served: Served, samples: Samples) -> Iterator[tuple[str, str, str]]:
    """Over the whole month, but over one day if there is a row for each pod."""
    values = {"ulid": samples.application["id"], "object_kind": "queue", "resource": "vcore", "ns": 0}
    values |= {"peak": 1, "measured_seconds": 3600, "held_seconds": 3600, "oom_killed": True, "oom_limit": 2}
    for name, arguments, required, is_aggregate in execute(served.url, _FUNCTIONS):
        title = f"history.{name}()"
        given = {argument: values[argument] for argument in arguments if argument in values}
        if "moment" in arguments and "ulid" not in arguments:
            given["moment"] = MOMENT
        if is_aggregate:
            yield title, f"(SELECT history.{name}(capacity) FROM history.nodes_at()) AS summed", ""
        elif missing := [argument for argument in arguments[:required] if argument not in given]:
            yield title, "", f"no value for {', '.join(missing)}"
        elif "window_start" in arguments and "allocation_key" in _columns(served, _call(name, given)):
            yield (
                f"{title} (a day)",
                _call(name, given | {"window_start": DAY_START, "window_end": DAY_END}),
                "",
            )
        else:
            yield title, _call(name, given), ""


def _call(name: str, arguments: dict[str, object]) -> str:
    return f"history.{name}({', '.join(f'{key} => {str(value)!r}' for key, value in arguments.items())})"


def _columns(served: Served, text: str) -> dict[str, str]:
    """Empty if the release cannot read from that."""
    connection = served.operator.connection
    try:
        described = connection.execute(f"SELECT * FROM {text} LIMIT 0").description or []
    except ProgrammingError:
        return {}
    return {column.name: column.type_display for column in described}
