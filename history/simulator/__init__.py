"""A made-up cluster, run in virtual time on top of si_events' producers."""

from history.simulator.output import write_recording
from history.simulator.scenario import Scenario
from history.simulator.simulation import Output, simulate
from history.simulator.truth import Truth

__all__ = ["Output", "Scenario", "Truth", "simulate", "write_recording"]
