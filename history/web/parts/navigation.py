"""The links around every page: the sections, the clusters, and the windows next to this one."""

from datetime import date
from typing import NamedTuple

from history.db.schema import clamp
from history.queries.core.reader import EVERYTHING, Teams
from history.simulator.demo import SIMULATED
from history.times import DAY, HOUR, MINUTE, to_datetime
from history.web import display
from history.web.context import EVERY_CLUSTER, PageContext
from history.web.windows import calendar_window, time_text
from history.wording import counted

SECTIONS = {
    "Overview": "/",
    "Usage": "/usage",
    "Billing": "/billing",
    "Applications": "/applications",
    "Pods": "/pods",
    "Queues": "/queues",
    "Nodes": "/nodes",
    "Changes": "/changes",
    "Reports": "/reports",
    "What if": "/what-if",
    "Events": "/events",
    "Status": "/status",
}
_FOR_OPERATORS = ("/what-if", "/status")
_PRESETS = {"1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
_CALENDAR = {
    "Today": ("today", None),
    "Yesterday": ("yesterday", "today"),
    "This month": ("this-month", None),
    "Last month": ("last-month", "this-month"),
}


class Choice(NamedTuple):
    text: str
    href: str
    current: bool = False


def sections(context: PageContext | None, current: str | None, teams: Teams) -> list[Choice]:
    return [
        Choice(name, context.link(path) if context else path, name == current)
        for name, path in SECTIONS.items()
        if teams is EVERYTHING or path not in _FOR_OPERATORS
    ]


def section_of(path: str) -> str | None:
    top = "/" + path.split("/")[1]
    return next((name for name, own in SECTIONS.items() if own == top), None)


def clusters(context: PageContext, section: str | None) -> list[Choice]:
    """A switch keeps everything but an object, which is of one cluster: its page gives way to the list."""
    names = {each.name: each.name for each in context.clusters}
    if context.may_add_clusters:
        names[EVERY_CLUSTER] = "All clusters"
    path = SECTIONS[section or "Overview"]

    def link(name: str) -> str:
        if context.may_add_clusters or context.request.scope["path"] == path:
            return context.here(cluster=name, **{} if name == context.scope else {"queue_id": None})
        return context.link(path, cluster=name, at=context.get("at"))

    return [
        Choice(text, link(name), name == (context.scope or EVERY_CLUSTER)) for name, text in names.items()
    ]


def is_simulated(context: PageContext) -> bool:
    return any(each.name == SIMULATED for each in context.chosen_clusters)


def window_label(context: PageContext) -> str:
    start, end = to_datetime(context.window.start_ns), to_datetime(context.window.end_ns)
    return f"{display.span(start, end, context.zone)} {context.zone_name}"


def days(context: PageContext) -> list[date]:
    """The first and the last day of which the window has any part."""
    start_ns, end_ns = context.window.start_ns, context.window.end_ns
    return [to_datetime(ns).astimezone(context.zone).date() for ns in (start_ns, max(start_ns, end_ns - 1))]


def presets(context: PageContext) -> list[Choice]:
    """They count back from the last moment observed, or from an object's end: not from now."""
    whole, window = context.life or context.history, context.window
    choices = []
    for text, length_ns in _PRESETS.items():
        grain_ns = HOUR if length_ns > DAY else MINUTE
        start_ns = (whole.end_ns - length_ns) // grain_ns * grain_ns
        if start_ns > whole.start_ns:
            current = (start_ns, whole.end_ns) == (window.start_ns, window.end_ns)
            choices.append(Choice(text, context.in_window(start_ns, whole.end_ns), current))
    everything = context.in_window(whole.start_ns, whole.end_ns)
    return [*choices, Choice("Whole life" if context.life else "All", everything, window == whole)]


def calendar(context: PageContext) -> list[Choice]:
    """Windows by the wall clock, as a bill has them."""
    return [Choice(text, context.between(start, end)) for text, (start, end) in _CALENDAR.items()]


def gap_summary(context: PageContext) -> str:
    seconds = sum((gap.ended_at - gap.started_at).total_seconds() for gap in context.gaps)
    return f"{counted(len(context.gaps), 'gap')}: {display.duration(seconds)} not observed"


def moves(context: PageContext) -> dict[str, str]:
    """Earlier, wider and later, as far as the history reaches. Days and months stay whole."""
    history, start_ns, end_ns = context.history, context.window.start_ns, context.window.end_ns
    whole = calendar_window(
        context.window, context.zone, context.get("from") if context.to_ns is None else None
    )
    if whole and context.from_ns is not None and context.asked_window:
        before, start, end, after = (time_text(clamp(whole.edge(n), 0), context.zone) for n in (-1, 0, 1, 2))
        end_ns = whole.edge(1)
        links = {
            "earlier": context.between(before, start),
            "wider": context.between(before, after),
            "later": context.between(end, after),
        }
    else:
        length_ns = max(end_ns - start_ns, 10**6)
        from_ns, to_ns = max(start_ns - length_ns, history.start_ns), min(end_ns + length_ns, history.end_ns)
        links = {
            "earlier": context.in_window(from_ns, from_ns + length_ns),
            "wider": context.in_window(start_ns - length_ns, end_ns + length_ns),
            "later": context.in_window(to_ns - length_ns, to_ns),
        }
    earlier, later = start_ns > history.start_ns, end_ns < history.end_ns
    possible = {"earlier": earlier, "wider": earlier or later, "later": later}
    return {name: link for name, link in links.items() if possible[name]}


def resources(context: PageContext) -> list[Choice]:
    return [
        Choice(
            display.resource_name(name),
            context.here(resource=name, all_resources=None),
            name == context.resource,
        )
        for name in context.resources
    ]
