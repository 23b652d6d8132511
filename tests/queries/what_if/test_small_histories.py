"""What moves with the scheduler and what stays, and each message, on histories of a few pods."""

from decimal import Decimal

import pytest

from history.errors import HistoryError
from history.times import MINUTE
from tests.billing.october import apply
from tests.support.cli import call_cli
from tests.support.script import APP, REMOVE, SECOND, T0
from tests.usage.causes.cluster import Cluster, cores

ONE_NODE = (("n1", "small"),)
PRICES = 'currency = "USD"\n[[node_price]]\ninstance_type = "small"\nper_hour = 3\n'


@pytest.fixture
def stored(engine, database_url):
    opened = []

    def stored(cluster, minutes=200):
        opened.append(cluster.stored(engine, database_url, minutes))
        return opened[-1]

    yield stored
    for past in opened:
        past.close()


def minutes(rows, figure="turnaround", queue="root.p.a"):
    """As observed, replayed unchanged, and replayed with the change."""
    [row] = [each for each in rows if each["queue"] == queue]
    figures = (row[f"{side}_{figure}_seconds"] for side in ("observed", "baseline", "predicted"))
    return [each and round(each / 60) for each in figures]


def behind_another():
    """`other` holds the only node until minute 60. The job of root.p.a asks at 10, and takes 10 minutes."""
    cluster = Cluster({"root.c": {"vcore": 16_000}}, nodes=ONE_NODE)
    cluster.begin(1, "other", cores(16), "n1", queue="root.c")
    cluster.ask(10, "job", cores(1))
    cluster.minute(60).complete("other")
    cluster.place("job", "n1")
    return cluster


def test_executors_follow_their_driver_and_it_follows_them_and_a_node_costs_what_its_pools_did(
    engine, stored
):
    cluster = behind_another()
    cluster.minute(65).run("job", "executor", size=cores(4))
    cluster.minute(85).release("job", "executor")
    cluster.minute(87).complete("job")
    past = stored(cluster)
    assert "have no price" in past.what_if(nodes="small=+1").notes[1]
    apply(engine, PRICES)
    rows = past.what_if(nodes="small=+1")
    assert (minutes(rows), minutes(rows, "wait")) == ([77, 77, 27], [25, 25, 0])
    assert rows.notes[0].startswith(
        "root.p.a gains: its pods wait 1 ms instead of 25 min, and applications take 27"
    )
    assert rows.notes[0].endswith("No queue loses.")
    assert rows.notes[1] == "The nodes would have cost about 10.00 USD more in this window."
    [pool] = past.what_if(nodes="small=+1", by="pool")
    assert (pool["predicted_nodes"], round(pool["predicted_cost"]), round(pool["observed_cost"])) == (
        2,
        20,
        10,
    )
    assert pool["predicted_utilization"] == pytest.approx(
        pool["observed_utilization"] / 2, abs=Decimal("0.001")
    )


def test_a_pod_that_followed_anothers_end_moves_with_that(stored):
    cluster = behind_another()
    cluster.minute(70).release("job", "job-pod")
    cluster.minute(70.1).run("job", "next", size=cores(1))
    cluster.minute(80).complete("job")
    assert minutes(stored(cluster).what_if(nodes="small=+1")) == [70, 70, 20]


def test_a_preempted_pod_and_its_retry_are_one_pod(stored):
    cluster = Cluster()
    cluster.begin(1, "job", cores(1), "n1")
    cluster.minute(31).release("job", "job-pod", 501)
    cluster.run("job", "retry", size=cores(1))
    cluster.minute(71).complete("job")
    rows = stored(cluster).what_if()
    assert minutes(rows) == [70, 40, 40]
    assert (rows[0]["observed_preemptions"], rows[0]["baseline_preemptions"]) == (1, 0)
    assert "in 0 of 1 queue" in rows.notes[0]
    assert "misses root.p.a" in rows.notes[1]
    assert rows.notes[1].endswith("applications take 40 min instead of 1 h 10 min (-43%).")


def test_foreign_pods_cordons_and_other_pools_stay_out_of_reach(stored):
    cluster = Cluster(nodes=(("n1", "small"), ("n2", "small"), ("t1", "tainted")))
    cluster.cordon("n2")
    cluster.run_foreign("agent", "n1", cores(10))
    cluster.ask(10, "job", cores(8))
    cluster.minute(60).release_foreign("agent")
    cluster.place("job", "n1")
    cluster.minute(70).complete("job")
    assert minutes(stored(cluster).what_if(nodes="tainted=+5")) == [60, 60, 60]


def test_what_ran_at_the_start_stays_and_waits_anew_if_its_node_is_gone(stored):
    cluster = Cluster()
    cluster.begin(1, "other", cores(16), "n1", queue="root.c")
    cluster.begin(2, "job", cores(16), "n2")
    cluster.minute(60).complete("other")
    cluster.minute(102).complete("job")
    rows = stored(cluster).what_if(start=T0 + 30 * 60 * SECOND, nodes="small=-1")
    assert (minutes(rows), minutes(rows, queue="root.c")) == ([100, 100, 130], [59, 59, 59])


def test_a_pool_that_grew_and_shrank_does_so_again_with_its_delays(stored):
    cluster = Cluster({"root.p.a": {"vcore": 16_000}}, nodes=ONE_NODE)
    cluster.begin(1, "service", cores(16), "n1", queue="root.c")
    cluster.ask(10, "job", cores(16))
    cluster.ask(10, "job", cores(16), key="second")
    cluster.minute(15).add_node("n2", instance_type="small")
    cluster.place("job", "n2")
    cluster.dump()
    cluster.minute(35).release("job", "job-pod")
    cluster.allocate("job", "second", "n2")
    cluster.minute(55).complete("job")
    cluster.minute(75).remove_node("n2")
    past, setting = stored(cluster), "root.p.a.max.vcore=none"
    assert minutes(past.what_if(set=setting)) == [45, 45, 45]  # it was never seen with more than two nodes
    rows = past.what_if(set=setting, nodes="small=+5")
    assert minutes(rows) == [45, 45, 25]
    assert "The pools that grew and shrank are replayed as autoscaled: small." in rows.notes
    [pool] = past.what_if(set=setting, nodes="small=+5", by="pool")
    assert [round(200 * pool[f"{side}_nodes"]) for side in ("observed", "baseline", "predicted")] == [
        260,
        260,
        280,
    ]


@pytest.mark.parametrize(("away", "is_missed"), [(1, False), (30, True)])
def test_a_pool_keeps_its_floor_though_a_node_was_replaced_and_a_miss_is_told(stored, away, is_missed):
    cluster = Cluster(nodes=ONE_NODE)
    cluster.begin(1, "first", cores(16), "n1")
    cluster.ask(10, "job", cores(16))
    cluster.minute(15).add_node("n2", instance_type="small")
    cluster.place("job", "n2")
    cluster.dump()
    cluster.minute(35).complete("job")
    cluster.minute(45).remove_node("n2")
    cluster.minute(50).complete("first")
    cluster.minute(100).remove_node("n1")
    cluster.minute(100 + away).add_node("n3", instance_type="small")
    cluster.dump()
    result = stored(cluster).what_if(by="pool")
    assert round(200 * result[0]["baseline_nodes"]) == (90 if is_missed else 230)
    assert any("misses the pool small" in note for note in result.notes) == is_missed


def test_a_pod_that_would_fit_nowhere_is_not_left_out_of_the_mean(stored):
    cluster = behind_another()
    cluster.ask(61, "huge", cores(40), queue="root.p.b")
    cluster.minute(70).complete("job")
    cluster.event(APP, REMOVE, 100, "huge", "huge-pod", cores(40))
    rows = stored(cluster).what_if(set=["root.c.max.vcore=8", "root.c.properties.colour=red"])
    assert (minutes(rows, queue="root.c"), rows[0]["unfinished"]) == ([59, 59, None], 1)
    assert minutes(rows, "wait", "root.p.b") == [9, 9, 9]
    assert rows.notes[0].startswith("1 application of root.c would never finish. root.p.a gains")
    told = " ".join(rows.notes)
    assert (
        "1 pod of root.c can run nowhere: each asks for 16 cores, 1 pod, which is over the maximum of root.c."
        in told
    )
    assert (
        "root.p.b can run nowhere: each asks for 40 cores, 1 pod, which no node that they may use offers."
        in told
    )
    assert "The model ignores these settings: colour=red." in told
    assert "1 pod never ran." in told


def test_pruned_time_is_refused_and_the_usual_window_starts_after_it(stored, database_url):
    cluster = behind_another()
    cluster.minute(70).complete("job")
    cluster.begin(150, "late", cores(1), "n1")
    cluster.minute(160).complete("late")
    past = stored(cluster)
    call_cli("prune", "--keep-pods", T0 + 120 * MINUTE, "--database", database_url).ok()
    with pytest.raises(HistoryError, match="pruned"):
        past.what_if(start=T0)
    assert [(row["queue"], row["applications"]) for row in past.what_if()] == [("root.p.a", 1)]


def test_each_mistake_is_named(stored, tmp_path, monkeypatch):
    past = stored(behind_another())
    files = {
        "lacking": "partitions: [{queues: [{name: c}]}]",
        "elsewhere": "partitions: [{name: gpu, queues: [{name: c}]}]",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for asked, cause in (
        ({"set": "root.p.x.max.vcore=1"}, r"no queue 'root.p.x'. Did you mean 'root.p"),
        ({"set": "root.c.max.cpu=1"}, "no pod in the window asked for the resource 'cpu'"),
        ({"set": "root.c.quota=1"}, "write QUEUE.KEY=VALUE, where KEY is max.RESOURCE"),
        ({"set": "root.c.max.vcore=1.5"}, "would reject .* '1.5' is no quantity"),
        (
            {"set": "root.c.guaranteed.vcore=17"},
            "would reject .* guarantee of root.c is more than its maximum",
        ),
        ({"set": "root.max.vcore=17"}, "root may have no maximum"),
        ({"set": "root.c.max.vcore=0"}, "only zeros for none"),
        ({"set": "root.c.preemption.delay=soon"}, "would ignore 'soon'"),
        ({"set": "nodesortpolicy=best"}, "not fair or binpacking"),
        ({"nodes": "smal=+1"}, "no pool 'smal'. Did you mean 'small'"),
        ({"nodes": "small=2"}, r"write POOL=\+2"),
        ({"nodes": "small=-2"}, "had at most 1 node"),
        ({"nodes": "small=+99999"}, "at most 10,000 nodes"),
        ({"config": tmp_path / "lacking"}, "no leaf queue root.p.a, which had 1 application"),
        ({"config": tmp_path / "elsewhere"}, "lacks the partition default"),
        ({"config": tmp_path / "absent"}, "cannot read .*absent: No such file"),
        (
            {"start": "2020-01-01", "end": "2020-02-01"},
            "no part of this window was observed. Cluster default was",
        ),
        ({"end": T0 + 50 * SECOND}, "no pod waited or ran in cluster default"),
    ):
        with pytest.raises(HistoryError, match=cause):
            past.what_if(**asked)
    monkeypatch.setattr("history.queries.what_if.workload.MOST_PODS", 1)
    with pytest.raises(HistoryError, match="at most 1 pods"):
        past.what_if()
