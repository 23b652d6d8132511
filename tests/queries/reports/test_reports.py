"""The reports, on a morning whose figures can be worked out by hand, and on the recorded stories."""

import statistics
from collections import defaultdict

import pytest

from history.db.connect import open_engine
from history.times import HOUR, SECOND, parse_time
from tests.support.cli import STORIES
from tests.support.script import ADD, APP, NODE, NONE, QUEUE, REMOVE, REQUEST, SET, Script, store
from tests.support.tables import ledger_of
from tests.support.teams import at, figures, hour

PARTS = ("allocated", "placeholder", "foreign", "cordoned", "idle")


def cores(count):
    return {"vcore": 1000 * count}


def morning():
    """Ten hours on two nodes of 16 cores. root.a may hold 8 cores, and from hour 3 on 12."""
    script = Script().start()
    script.trees["default"]["root.a"] = cores(8)
    script.event(QUEUE, SET, 403, "root.a", resource=cores(8))
    script.submit("low", "root.a", "alice")
    script.submit("high", "root.b", "bob")
    script.dump()
    script.event(QUEUE, SET, 404, "root.a", resource=cores(4))
    hour(script, 1).run("low", "l1", size=cores(8))
    hour(script, 2).request("low", "l2", cores(2))
    script.event(REQUEST, NONE, 0, "l2", "low", message="Request 'l2' does not fit in queue 'root.a' (full)")
    hour(script, 3).event(QUEUE, SET, 403, "root.a", resource=cores(12))
    script.allocate("low", "l2")
    hour(script, 4).event(NODE, SET, 302, "n1", message="schedulable: false")
    script.request("high", "h1", cores(1))
    hour(script, 5).event(
        REQUEST, NONE, 0, "l1", "low", message="Preempted by h1 from application high in root.b"
    )
    script.release("low", "l1", 501)
    hour(script, 6).event(NODE, SET, 302, "n1", message="schedulable: true")
    script.allocate("high", "h1", "n2")
    hour(script, 7).event(NODE, ADD, 303, "n2", "daemon", cores(3))
    script.request("high", "given-up", cores(1))
    hour(script, 8).event(NODE, REMOVE, 303, "n2", "daemon", cores(3))
    script.event(APP, REMOVE, 100, "high", "given-up", cores(1))
    script.event(NODE, SET, 304, "n1", resource=cores(1))
    hour(script, 9).request("high", "pending", cores(1))
    hour(script, 10).heartbeat()
    return script.facts


@pytest.fixture(scope="module")
def report(new_database, call_cli):
    url = new_database()
    engine = open_engine(url)
    store(engine, morning())
    engine.dispose()
    return lambda *options, format="json": call_cli("report", *options, "--format", format, "--database", url)


def cells(row, *names):
    return pytest.approx([row[name] for name in names], abs=1e-3)


def test_utilization_splits_the_capacity(report):
    (row,) = report("utilization", "--resource", "vcore").json()
    # n1 is cordoned for two hours, in which pods still hold 10 and then 2 of its 16 cores.
    assert cells(row, "capacity", *PARTS, "overcommitted", "hours") == [290, 50, 0, 3, 20, 219, 2, 10]
    assert row["utilization"] == pytest.approx(53 / 290, abs=1e-5)


def test_utilization_by_node_and_period_shows_a_node_that_shrank_below_its_pods(report):
    rows = report("utilization", "--by", "node", "--step", "2h", "--node", "n1", "--resource", "vcore").json()
    assert [round(row["utilization"], 3) for row in rows] == [0.25, 0.562, 0.375, 0.125, 2]
    assert cells(rows[-1], "capacity", "allocated", "idle", "overcommitted") == [2, 4, 0, 2]


def test_waits_keep_apart_what_ran_what_waits_and_what_gave_up(report):
    low, high = report("waits").json()
    columns = ("count", "p50_seconds", "p95_seconds", "max_seconds", "still_waiting", "never_ran")
    assert cells(low, *columns) == [2, 1800, 3420, 3600, 0, 0]
    assert cells(high, *columns) == [1, 7200, 7200, 7200, 1, 1]
    assert (low["reasons"], high["reasons"]) == ({"queue_quota": 1}, {})
    (late,) = report("waits", "--by", "user", "--from", at(7)).json()
    assert (late["user"], late["count"], late["p50_seconds"]) == ("bob", 0, None)


def test_a_table_of_waits_gives_each_cause_with_a_duration(report):
    _, _, low, _ = report("waits", format="table").ok().stdout.splitlines()
    assert low.endswith("  queue_limit 1 h, unknown 0.003 ms")


def test_a_preemption_loses_the_pods_whole_run_in_the_period_of_its_end(report):
    (row,) = report("preemptions", "--step", "hour", "--from", at(4)).json()
    assert (row["period_start"], row["user"], row["preemptor_user"]) == (
        "2026-03-02T05:00:00Z",
        "alice",
        "bob",
    )
    assert cells(row, "pods", "lost_amount") == [1, 32]
    assert report("preemptions", "--to", at(5)).json() == []


def test_quotas_use_the_limits_in_force_at_each_moment(report):
    (row,) = report("quotas").json()
    assert (row["queue"], row["unit"]) == ("root.a", "cores")
    assert cells(row, "mean_used", "peak_used", "guaranteed", "maximum") == [4.6, 10, 4, 12]
    assert cells(row, "seconds_over_guarantee", "seconds_at_limit", "seconds_blocked") == [14400, 7200, 3600]
    rows = report("quotas", "--step", "2h", "--to", at(4)).json()
    assert [(row["maximum"], row["peak_used"]) for row in rows] == [(8, 8), (12, 10)]


def test_a_named_queue_includes_those_below_it_even_without_limits(report):
    rows = report("quotas", "--queue", "root").json()
    assert figures(rows, "queue", "mean_used") == {"root": 5, "root.a": 4.6}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("costs",), "choose from utilization, "),
        (("utilization", "--by", "queue"), "choose from cluster, partition, node, instance_type"),
        (("utilization", "--user", "alice"), "unknown dimension 'user'"),
        (("quotas", "--by", "user"), "does not take by"),
        (("waits", "--from", at(2), "--to", at(1)), "reversed"),
        (("preemptions", "--step", "1s", "--to", "2027-01-01"), "periods"),
    ],
)
def test_bad_input_names_its_cause(report, options, cause):
    assert cause in report(*options).error()


@pytest.mark.parametrize("name", ["utilization", "waits", "preemptions", "quotas"])
def test_an_answer_says_whether_its_window_touches_a_gap(call_cli, story_url, name):
    options = ("--format", "json", "--database", story_url("stock-1.8-story"))
    (gap,) = call_cli("status", "--show", "gaps", *options).json()
    assert "touches a gap" in call_cli("report", name, *options).ok().stderr
    assert "gap" not in call_cli("report", name, "--to", gap["started_at"], *options).ok().stderr


@pytest.mark.parametrize("story", STORIES)
def test_capacity_is_the_ledgers_and_its_parts_add_up(call_cli, story_url, story):
    options = ("--format", "json", "--database", story_url(story))
    last_ns = parse_time(call_cli("status", *options).json()[0]["last_observed_at"])
    expected = defaultdict(float)
    for node in ledger_of(story)["nodes"]:
        ends = [*(each["from_ns"] for each in node["capacities"][1:]), node["removed_ns"] or last_ns]
        for each, end_ns in zip(node["capacities"], ends, strict=True):
            expected[node["node"]] += each["resources"]["vcore"] / 1000 * (end_ns - each["from_ns"]) / HOUR
    rows = call_cli("report", "utilization", "--by", "node", "--resource", "vcore", *options).json()
    assert {row["node"]: row["capacity"] for row in rows} == pytest.approx(expected, rel=1e-3)
    for row in call_cli("report", "utilization", "--by", "node", "--step", "10s", *options).json():
        # The fork puts one pod with a reservation on a node 10 ms before that has room.
        assert row["overcommitted"] < 2e-5
        whole = sum(row[part] for part in PARTS) - row["overcommitted"]
        assert whole == pytest.approx(row["capacity"], abs=1e-10)


@pytest.mark.parametrize("story", STORIES)
def test_waits_are_the_ledgers(call_cli, story_url, story):
    ledger, waits = ledger_of(story), defaultdict(list)
    for pod in ledger["allocations"]:
        if pod["start_ns"]:
            user = ledger["applications"][pod["application"]]["user"]
            waits[user].append((pod["start_ns"] - pod["requested_ns"]) / SECOND)
    rows = call_cli(
        "report", "waits", "--by", "user", "--format", "json", "--database", story_url(story)
    ).json()
    ran = {
        row["user"]: [row["count"], row["p50_seconds"], row["max_seconds"]] for row in rows if row["count"]
    }
    assert ran == {
        user: pytest.approx([len(seconds), statistics.median(seconds), max(seconds)], abs=0.15)
        for user, seconds in waits.items()
    }


def test_backtest_lost_its_work_to_urgent_load(call_cli, story_url):
    options = ("--resource", "pods", "--format", "json", "--database", story_url("stock-1.8-story"))
    (row,) = call_cli("report", "preemptions", *options).json()
    lost = [pod for pod in ledger_of("stock-1.8-story")["allocations"] if pod["end_reason"] == "preempted"]
    assert (row["application"], row["preemptor_application"], row["pods"]) == (
        "backtest",
        "urgent-load",
        len(lost),
    )
    hours = sum(pod["end_ns"] - pod["start_ns"] for pod in lost) / HOUR
    assert row["lost_amount"] == pytest.approx(hours, rel=0.01)


def test_the_two_lives_of_a_queue_stay_apart(call_cli, story_url):
    options = ("--resource", "vcore", "--format", "json", "--database", story_url("stock-1.8-story"))
    lives = call_cli("report", "quotas", "--queue", "root.sandbox", *options).json()
    assert len({life["queue_id"] for life in lives}) == 2
    for life in lives:
        (used,) = call_cli("usage", "--queue", life["queue_id"], *options).json()
        assert life["mean_used"] * life["seconds"] / 3600 == pytest.approx(used["amount"])
