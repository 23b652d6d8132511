"""The parts that usage and the reports are built from."""
