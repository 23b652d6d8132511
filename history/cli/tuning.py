"""The interpreter's settings for commands that fold many events."""

import atexit
import gc
import sys


def tune_for_bulk() -> None:
    # The fold makes many objects and hardly any cycles, so frequent collections find nothing.
    gc.set_threshold(200_000, 10, 10)
    atexit.register(gc.freeze)  # or Python collects them all several times as it exits
    # The writing thread needs the interpreter between any two statements, and would wait 5 ms each time.
    sys.setswitchinterval(0.0002)
