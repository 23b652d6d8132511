"""Schema `history` holds exactly what the manual lists, and the cookbook has answers."""

import json
from decimal import Decimal

import pytest

from tests.public_sql import manual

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
    columns = [row for row in columns if row["table_name"] != "statements"]  # whose resource is a name

    def types(*endings):
        return {row["data_type"] for row in columns if row["column_name"].endswith(endings)}

    assert types("_at", "_before") == {"timestamp with time zone"}
    assert types("resource", "capacity") == {"jsonb"}
    assert types("_ns") == {"bigint"}


@pytest.fixture
def sql(call_cli, url):
    return lambda query, *options: call_cli("sql", query, *options, "--database", url).ok()


def unordered(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


@pytest.mark.parametrize("query", manual.COOKBOOK, ids=range(len(manual.COOKBOOK)))
def test_the_command_prints_what_a_recipe_finds_and_no_column_is_empty(query, select, sql):
    rows = select(query)
    assert rows
    assert [name for name in rows[0] if all(row[name] is None for row in rows)] == []

    def plain(value):
        return float(value) if isinstance(value, Decimal) else value.isoformat().replace("+00:00", "Z")

    expected = json.loads(json.dumps(rows, default=plain), parse_int=float)
    assert unordered(json.loads(sql(query, "--format=json").stdout, parse_int=float)) == unordered(expected)
    assert sql(query).stdout.split()[: len(rows[0])] == list(rows[0])


def test_the_first_recipe_prints_the_figures_of_usage_and_warns_of_the_gap_once(sql, past):
    done = sql(manual.COOKBOOK[0], "--format=json")
    expected = {
        row["queue"]: float(round(row["amount"], 3)) for row in past.usage("queue", resources="vcore")
    }
    assert {row["queue"]: row["core_hours"] for row in done.json()} == expected
    assert done.stderr.count("touches 1 gap in cluster default") == 1
    assert past.sql(manual.COOKBOOK[0]).notes[0] in done.stderr


@pytest.mark.parametrize("call", [*manual.ROW_FUNCTIONS, "dao(ulid)"])
def test_the_command_can_call_every_function_that_reads(call, sql, select):
    [app] = select("SELECT id FROM history.applications WHERE application_id = 'backtest'")
    query = f"SELECT count(f) FROM history.{call.partition('(')[0]}({repr(app['id']) * ('ulid' in call)}) f"
    assert sql(query, "--format=json").json() == select(query)
