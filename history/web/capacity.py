"""The chart of where capacity went, for the utilization report and for one node."""

from history.queries.base import Result
from history.queries.units import unit_of
from history.web.charts import Chart, Periods, Series

_PARTS = {"allocated": "c0", "placeholder": "c3", "foreign": "c7", "cordoned": "c1"}


def capacity_line(periods: Periods, utilization: Result) -> Series:
    return Series("Capacity", periods.means(utilization, "capacity"), "soft", "line")


def capacity_chart(periods: Periods, utilization: Result, height: int = 280) -> Chart:
    parts = [Series(name.capitalize(), periods.means(utilization, name), _PARTS[name]) for name in _PARTS]
    series = [*parts, periods.estimated(utilization), capacity_line(periods, utilization)]
    return periods.chart(series, unit_of(periods.view.resource).size, height)
