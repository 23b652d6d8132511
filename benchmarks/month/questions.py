"""Times every question as the operator and as a team, beside release 2, and compares the answers."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from operator import itemgetter
from typing import Any, NamedTuple

from benchmarks.bench import Bench, Figure, listed
from benchmarks.month.askers import OVER, REFUSED, Answer, Asker, Served, serving
from benchmarks.month.catalog import Source, sql_questions
from benchmarks.month.routes import Question, Samples, api_questions, page_questions
from benchmarks.month.stored import Month
from benchmarks.releases import OURS

#: These must be four times as fast as in release 2.
_NAMED = (
    "/api/v2/usage?by=node",
    "/api/v2/usage?peak=true",
    "/api/v2/usage?by=workload&step=day&tz=Europe/Berlin",
    "/api/v2/reports/failures?by=node",
    "/api/v2/reports/utilization",
)
#: Common questions that no route's defaults ask.
_FURTHER = (
    "/api/v2/usage?by=team",
    "/api/v2/usage?by=workload",
    "/api/v2/usage?by=queue,user&step=day",
    "/api/v2/usage?by=application&top=10",
    "/api/v2/reports/quotas?queue=root",
)
#: Release 2 is so slow for a team that it is asked only these.
_OF_AN_OLD_TEAM = ("/api/v2/usage?by=workload", "/api/v2/reports/failures", "/", "history.costs()")
#: These advise and rank by other rules than in release 2. Each is compared in the order of this column.
_ADVISING = {"/api/v2/reports/efficiency": "workload", "/api/v2/reports/demand": "queue"}
_ADVICE = ("enough_request", "advice", "suggested_maximum")
_SLACK_SECONDS = 0.05
#: A question is not asked again of someone who has spent this long on it.
_REPEATING_SECONDS = 1
#: A question that misses a target is timed again by all, unless one turn of all takes longer than this.
_SECOND_LOOKS, _SECOND_LOOK_SECONDS = 2, 4
_TIMES_AS_FAST, _TIMES_AS_SLOW = 4, 1.5


class Timing(NamedTuple):
    name: str
    operator: Answer
    team: Answer
    old_operator: Answer
    old_team: Answer | None = None

    @property
    def team_ratio(self) -> float | None:
        if not _is_timed(self.operator) or not _is_timed(self.team):
            return None
        return self.team.seconds / (self.operator.seconds + _SLACK_SECONDS)

    @property
    def old_ratio(self) -> float | None:
        if not _is_timed(self.operator) or not _is_timed(self.old_operator):
            return None
        return self.operator.seconds / self.old_operator.seconds

    @property
    def misses(self) -> bool:
        at_most = 1 / _TIMES_AS_FAST if self.name in _NAMED else _TIMES_AS_SLOW
        return (self.team_ratio or 0) > 1 or (self.old_ratio or 0) > at_most

    def __str__(self) -> str:
        answers = self.operator, self.team, self.old_operator, self.old_team
        times = "".join(f"{_shown(answer):>9}" for answer in answers)
        ratios = "".join(
            f"{'' if each is None else f'{each:.2f}':>9}" for each in (self.team_ratio, self.old_ratio)
        )
        return f"{self.name:64}{times}{ratios}"


def measure(bench: Bench, month: Month, pattern: str, cap_seconds: int) -> Iterator[Figure]:
    sides = (OURS, month.upgraded(bench)), (bench.release(2), month.of_release_2(bench))
    timings: list[Timing] = []
    faults: list[str] = []
    differences: list[str] = []
    with ExitStack() as stack:
        ours, old = (stack.enter_context(serving(*side, cap_seconds)) for side in sides)
        headings = ("operator", "team", "2: oper.", "2: team", "team/op.", "ours/2")
        print(f"{'Milliseconds':64}{''.join(f'{each:>9}' for each in headings)}", flush=True)
        for question, old_source in _questions(ours, old):
            if not re.search(pattern, question.name):
                continue
            if question.unasked:
                print(f"{question.name:64} not asked: {question.unasked}")
                faults += [f"{question.name}: {question.unasked}"] * question.is_needed
                continue
            timings.append(timing := _time(question, ours, old, bench.repeats))
            print(timing, flush=True)
            faults += _faults(timing)
            differences += _differences(timing, old_source, ours, old)
    if not timings:
        raise RuntimeError(f"no question matches {pattern}")
    yield from _speeds(timings)
    yield listed("Questions that failed, or could not be asked", faults)
    yield listed("Answers that differ from release 2's", differences)


def _questions(ours: Served, old: Served) -> Iterator[tuple[Question, Source | None]]:
    samples = Samples.find(old)
    found = {each.name: each for each in (*api_questions(ours, samples), *page_questions(ours, samples))}
    chosen = {path: Question(path, path) for path in (*_NAMED, *_FURTHER)}
    yield from ((question, None) for question in (chosen | found).values())
    yield from sql_questions(ours, old, samples)


def _time(question: Question, ours: Served, old: Served, repeats: int) -> Timing:
    """The askers take turns, and the quickest answer of each counts: noise only ever adds time."""
    old_text = question.old_text or question.text
    turns: list[tuple[Asker, str]] = [(ours.operator, question.text), (ours.team, question.text)]
    turns += [(old.operator, old_text), (old.team, old_text)][: 1 + (question.name in _OF_AN_OLD_TEAM)]
    answers: list[list[Answer]] = [[] for _ in turns]
    for _ in range(1 + _SECOND_LOOKS):
        for (asker, text), given in zip(turns, answers, strict=True):
            given.append(asker.ask(text))
        for _ in range(repeats - 1):
            for (asker, text), given in zip(turns, answers, strict=True):
                if sum(answer.seconds for answer in given) < _REPEATING_SECONDS:
                    given.append(asker.ask(text))
        # A failure comes first, so that none is hidden.
        best = [min(given, key=lambda answer: (not answer.failure, answer.seconds)) for given in answers]
        timing = Timing(question.name, *best)
        if not timing.misses or sum(answer.seconds for answer in best) > _SECOND_LOOK_SECONDS:
            break
    if timing.team.failure == REFUSED:
        return timing._replace(old_team=old.team.ask(old_text))
    return timing


def _is_timed(answer: Answer) -> bool:
    return answer.failure in (None, OVER)


def _shown(answer: Answer | None) -> str:
    if answer is None:
        return ""
    if answer.failure:
        return answer.failure if answer.failure in (OVER, REFUSED) else "failed"
    return f"{answer.seconds * 1000:,.0f}"


def _faults(timing: Timing) -> Iterator[str]:
    """An answer of ours that is over the cap is one too, since no ratio of it is known."""
    if timing.operator.failure:
        yield f"{timing.name}: {timing.operator.failure}"
    elif timing.team.failure not in (None, REFUSED):
        yield f"{timing.name}, as a team: {timing.team.failure}"
    elif timing.team.failure and timing.old_team and _is_timed(timing.old_team):
        yield f"{timing.name}: refused to a team, which release 2 answered"


def _differences(timing: Timing, old_source: Source | None, ours: Served, old: Served) -> Iterator[str]:
    for who, answer, old_answer in (
        ("operator", timing.operator, timing.old_operator),
        ("team", timing.team, timing.old_team),
    ):
        if answer.failure or old_answer is None or old_answer.failure:
            continue
        if column := _ADVISING.get(timing.name):
            found = difference(_figures(answer.content, column), _figures(old_answer.content, column))
        elif not old_source:
            found = difference(answer.content, old_answer.content)
        elif answer.content != old_answer.content:
            found = _differing_columns(old_source, getattr(ours, who), getattr(old, who))
        else:
            found = None
        if found:
            yield f"{timing.name}, as the {who}: {found}"


def _figures(content: Any, column: str) -> list[dict[str, Any]]:
    rows = sorted(content["rows"], key=itemgetter(column, "resource"))
    return [row | dict.fromkeys(_ADVICE) for row in rows]


def difference(ours: Any, old: Any, place: str = "") -> str | None:
    """The first. Keys may be added; a cursor is opaque, and the rows' keys stand for `columns`."""
    if isinstance(old, dict) and isinstance(ours, dict):
        keys = sorted(old.keys() - {"next", "columns"}, key=lambda key: (key == "notes", key))
        parts = [(ours.get(key, "(missing)"), old[key], f"{place}.{key}") for key in keys]
    elif isinstance(old, list) and isinstance(ours, list) and len(old) == len(ours):
        parts = [(*pair, f"{place}[{index}]") for index, pair in enumerate(zip(ours, old, strict=True))]
    elif isinstance(old, list) and isinstance(ours, list) and place != ".notes":
        return f"{place} has {len(ours):,} items, and had {len(old):,}"
    else:
        return None if ours == old else f"{place} is {ours!s:.200}, and was {old!s:.200}"
    return next(filter(None, (difference(*part) for part in parts)), None)


def _differing_columns(source: Source, *askers: Asker) -> str:
    query = source.digest(*([name] for name in source.columns))
    with ThreadPoolExecutor() as pool:
        ours, old = pool.map(lambda asker: asker.ask(query), askers)
    if failure := ours.failure or old.failure:
        return f"the rows differ ({failure})"
    [(count, *sums)], [(old_count, *old_sums)] = ours.content, old.content
    names = [name for name, one, other in zip(source.columns, sums, old_sums, strict=True) if one != other]
    return f"{count:,} rows against {old_count:,}, which differ in {', '.join(names) or 'how values pair up'}"


def _speeds(timings: list[Timing]) -> Iterator[Figure]:
    of_teams = {each.name: each.team_ratio for each in timings if each.team_ratio}
    yield from _worst("A team's time against the operator's and 50 ms", of_teams, 1)
    for each in timings:
        if each.name in _NAMED and each.old_ratio:
            detail = f"{_shown(each.operator)} ms against {_shown(each.old_operator)}"
            name = each.name.removeprefix("/api/v2/")
            yield Figure(name, 1 / each.old_ratio, "x as fast as release 2", detail, at_least=_TIMES_AS_FAST)
    others = {each.name: each.old_ratio for each in timings if each.old_ratio and each.name not in _NAMED}
    yield from _worst("Every other question's time against release 2's", others, _TIMES_AS_SLOW)


def _worst(measure: str, ratios: dict[str, float], at_most: float) -> Iterator[Figure]:
    if ranked := sorted(ratios, key=ratios.__getitem__, reverse=True):
        missed = [name for name in ranked if ratios[name] > at_most]
        detail = f"{len(missed)} of {len(ranked)} miss it"
        detail += "".join(f"\n    {ratios[name]:.2f} {name}" for name in missed or ranked[:1])
        yield Figure(measure, ratios[ranked[0]], "x at worst", detail, at_most=at_most)
