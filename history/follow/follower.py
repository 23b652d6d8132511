"""Follows one cluster for ever: as its writer, or as a standby while another process is."""

import contextlib
import os
import socket
import threading
import time
from typing import Any

from sqlalchemy import Engine

from history.db.connect import DATABASE_ERRORS, describe
from history.errors import HistoryError
from history.follow.pace import Pace, retry_seconds
from history.follow.pulse import Pulse, Role
from history.follow.relay import Relay
from history.follow.report import Report, reported_lag
from history.ingest.lock import ClusterBusyError, following
from history.ingest.writer import ClusterWriter
from history.sources.scheduler.client import SchedulerClient
from history.sources.scheduler.target import Target

_LOCK_SECONDS = 1.0
#: A writer that cannot reach the scheduler for this long lets a standby try, which perhaps can.
_CUT_OFF_SECONDS = 30


class Follower:
    def __init__(self, target: Target, pace: Pace, stopping: threading.Event) -> None:
        self.client = SchedulerClient(target, pace.timeout_seconds)
        self.pulse = Pulse(target.cluster)
        self._target, self._pace, self._stopping = target, pace, stopping
        self._line: socket.socket | None = None  # a second handle on the writer's connection

    def run(self, engine: Engine) -> None:
        """Returns only when asked to stop. After any failure, it starts over from what was committed."""
        while not self._stopping.is_set():
            try:
                with following(engine, self._target.cluster):
                    while not self._stopping.is_set():
                        self._stopping.wait(self._take_turn(engine))
            except (*DATABASE_ERRORS, HistoryError, OSError) as error:
                if self._stopping.is_set():
                    return
                self.pulse.fail("cannot write to the database", describe(error))
            except Exception as error:
                self.pulse.fail("internal error", repr(error), bug=True)
            self.pulse.role = "starting"
            self._stopping.wait(retry_seconds(self.pulse.failures))

    def hang_up(self) -> None:
        """From another thread, fail a write that is stuck. Python would wait for it before it exits."""
        self.pulse.log.warning("stopping without waiting; what is not committed will be read again")
        if self._line:
            with contextlib.suppress(OSError):  # it is closed between turns
                self._line.shutdown(socket.SHUT_RDWR)

    def _take_turn(self, engine: Engine) -> float:
        """Write for as long as the lock is ours. Returns the seconds to wait before trying for it again."""
        try:
            writer = ClusterWriter(engine, self._target.cluster, wait_seconds=0)
        except ClusterBusyError:
            self._become("standby")
            self.pulse.recover()
            self._adopt_lag(engine)
            return _LOCK_SECONDS
        with writer, _line_of(writer) as self._line:
            self._become("writer")
            self._adopt_lag(engine)
            self._write(engine, writer)
        self._become("standby")
        return 2 * _LOCK_SECONDS

    def _write(self, engine: Engine, writer: ClusterWriter) -> None:
        pulse = self.pulse
        pulse.polled_at = None
        report = Report(engine, writer.cluster_id, self._target.url, pulse)
        events, dead_letters = pulse.events, pulse.dead_letters
        began_at = checked_at = time.monotonic()
        with contextlib.closing(Relay(self.client, writer, self._pace, pulse)) as relay:
            while not self._stopping.is_set():
                wake_at = relay.step() + time.monotonic()
                pulse.events = events + writer.tally.events
                pulse.dead_letters = dead_letters + writer.tally.dead_letters
                if time.monotonic() - checked_at >= _LOCK_SECONDS:
                    checked_at = time.monotonic()
                    if writer.is_wanted() or checked_at - (pulse.polled_at or began_at) > self._cut_off():
                        break
                report.keep_current()
                self._stopping.wait(wake_at - time.monotonic())
        writer.flush()
        report.write()

    def _cut_off(self) -> float:
        return _CUT_OFF_SECONDS if self.pulse.failures else float("inf")

    def _adopt_lag(self, engine: Engine) -> None:
        if (lag := reported_lag(engine, self._target.cluster)) is not None:
            self.pulse.current_at = time.monotonic() - lag

    def _become(self, role: Role) -> None:
        if role != self.pulse.role:
            self.pulse.role = role
            self.pulse.log.info("writing" if role == "writer" else "standing by", scheduler=self._target.url)


def _line_of(writer: ClusterWriter) -> socket.socket:
    driver: Any = writer.connection.connection.dbapi_connection
    return socket.socket(fileno=os.dup(driver.fileno()))
