"""Following live schedulers into the database, or into a recording."""
