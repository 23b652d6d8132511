"""The followers' Prometheus metrics, read at each scrape so that lag grows while a follower is stuck."""

from collections.abc import Callable, Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from history.follow.pulse import Pulse

_Reading = tuple[str, Callable[[Pulse], float]]

_GAUGES: dict[str, _Reading] = {
    "ykh_ingest_lag_seconds": (
        "Time since the database last held all that the scheduler had sent.",
        lambda pulse: pulse.lag_seconds,
    ),
    "ykh_ingest_lag_events": ("Events still to be read, at the last poll.", lambda pulse: pulse.lag_events),
    "ykh_ingest_writer": ("1 if this process writes the cluster.", lambda pulse: pulse.role == "writer"),
}
_COUNTERS: dict[str, _Reading] = {
    "ykh_events_total": ("Events stored by this process.", lambda pulse: pulse.events),
    "ykh_gaps_total": ("Gaps found by this process.", lambda pulse: pulse.gaps),
    "ykh_events_lost_total": ("Events that left the buffer unread.", lambda pulse: pulse.events_lost),
    "ykh_dead_letters_total": ("Records that could not be read.", lambda pulse: pulse.dead_letters),
    "ykh_ingest_errors_total": ("Failed requests and writes.", lambda pulse: pulse.errors),
}


class FollowerMetrics(Collector):
    def __init__(self, pulses: Sequence[Pulse]) -> None:
        self._pulses = pulses

    def collect(self) -> Iterator[Metric]:
        for name, (description, read) in (_GAUGES | _COUNTERS).items():
            kind = GaugeMetricFamily if name in _GAUGES else CounterMetricFamily
            family = kind(name, description, labels=["cluster"])
            for pulse in self._pulses:
                family.add_metric([pulse.cluster], float(read(pulse)))
            yield family
