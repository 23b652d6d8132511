"""Records one scheduler until it is told to stop."""

import contextlib
import threading
import time

from history.follow.pace import Pace, retry_seconds
from history.follow.pulse import Pulse
from history.follow.recording import Recording
from history.follow.relay import Relay
from history.sources.scheduler.client import SchedulerClient
from history.sources.scheduler.target import Target


def record(
    target: Target, recording: Recording, pace: Pace, stopping: threading.Event, seconds: float | None = None
) -> Pulse:
    pulse = Pulse(target.cluster)
    end_at = float("inf") if seconds is None else time.monotonic() + seconds

    def goes_on(wait: float) -> bool:
        return not stopping.wait(min(wait, end_at - time.monotonic())) and time.monotonic() < end_at

    with (
        contextlib.closing(SchedulerClient(target, pace.timeout_seconds)) as client,
        contextlib.closing(Relay(client, recording, pace, pulse)) as relay,
    ):
        wait = 0.0
        while goes_on(wait):
            try:
                recording.write()  # nothing more is read until the last batch is on the disk
                wait = relay.step()
                recording.write()
            except OSError as error:
                pulse.fail("cannot write the recording", str(error))
                wait = retry_seconds(pulse.failures)
    recording.write()
    return pulse
