"""Objects that emit the events a scheduler would. Import them from si_events."""
