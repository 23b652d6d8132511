"""A closed month stays as it is, and what changes is adjusted once."""

from contextlib import ExitStack, closing
from decimal import Decimal
from subprocess import PIPE

import duckdb
import pytest

from history.billing.close import close_month
from history.billing.focus import to_focus
from history.billing.lock import changing_billing
from history.billing.month_statement import bill_of
from history.billing.statements import to_result
from history.billing.workbook import to_workbook
from history.db.connect import open_engine
from history.errors import RefusedError
from history.formats import to_json
from history.ingest.clusters import drop_cluster
from history.ingest.retraction import of_import, retract
from history.lake.export import export
from history.lake.restore import restore_export
from history.projections.positions import mark_outdated
from history.projections.runner import Projector, rebuild
from history.queries.core.reader import reading
from history.retention.cutoffs import Cutoffs
from history.retention.prune import prune
from tests.billing import october
from tests.billing.october import MODEL, WINDOW, ns, sums
from tests.support.cli import start_cli
from tests.support.script import Script, store
from tests.support.tables import rows


def in_every_format(engine, month="2025-10"):
    with reading(engine) as reader:
        bill = bill_of(reader, month)
    return to_json(to_result(bill)), to_json(to_focus(bill)), to_workbook(bill)


def adjustments(past, month="2025-11"):
    return [row for row in past.statement(month) if row["charge"] == "adjustment"]


def test_a_closed_month_never_changes(past, engine, new_database, tmp_path):
    before = past.statement("2025-10").rows
    close_month(engine, "2025-10")
    assert past.statement("2025-10").rows == before
    closed = in_every_format(engine)
    assert adjustments(past) == []

    late = october.store_late_job(engine, "10-05", "10-07 02:00")  # 100 core-hours: 4.00
    assert in_every_format(engine) == closed
    adjusted = adjustments(past)
    # An odd cent moves from one line to another.
    assert sums(adjusted, "cost", "adjusts") == {"usage": 4, "idle": -4.01, "system": 0.01}
    assert sums(adjusted, "amount", "team", "adjusts")["(unassigned)", "usage"] == 100
    assert {(row["for_month"], row["cause"]) for row in adjusted} == {("2025-10", "late history")}
    assert round(sum(row["amounts"]["vcore"] for row in past.status("revisions")), 4) == 100
    behind = past.explain("2025-11", team="(unassigned)", adjusts="usage")
    assert sums(behind, "cost", "application") == {"late": 4}
    assert sums(past.explain("2025-10", team="(unassigned)", charge="usage"), "cost", "application") == {
        "late": 4,
        "stray": 0.4,
        "(changed since closing)": -4,
    }

    retract(engine, of_import(engine, None, late.id), "a mistake")
    assert adjustments(past) == []

    # 16 cores for 385 hours, at a cent more.
    plan = october.apply(engine, MODEL.replace("0.05", "0.06"), "2025-10")
    assert sums([row for row in plan.effects if row["state"] == "closed"], "change", "month") == {
        "2025-10": 61.6
    }
    assert sums(adjustments(past), "cost", "cause") == {"cost model version 2": 61.6}
    november = past.statement("2025-11").rows
    rebuild(engine, "default")
    prune(engine, None, Cutoffs(*[ns("11-05")] * 3))
    assert in_every_format(engine) == closed
    assert past.statement("2025-11").rows == november

    close_month(engine, "2025-11")
    assert past.statement("2025-11").rows == november
    assert adjustments(past, "2025-12") == []
    assert sums(past.sql("SELECT * FROM history.statements"), "cost", "for_month")["2025-10"] == 692.4
    rates = past.sql("SELECT DISTINCT charge, mean_rate FROM history.statements WHERE month = '2025-11'")
    assert {tuple(row.values()) for row in rates} == {(row["charge"], row["mean_rate"]) for row in november}
    assert {row["mean_rate"] for row in november if row["charge"] == "adjustment"} == {None}

    for _ in range(2):
        assert not any("cost model" in note for note in export(engine, str(tmp_path))[0].notes)
    costs = duckdb.execute(
        f"SELECT team, round(sum(cost), 2) FROM '{tmp_path}/costs/*/*/*.parquet' "
        "WHERE started_at >= $start::timestamptz AND started_at < $end::timestamptz GROUP BY 1",
        WINDOW,
    )
    assert {team: float(cost) for team, cost in costs.fetchall()} == sums(
        past.usage("team", **WINDOW), "cost", "team"
    )
    restored = open_engine(new_database())
    for _ in range(2):
        restore_export(restored, tmp_path, None, pytest.fail)
    for month in ("2025-10", "2025-11", "2025-12"):
        assert in_every_format(restored, month)[:2] == in_every_format(engine, month)[:2]
    assert in_every_format(restored) == closed
    restored.dispose()

    october.apply(engine, MODEL.replace('{ queue = "root.b" }', '{ label = { tier = "gold" } }'), "2025-10")
    assert "nothing is adjusted for: 2025-10, 2025-11." in past.statement("2025-12").notes[-1]
    assert export(engine, str(tmp_path))[0].files_removed
    with pytest.raises(RefusedError, match="2025-10 was closed in EUR"):
        october.apply(engine, MODEL.replace("EUR", "USD"))
    drop_cluster(engine, "default")
    assert in_every_format(engine) == closed
    assert {row["cause"].split("; ")[-1] for row in adjustments(past, "2025-12")} == {
        "cluster default is gone"
    }


def test_what_is_refused_and_what_is_asked(engine, cli):
    script = october.on(Script(), "09-30").start(nodes=["std"])
    script.submit("job")
    script.run("job", "gpu", "std", size={"vcore": 1000, "nvidia.com/gpu": 1})
    october.on(script, "10-10").heartbeat()
    with script.overrun():
        october.on(script, "10-11").submit("lost")
    october.on(script, "11-15").heartbeat()
    store(engine, script.facts)
    assert "no cost model is stored" in cli("billing", "close", "2025-10").error()
    october.apply(engine)

    def close(month, *options, **more):
        return cli("billing", "close", month, *options, **more)

    assert "is not over" in close("this-month", "--yes").error()
    assert "not yet observed to its end: cluster default only until" in close("2025-11", "--yes").error()
    assert "not observed at all" in close("2025-08", "--yes").error()
    asked = close("2025-10").error()
    assert "It has 1 gap" in asked
    assert "Some usage of nvidia.com/gpu has no price" in asked
    assert "Nothing was closed" in close("2025-10", input="no\n").error()
    told = close("2025-10", input="yes\n").ok().stderr
    assert "Without a price, and not billed: 745.00 unit-hours of nvidia.com/gpu" in told
    assert "hours were not observed, in 1 gap" in told
    assert "closed already" in close("2025-10").ok().stderr
    assert "Closed 2025-11" in close("2025-11", "--ended", "default", "--yes").ok().stderr
    assert [row["state"] for row in cli("billing", "months", "--format=json").json()] == [
        "closed",
        "closed",
        "open",
    ]
    lines = cli("billing", "statement", "2025-10", "--format=json").json()
    assert [row["cost"] for row in lines if row["resource"] == "nvidia.com/gpu"] == [None]


def test_a_month_does_not_close_on_outdated_tables(past, engine, monkeypatch):
    monkeypatch.setattr("history.billing.close.WAIT_SECONDS", 0)
    with closing(Projector.acquire(engine, 1, 0)) as busy:
        mark_outdated(busy.connection, 1)
        busy.connection.commit()
        with pytest.raises(RefusedError, match="behind its log, or outdated"):
            close_month(engine, "2025-10")
    assert close_month(engine, "2025-10")[0].total() == Decimal("630.80")


def test_two_processes_that_close_at_once_close_once(past, engine, database_url, wait_for):
    command = ("billing", "close", "2025-10", "--database", database_url)
    waiting = """SELECT count(*) FROM pg_locks JOIN pg_database ON pg_database.oid = database
                 WHERE locktype = 'advisory' AND NOT granted AND datname = current_database()"""
    with ExitStack() as started:
        with changing_billing(engine):  # until both have found the month open
            both = [started.enter_context(start_cli(*command, stderr=PIPE, text=True)) for _ in range(2)]
            wait_for(lambda: rows(engine, waiting) == [(2,)], timeout=100)
        last_lines = sorted(process.communicate()[1].splitlines()[-1] for process in both)
    assert last_lines == ["2025-10 was closed already.", "Closed 2025-10, with a total of 630.80 EUR."]
    assert rows(engine, "SELECT count(*) FROM history.statements") == [(8,)]
