"""Keeps Postgres up while it has clients: `python -m history.db.embedded.supervisor FOLDER PROGRAMS`.

It inherits the supervisor's lock from the command that starts it, and writes to the server's log.
"""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

from history.db.embedded import locks, postmaster
from history.db.embedded.folder import Folder
from history.errors import HistoryError

# Long enough for the next command of a script to find the server still up.
LINGER_SECONDS = 3
_POLL_SECONDS = 0.1


def supervise(folder: Folder, programs: Path) -> None:
    sockets = folder.sockets
    with locks.open_lock(folder.clients_lock) as clients:
        server = postmaster.launch(folder, programs)
        try:
            last_needed = time.monotonic()
            while locks.is_at(clients, folder.clients_lock) and not folder.stop_marker.exists():
                status = server.poll()
                if status == -signal.SIGKILL:
                    server = postmaster.launch(folder, programs)
                elif status is not None:
                    return  # it could not start, or was told to stop
                if not locks.take(clients) or folder.keep_marker.exists():
                    last_needed = time.monotonic()
                elif time.monotonic() - last_needed > LINGER_SECONDS:
                    return  # with the lock, so that a newcomer waits for the shutdown and then starts afresh
                locks.release(clients)
                time.sleep(_POLL_SECONDS)
        finally:
            server.send_signal(postmaster.FAST_SHUTDOWN)
            server.wait()
            with contextlib.suppress(OSError):
                sockets.rmdir()


if __name__ == "__main__":
    # The starter waits for this process alone, so it is never left with a zombie.
    if os.fork():
        os._exit(0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        supervise(Folder(Path(sys.argv[1])), Path(sys.argv[2]))
    except HistoryError as error:
        sys.exit(str(error))
