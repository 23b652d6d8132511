"""The grouping and filters that the usage and report pages share with the command line and the API."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from history.queries.measures.dimensions import LABEL, words
from history.queries.usage import label_filters
from history.web.charts import Chart
from history.web.tables import Table
from history.web.tiles import Tile
from history.web.view import View

STEPS = ("minute", "15m", "hour", "day", "week", "month", "quarter", "year")
FILTERS = (
    *("queue", "user", "group", "namespace", "partition", "application", "node", "instance_type"),
    *("kind", "label"),
)


@dataclass
class Answer:
    title: str  # of the chart
    subtitle: str
    chart: Chart
    table: Table
    command: str
    tiles: list[Tile] = field(default_factory=list)
    units: str = ""  # of the table


class Question:
    """What the form asks. `parameters` has the names that the API and the command line use."""

    def __init__(
        self, view: View, dimensions: Sequence[str], usual: Sequence[str], filters: Sequence[str] = FILTERS
    ) -> None:
        self.view, self.dimensions, self.filter_names = view, dimensions, filters
        # The form marks itself, since with no box ticked it would look as if nothing had been chosen.
        self.by = list(words(view.all("by")) or (() if view.get("grouped") else usual)) if dimensions else []
        if dimensions and (key := view.get("by_label")):
            self.by = list(dict.fromkeys([*self.by, LABEL + key]))
        self.step = view.get("step")
        self.steps = STEPS
        self.given = {name: values for name in filters if (values := view.all(name))}

    @property
    def filters(self) -> dict[str, list[str]]:
        plain = {name: values for name, values in self.given.items() if name != "label"}
        return plain | label_filters(self.given.get("label", ()))

    def options(self) -> dict[str, Any]:
        """For the query layer."""
        by = {"by": self.by} if self.dimensions else {}
        return by | {"filters": self.filters, "step": self.step, "zone": self.view.zone}

    def parameters(self, **more: Any) -> dict[str, Any]:
        shared = {"by": ",".join(self.by), **self.view.times, "step": self.step, "tz": self.view.get("tz")}
        return shared | self.given | more

    def command(self, name: str, parameters: Mapping[str, Any], *extra: str) -> str:
        parts = ["yk-history", *name.split()]
        for option, given in {"cluster": self.view.scope, **parameters}.items():
            flag = f"--{option.replace('_', '-')}"
            for value in map(str, filter(None, given if isinstance(given, list) else [given])):
                parts += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        return shlex.join([*parts, *extra])
