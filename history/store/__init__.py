"""Between the fold's records and Postgres: bulk writes, restoring, and the usage rollups."""
