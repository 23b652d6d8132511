"""`--read-database` on a real streaming replica, and through a real PgBouncer."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from history.db.embedded import PrivatePostgres
from history.db.embedded.programs import find_programs
from tests.api.pgbouncer import pgbouncer
from tests.api.questions import QUESTIONS, route_of
from tests.api.servers import body, problem, push, real_server, rows
from tests.support.tools import output_of

UHS = (
    "partitions",
    "partition/default/queue/root.research.ml/applications?cluster=stock",
    "history/containers?cluster=fork",
)


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(statement).fetchall()


def end(server):
    server.detach()
    server.stop()


@pytest.fixture
def servers(tmp_path):
    """An empty primary, and a replica that replays it a second late."""
    primary, replica = PrivatePostgres(tmp_path / "primary"), PrivatePostgres(tmp_path / "replica")
    try:
        primary.attach()
        account, data = primary.folder.account, replica.folder.data
        backup = find_programs(account, primary.folder.major) / "pg_basebackup"
        output_of(backup, "-d", primary.url, "-D", data, "-R", "--checkpoint=fast", "--no-sync")
        with (data / "postgresql.conf").open("a") as settings:
            settings.write("recovery_min_apply_delay = 1s\nfsync = off\n")
        for path in (data, *data.rglob("*")):
            account.own(path)
        replica.attach()
        yield primary, replica
    finally:
        for server in (replica, primary):
            end(server)
            shutil.rmtree(server.folder.data, ignore_errors=True)


def test_questions_go_to_the_replica_and_events_to_the_primary(servers, wait_for):
    primary, replica = servers

    def nodes():
        return [row["object_id"] for row in rows(client, "events")]

    with real_server("--database", primary.url, "--read-database", replica.url) as client:
        body(push(client, number=0))
        wait_for(lambda: nodes() == ["n0"])
        for route in ("usage?by=queue&peak=true", "reports/utilization", "apps", "state/n0", "status"):
            body(client.get(f"/api/v2/{route}"))

        execute(replica.url, "SELECT pg_wal_replay_pause()")
        wait_for(lambda: execute(replica.url, "SELECT pg_get_wal_replay_pause_state()") == [("paused",)])
        body(push(client, number=1))
        assert execute(primary.url, "SELECT count(*) FROM history.events") == [(2,)]
        assert nodes() == ["n0"]

        end(replica)
        response = client.get("/api/v2/events")
        assert "try again" in problem(response, 503)
        assert response.headers["retry-after"]
        assert client.get("/api/v1/health/readiness").status_code == 503
        assert client.get("/api/v1/health/liveness").status_code == 200
        body(push(client, number=2))

        replica.attach()
        wait_for(lambda: nodes() == ["n0", "n1", "n2"])
        assert client.get("/api/v1/health/readiness").status_code == 200


def test_a_server_that_only_reads_does_not_migrate(new_database, call_cli):
    command = ("serve", "--port=0", "--read-database", new_database(migrated=False))
    assert "db upgrade" in call_cli(*command).error()


def test_readers_share_pgbouncers_connections_and_leave_nothing_on_them(api, fleet_url, prices, tmp_path):
    one_a_route = {route_of(question): question for question in QUESTIONS}.values()
    paths = [*(f"/api/v2/{each}" for each in one_a_route), *(f"/api/v1/{each}" for each in UHS)]
    paths += ["/api/v2/events/lines?cluster=fork&limit=50"]
    settings = "SELECT name, setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name'"
    with (
        pgbouncer(fleet_url, tmp_path) as url,
        real_server("--read-database", url, "--prices", prices) as pooled,
    ):
        with ThreadPoolExecutor(4) as askers:
            answers = list(askers.map(pooled.get, paths))
        assert execute(url, settings) == []
        assert execute(url, "SELECT name FROM pg_prepared_statements") == []
        assert execute(url, "SHOW transaction_read_only") == [("off",)]
    for path, answer in zip(paths, answers, strict=True):
        assert (answer.status_code, answer.text) == (200, api.get(path).text), path
