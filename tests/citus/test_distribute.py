"""`db distribute` moves a filled database to the workers, and no answer changes."""

import json
import uuid

import psycopg
import pytest

from history.db.connect import open_engine
from history.db.schema import metadata
from tests.access import rivals
from tests.citus.questions import COMMANDS, QUERIES, STORIES, fill
from tests.support.cli import RECORDINGS, call_cli
from tests.support.postgres import execute, with_parameters


def answers(url):
    def ask(*arguments):
        result = call_cli(*arguments, "--format", "json", "--database", url)
        return [{"error": result.stderr}] if result.returncode else result.json()

    views = execute(url, "SELECT viewname FROM pg_views WHERE schemaname = 'history'")
    commands = {command.format(cluster=cluster) for command in COMMANDS for cluster in STORIES}
    found = {command: ask(*command.split()) for command in sorted(commands)}
    for query in (*QUERIES, *(f"TABLE {view}" for (view,) in views)):
        found[query] = sorted(json.dumps(row, sort_keys=True) for row in ask("sql", query))
    return found


def distribute(url, *options):
    return call_cli("db", "distribute", *options, "--database", url)


@pytest.fixture(scope="module")
def moved(citus, tmp_path_factory):
    """A database that was filled first and then distributed, and its earlier answers."""
    url = citus.create_with_citus()
    fill(url, tmp_path_factory.mktemp("bill"))
    before = answers(url)
    assert "are now spread over 4 shards" in distribute(url, "--shards", 4).ok().stderr
    return url, before


def test_without_the_extension_it_says_what_is_missing(postgres):
    url = postgres.create(migrated=False)
    available = execute(url, "SELECT name FROM pg_available_extensions WHERE name = 'citus'")
    assert ("CREATE EXTENSION citus" if available else "has no Citus extension") in distribute(url).error()


def test_no_answer_changes(moved):
    url, before = moved
    assert [question for question, answer in before.items() if not answer or "error" in answer[0]] == []
    after = answers(url)
    assert {question: after[question][:1] for question in before if after[question] != before[question]} == {}


def test_the_tables_are_colocated_and_leave_no_rows_behind(moved):
    url, _ = moved
    query = "SELECT table_name::text, distribution_column, colocation_id FROM citus_tables"
    tables = {name: (column, group) for name, column, group in execute(url, query)}
    assert tables.pop("history_store.clusters")[0] == "<none>"
    assert tables.keys() > metadata.tables.keys() - {"history_store.clusters"}
    assert [column for column, _ in set(tables.values())] == ["cluster_id"]
    assert execute(url, "SELECT sum(pg_relation_size(logicalrelid)) FROM pg_dist_partition") == [(0,)]


def test_it_can_be_run_again_but_does_not_reshard(moved):
    url, _ = moved
    assert "were already spread over 4 shards" in distribute(url).ok().stderr
    assert "already spread over 4 shards" in distribute(url, "--shards", 5).error()


def test_a_teams_role_from_before_citus_is_refused_and_the_views_outlast_its_removal(citus):
    url, role = citus.create(migrated=False), f"ykh_test_{uuid.uuid4().hex[:12]}"
    engine = open_engine(url)
    rivals.load(engine)
    engine.dispose()
    citus.execute(f"CREATE ROLE {role}")
    grant = ("db", "grant-reader", role, "--team", "ours", "--database", url)
    call_cli(*grant).ok()
    query = "SELECT id FROM history.applications ORDER BY id"
    before = execute(url, query)
    citus.add_citus(url)
    assert "db revoke-reader" in distribute(url).error()
    call_cli("db", "revoke-reader", role, "--database", url).ok()
    distribute(url, "--shards", 2).ok()
    assert execute(url, query) == before != []
    assert "cannot be held to a team" in call_cli(*grant).error()
    citus.execute(f"DROP ROLE {role}")


@pytest.mark.parametrize("grant_first", [True, False])
def test_a_reader_reads_the_views_but_not_the_log(citus, grant_first):
    url, role = citus.create_with_citus(), f"ykh_test_{uuid.uuid4().hex[:12]}"
    call_cli("import", RECORDINGS / "stock-1.5-story", "--database", url).ok()
    execute(url, f"CREATE ROLE {role} LOGIN PASSWORD '{role}'")
    steps = [("grant-reader", role), ("distribute", "--shards", 2)]
    for step in steps if grant_first else reversed(steps):
        call_cli("db", *step, "--database", url).ok()
    reader = with_parameters(url, user=role, password=role)
    for source in ("allocations", "events", "usage()"):
        query = f"SELECT count(*) FROM history.{source}"
        assert execute(reader, query) == execute(url, query) != [(0,)]
    for table in ("blocks", "checkpoints", "dead_letters", "followers"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            execute(reader, f"TABLE history_store.{table}")
    execute(url, f"DROP OWNED BY {role}")
    execute(url, f"DROP ROLE {role}")
