"""Programs that only some tests need."""

import os
import shutil
import socket
import subprocess

import pytest


def missing(what):
    """Skip the test; or fail it under YKH_REQUIRE_TOOLS=1, so that CI cannot pass by skipping."""
    if os.environ.get("YKH_REQUIRE_TOOLS") == "1":
        pytest.fail(f"{what} is needed")
    pytest.skip(f"{what} is needed")


def find_tool(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or missing(name)


def output_of(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
