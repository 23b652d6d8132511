"""The second process of an import or a follower."""

import contextlib

import psutil

from history.sources import worker


def workers_of(pid=None):
    found = []
    for child in psutil.Process(pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if worker.__name__ in child.cmdline():
                found.append(child)
    return found


def has_ended(process):
    """An orphan stays a zombie for as long as nothing reaps it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
