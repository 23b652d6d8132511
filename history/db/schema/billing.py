"""Cost models and closed statements. They belong to no cluster, and no row is ever changed or removed."""

from sqlalchemy import BigInteger, Boolean, Column, DateTime, Integer, MetaData, Numeric, Table, Text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from history.db import schema

metadata = MetaData(schema=schema.SCHEMA, naming_convention=schema.metadata.naming_convention)

cost_models = Table(
    "cost_models",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("applied_at", DateTime(timezone=True), nullable=False),
    Column("applied_by", Text, nullable=False),
    Column("content", Text, nullable=False),  # the file. The teams are what it says, for SQL
    Column("currency", Text),
    Column("teams", JSONB, nullable=False),
    Column("restates_from", Text),  # it also holds for the closed months from this one on
    Column("found_teams", JSONB(none_as_null=True)),  # what the teams of `name_from` have, with {name} in it
    # By earlier version: what the teams that have been renamed since then are called in this one.
    Column("renames", JSONB, nullable=False, server_default="{}"),
)

closed_statements = Table(
    "closed_statements",
    metadata,
    Column("month", Text, primary_key=True),  # such as 2026-03
    Column("closed_at", DateTime(timezone=True), nullable=False),
    Column("closed_by", Text, nullable=False),
    Column("model_version", Integer, nullable=False),
    Column("positions", JSONB, nullable=False),  # by cluster and stream: it holds the log before these
    Column("notes", ARRAY(Text), nullable=False),  # they name no team, and no amount
    Column("from_ns", BigInteger, nullable=False),
    Column("to_ns", BigInteger, nullable=False),
    Column("timezone", Text, nullable=False),
    Column("currency", Text),
    Column("team_notes", JSONB, nullable=False, server_default="{}"),  # by team, which alone reads its own
    Column("from_release_2", Boolean, nullable=False, server_default="false"),  # it keeps that form and rules
)

statement_lines = Table(
    "statement_lines",
    metadata,
    Column("month", Text, primary_key=True),
    Column("line", Integer, primary_key=True, autoincrement=False),
    Column("team", Text, nullable=False),
    Column("cost_center", Text),
    Column("charge", Text, nullable=False),  # usage, idle, system, fixed or adjustment
    Column("for_month", Text, nullable=False),
    Column("resource", Text, nullable=False),
    Column("unit", Text, nullable=False),
    Column("amount", Numeric, nullable=False),
    Column("cost", Numeric),  # null if none of the amount has a price
    Column("estimated_amount", Numeric, nullable=False),
    Column("unpriced_amount", Numeric, nullable=False),
    Column("adjusts", Text),  # of an adjustment: which charge, and why
    Column("cause", Text),
    Column("mean_rate", Numeric),
)
