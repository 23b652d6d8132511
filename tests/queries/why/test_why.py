"""`why` by each way in, as an operator and as a team."""

import pytest

from history.api.access import Access, parse_proxies
from history.db.connect import open_engine
from history.retention.cutoffs import Cutoffs
from history.retention.prune import prune
from tests.api.servers import body, threaded_server
from tests.billing.october import apply
from tests.support.script import SECOND, T0, store
from tests.usage.causes.cluster import Cluster, cores

MODEL = """
currency = "EUR"
team = [
    { name = "ours", match = [{ queue = "root.p" }], groups = ["ours"] },
    { name = "theirs", match = [{ queue = "root.c" }] },
]
"""


def load(engine):
    """Two pods of `job` wait in turn: 30 minutes for the full node, and then 60 for the quota."""
    cluster = Cluster({"root.p.a": {"vcore": 6000}}, nodes=[("n1", "small")])
    cluster.run_foreign("daemon", size=cores(1))
    cluster.begin(1, "<b>secret", cores(5), "n1", queue="root.c")
    cluster.begin(2, "secret-too", cores(4), "n1", queue="root.c")
    cluster.begin(3, "mate", cores(6), "n1", queue="root.p.b")
    cluster.ask(10, "job", cores(4))
    cluster.dump()
    cluster.minute(40).complete("mate")
    cluster.place("job", "n1")
    cluster.ask(50, "job", cores(3), key="executor")
    cluster.minute(110).release("job", "job-pod")
    cluster.allocate("job", "executor", "n1")
    cluster.minute(300).heartbeat()
    store(engine, cluster.facts)
    apply(engine, MODEL)


@pytest.fixture
def database_url(postgres):
    yield (url := postgres.loaded(load))
    postgres.drop(url)


@pytest.fixture(scope="module")
def client(postgres):
    access = Access(proxies=parse_proxies(["127.0.0.1"]), groups_header="X-Groups", operator_groups=["all"])
    engine = open_engine(postgres.loaded(load))
    with threaded_server(engine, access=access) as client:
        yield lambda group, path: client.get(path, headers={"X-Forwarded-User": "ann", "X-Groups": group})
    engine.dispose()


def holders(row):
    return [(each["application_id"], each["queue"], each["held"]) for each in row["holders"]]


def test_an_operator_is_told_of_every_holder(client):
    told = body(client("all", "/api/v2/why/job"))
    assert told["notes"] == [
        "Waited 1 h 30 min. For 1 h root.p.a's quota had no 3 cores left: its own pods held 4 of 6. "
        "For 30 min the small pool had no 4 cores free: mate (root.p.b) held 6 of 16, <b>secret (root.c) 5, "
        "secret-too (root.c) 4."
    ]
    assert [row["cause"] for row in told["rows"]] == ["cluster_full", "queue_limit"]


def test_a_team_sees_another_teams_holders_as_one_for_each_queue(client):
    told = body(client("ours", "/api/v2/why/pod-job-pod"))
    assert [holders(row) for row in told["rows"]] == [
        [("another team", "root.c", 9), ("mate", "root.p.b", 6), ("other schedulers' pods", None, 1)]
    ]
    assert client("ours", "/api/v2/why/secret-too").status_code == 404


@pytest.mark.parametrize("path", ["/applications/job", "/pods/job-pod"])
def test_the_pages_lead_to_the_holders_and_the_pool(client, path):
    whole, own = (client(group, path).text for group in ("all", "ours"))
    assert "mate (root.p.b): 6 cores</a>" in whole
    assert "&lt;b&gt;secret (root.c): 5 cores</a>" in whole
    assert "pool=small" in whole
    assert "another team (root.c): 9 cores</a>" in own
    assert "secret" not in own


def test_the_command_leads_with_the_sentence(call_cli, database_url):
    lines = call_cli("why", "executor", "--database", database_url).ok().stdout.splitlines()
    assert lines[0].startswith("Waited 1 h. For all of it root.p.a's quota")
    assert lines[-1].split()[0] == "queue_limit"
    assert "Did you mean 'job'" in call_cli("why", "jobb", "--database", database_url).error()


def test_a_limit_keeps_the_longest_spans_and_the_whole_sentence(client):
    told = body(client("all", "/api/v2/why/job?limit=1"))
    assert [row["cause"] for row in told["rows"]] == ["queue_limit"]
    assert told["notes"][0].startswith("Waited 1 h 30 min.")
    assert "the 1 others" in told["notes"][1]


def test_pruned_time_is_not_told_as_no_wait(call_cli, engine, database_url):
    prune(engine, None, Cutoffs(*[T0 + 60 * 60 * SECOND] * 3))
    done = call_cli("why", "job", "--database", database_url).ok()
    assert done.stdout.startswith("Waited 50 min since 2026-03-02T01:00:00Z.")
    assert "pruned" in done.stderr
