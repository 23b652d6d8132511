"""The links around every page: the sections, the clusters, and the windows next to this one."""

from typing import NamedTuple

from history.simulator.demo import SIMULATED
from history.times import DAY, HOUR, MINUTE, to_datetime
from history.web import display
from history.web.view import EVERY_CLUSTER, View, address

SECTIONS = {
    "Overview": "/",
    "Usage": "/usage",
    "Applications": "/applications",
    "Queues": "/queues",
    "Nodes": "/nodes",
    "Reports": "/reports",
    "Events": "/events",
    "Status": "/status",
}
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


def sections(view: View | None, current: str | None) -> list[Choice]:
    return [
        Choice(name, view.link(path) if view else path, name == current) for name, path in SECTIONS.items()
    ]


def clusters(view: View, section: str) -> list[Choice]:
    """Clusters have their own objects and their own past, so a switch keeps neither object nor window."""
    path = view.request.scope["path"] if view.may_add_clusters else SECTIONS[section]
    names = {each.name: each.name for each in view.clusters}
    if view.may_add_clusters:
        names[EVERY_CLUSTER] = "All clusters"
    kept = {name: view.get(name) for name in ("tz", "resource")}
    return [
        Choice(text, address(path, {"cluster": name} | kept), name == (view.scope or EVERY_CLUSTER))
        for name, text in names.items()
    ]


def is_simulated(view: View) -> bool:
    return any(each.name == SIMULATED for each in view.chosen_clusters)


def window_label(view: View) -> str:
    start, end = to_datetime(view.window.start_ns), to_datetime(view.window.end_ns)
    return f"{display.span(start, end, view.zone)} {view.zone_name}"


def presets(view: View) -> list[Choice]:
    """They count back from the last moment observed, or from an object's end: not from now."""
    whole, window = view.life or view.history, view.window
    choices = []
    for text, length_ns in _PRESETS.items():
        grain_ns = HOUR if length_ns > DAY else MINUTE
        start_ns = (whole.end_ns - length_ns) // grain_ns * grain_ns
        if start_ns > whole.start_ns:
            current = (start_ns, whole.end_ns) == (window.start_ns, window.end_ns)
            choices.append(Choice(text, view.in_window(start_ns, whole.end_ns), current))
    everything = view.in_window(whole.start_ns, whole.end_ns)
    return [*choices, Choice("Whole life" if view.life else "All", everything, window == whole)]


def calendar(view: View) -> list[Choice]:
    """Windows by the wall clock, as a bill has them."""
    return [
        Choice(text, view.here(**{"from": start, "to": end, "at": None}))
        for text, (start, end) in _CALENDAR.items()
    ]


def gap_summary(view: View) -> str:
    seconds = sum((gap.ended_at - gap.started_at).total_seconds() for gap in view.gaps)
    return f"{len(view.gaps):,} gap{'s' * (len(view.gaps) > 1)}: {display.duration(seconds)} not observed"


def moves(view: View) -> dict[str, str]:
    """Earlier, wider and later, as far as the history reaches."""
    history, start_ns, end_ns = view.history, view.window.start_ns, view.window.end_ns
    length_ns = max(end_ns - start_ns, 10**6)
    earlier, later = start_ns > history.start_ns, end_ns < history.end_ns
    links = {}
    if earlier:
        from_ns = max(start_ns - length_ns, history.start_ns)
        links["earlier"] = view.in_window(from_ns, from_ns + length_ns)
    if earlier or later:
        links["wider"] = view.in_window(start_ns - length_ns, end_ns + length_ns)
    if later:
        to_ns = min(end_ns + length_ns, history.end_ns)
        links["later"] = view.in_window(to_ns - length_ns, to_ns)
    return links


def resources(view: View) -> list[Choice]:
    return [
        Choice(
            display.resource_name(name), view.here(resource=name, all_resources=None), name == view.resource
        )
        for name in view.resources
    ]
