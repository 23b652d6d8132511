"""Waiting on a condition instead of a clock."""

import time


def wait_for(condition, timeout=60, *, message=None):
    """Return the first true value of `condition()`, or fail the test."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still false after {timeout} s: {message or condition}")
        time.sleep(0.05)
    return value
