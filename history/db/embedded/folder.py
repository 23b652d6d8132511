"""The files of one private Postgres."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from history.db.embedded.account import Account
from history.errors import RefusedError

PORT = 5432  # only a part of the socket's name
SOCKET_NAME = f".s.PGSQL.{PORT}"

# A socket's path holds 107 bytes on Linux and 103 on macOS, and Postgres splits the setting at commas.
_FITS_A_SOCKET = re.compile(r"[A-Za-z0-9_./-]{1,85}")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path / "data"
        self.log = path / "server.log"
        # Every command that uses the server shares this lock.
        self.clients_lock = path / "clients.lock"
        # Held by the command that starts the server, and then by the supervisor.
        self.supervisor_lock = path / "supervisor.lock"
        # Inherited by every Postgres process, so it is free only when the last has gone. Holds the pid.
        self.server_lock = path / "server.lock"
        self.keep_marker = path / "keep"
        self.stop_marker = path / "stop"

    @property
    def account(self) -> Account:
        return Account.for_files(self.data, self.path)

    @property
    def major(self) -> int | None:
        """The Postgres version that made the data, and alone can read it."""
        return int((self.data / "PG_VERSION").read_text()) if self.data.exists() else None

    @property
    def sockets(self) -> Path:
        """The same folder at every start, so that a URL stays good."""
        inside, uid = self.path / "socket", self.account.uid
        reachable = not self.account.borrowed or (self.path.exists() and self.path.stat().st_uid == uid)
        if reachable and _FITS_A_SOCKET.fullmatch(str(inside)):
            return inside
        # Not TMPDIR, which differs between the commands that must meet here.
        return Path(f"/tmp/ykh-{uid}-{hashlib.sha256(bytes(self.path)).hexdigest()[:16]}")

    def make_sockets(self) -> None:
        try:
            self.sockets.mkdir(mode=0o700)
            self.account.own(self.sockets)
        except FileExistsError:
            self.check_sockets()

    def check_sockets(self) -> None:
        """The folder's permissions are the server's only authentication, and ours of the server."""
        status = self.sockets.lstat()
        owners = (self.account.uid, os.geteuid())
        if not stat.S_ISDIR(status.st_mode) or status.st_uid not in owners or status.st_mode & 0o077:
            raise RefusedError(f"the socket folder {self.sockets} is open to other users: remove it")
        if status.st_uid != self.account.uid:
            self.account.own(self.sockets)

    @contextmanager
    def entrance(self, directory: Path) -> Iterator[tuple[str, list[int]]]:
        """A path by which Postgres reaches a directory, and the descriptors that it must inherit for that.

        A borrowed user cannot pass through root's home, and we will not loosen anyone's permissions. Linux
        lets a process enter a directory through an open descriptor without passing through its parents.
        """
        if not self.account.borrowed or not Path("/proc/self/fd").is_dir():
            yield str(directory), []
            return
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{descriptor}", [descriptor]
        finally:
            os.close(descriptor)
