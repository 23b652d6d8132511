"""Schema `history` holds exactly what the manual lists, and the cookbook has answers."""

import pytest

from tests.sql import manual

_VIEWS = """SELECT table_name, array_agg(column_name::text ORDER BY ordinal_position) AS columns
    FROM information_schema.columns WHERE table_schema = 'history' GROUP BY table_name"""
_FUNCTIONS = """SELECT
        proname || '(' || coalesce(array_to_string(proargnames[:pronargs], ', '), oidvectortypes(proargtypes))
            || ')' AS call,
        proretset AS gives_rows, proargnames[pronargs + 1:] AS columns
    FROM pg_proc WHERE pronamespace = 'history'::regnamespace"""


def test_the_manual_lists_every_view_with_its_columns(select):
    assert {row["table_name"]: row["columns"] for row in select(_VIEWS)} == manual.VIEWS


def test_the_manual_lists_every_function_with_its_arguments_and_columns(select):
    functions = select(_FUNCTIONS)
    assert {row["call"]: row["columns"] for row in functions if row["gives_rows"]} == manual.ROW_FUNCTIONS
    assert {row["call"] for row in functions if not row["gives_rows"]} == set(manual.VALUE_FUNCTIONS)


def test_times_and_resources_have_the_promised_types(select):
    columns = select("SELECT * FROM information_schema.columns WHERE table_schema = 'history'")

    def types(*endings):
        return {row["data_type"] for row in columns if row["column_name"].endswith(endings)}

    assert types("_at", "_before") == {"timestamp with time zone"}
    assert types("resource", "capacity") == {"jsonb"}
    assert types("_ns") == {"bigint"}


@pytest.mark.parametrize("query", manual.COOKBOOK, ids=range(len(manual.COOKBOOK)))
def test_a_recipe_finds_something_and_no_column_is_empty(query, select):
    rows = select(query)
    assert rows
    assert [name for name in rows[0] if all(row[name] is None for row in rows)] == []
