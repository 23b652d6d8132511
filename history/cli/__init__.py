"""The `yk-history` command."""

from history.cli.app import main

__all__ = ["main"]
