"""File locks that the kernel drops however their holder dies, and that a child process can inherit."""

import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO

POLL_SECONDS = 0.03


def open_lock(path: Path) -> BinaryIO:
    file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600), "a+b", 0)
    if os.geteuid() == 0:
        # One command run through sudo must not lock the folder's owner out.
        folder = path.parent.stat()
        os.fchown(file.fileno(), folder.st_uid, folder.st_gid)
    return file


def is_at(file: BinaryIO, path: Path) -> bool:
    """False once the file was deleted or moved, when nobody else can find the lock any more."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except OSError:
        return False


def share(file: BinaryIO) -> None:
    fcntl.flock(file, fcntl.LOCK_SH)


def take(file: BinaryIO, seconds: float = 0) -> bool:
    """Try to become the only holder, for at most this long."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(POLL_SECONDS)
        else:
            return True


def release(file: BinaryIO) -> None:
    fcntl.flock(file, fcntl.LOCK_UN)
