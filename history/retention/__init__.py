"""Removing old detail, after logging a checkpoint that stands in for it."""
