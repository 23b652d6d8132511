"""A command's hold on the private Postgres."""

import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import BinaryIO

from history import settings
from history.db.embedded import locks, postmaster
from history.db.embedded.folder import PORT, Folder
from history.db.embedded.programs import find_programs
from history.errors import BadInputError, RefusedError, UnavailableError

# Time enough for another command's download, or for recovery after a crash.
_START_SECONDS = 900
_LARGEST_LOG = 10 * 2**20


class PrivatePostgres:
    """The server under a data folder. It runs while any process is attached, and a moment longer."""

    def __init__(self, data_dir: Path | None = None) -> None:
        self.folder = Folder((data_dir or settings.default_data_dir()).expanduser().resolve() / "postgres")
        self._hold: BinaryIO | None = None
        self._mutex = threading.Lock()

    @property
    def url(self) -> str:
        return f"postgresql://{postmaster.SUPERUSER}@/postgres?host={self.folder.sockets}&port={PORT}"

    def attach(self) -> None:
        """Return once the server accepts connections, having created or started it if need be."""
        with self._mutex:
            if self._hold is not None and not locks.is_at(self._hold, self.folder.clients_lock):
                raise UnavailableError(f"the data folder {self.folder.path.parent} was deleted or moved")
            if self._hold is None:
                try:
                    self.folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._hold = locks.open_lock(self.folder.clients_lock)
                except OSError as error:
                    folder = self.folder.path.parent
                    raise BadInputError(f"cannot use {folder} as the data folder: {error.strerror}") from None
                locks.share(self._hold)
            self._await_server()

    def detach(self) -> None:
        with self._mutex:
            if self._hold is not None:
                self._hold.close()
                self._hold = None

    def keep(self) -> None:
        """Let a running server stay up without clients, until `stop`."""
        self.folder.keep_marker.touch()

    def stop(self) -> bool:
        """Stop the server and wait for it. False if it was not running."""
        folder = self.folder
        if not folder.path.is_dir():
            return False
        folder.keep_marker.unlink(missing_ok=True)
        with locks.open_lock(folder.clients_lock) as clients, locks.open_lock(folder.supervisor_lock) as lock:
            running = not locks.take(lock)
            if running and not locks.take(clients, 5):
                raise RefusedError(
                    f"other commands are using the private Postgres in {folder.path.parent}: "
                    "it will stop when they have ended"
                )
            folder.stop_marker.touch()
            if not locks.take(lock, postmaster.STOP_SECONDS):
                raise UnavailableError(f"the private Postgres is still stopping: see {folder.log}")
            folder.stop_marker.unlink()
            with locks.open_lock(folder.server_lock) as server:
                postmaster.end_leftovers(folder, server)
        return running

    def _await_server(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        log_start = None
        while time.monotonic() < deadline:
            with locks.open_lock(self.folder.supervisor_lock) as lock:
                if locks.take(lock):
                    if log_start is not None:
                        raise UnavailableError(self._failure(log_start))
                    log_start = self._start(lock)
            if self._answers():
                return
            time.sleep(locks.POLL_SECONDS)
        raise UnavailableError(f"the private Postgres is still starting: see {self.folder.log}")

    def _answers(self) -> bool:
        from psycopg import pq  # here, so that the supervisor does not load it

        try:
            self.folder.check_sockets()
            # Without this file, the socket may still be that of a deleted folder's server.
            (self.folder.data / "postmaster.pid").stat()
        except FileNotFoundError:
            return False
        return pq.PGconn.ping(f"{self.url}&connect_timeout=10".encode()) == pq.Ping.OK

    def _start(self, lock: BinaryIO) -> int:
        """Hand the lock to a new supervisor. Returns where its part of the log begins."""
        folder = self.folder
        programs = find_programs(folder.account, folder.major)
        if folder.major is None:
            postmaster.initialise(folder, programs, lock)
        folder.keep_marker.unlink(missing_ok=True)
        folder.stop_marker.unlink(missing_ok=True)
        if folder.log.exists() and folder.log.stat().st_size > _LARGEST_LOG:
            folder.log.replace(folder.log.with_suffix(".log.old"))
        with locks.open_lock(folder.log) as log:
            start = log.tell()
            subprocess.run(
                [sys.executable, "-P", "-m", "history.db.embedded.supervisor", folder.path, programs],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        return start

    def _failure(self, log_start: int) -> str:
        lines = self.folder.log.read_bytes()[log_start:].decode(errors="replace").splitlines()
        causes = (
            [line for line in lines if "FATAL" in line or "PANIC" in line] or lines or ["no reason given"]
        )
        return f"the private Postgres did not start ({' '.join(causes[-1].split())}): see {self.folder.log}"
