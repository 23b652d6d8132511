"""The lists take every dimension as a filter. What each should keep is worked out from the whole lists."""

from decimal import Decimal
from functools import partial

import pytest

import history
from history.db.connect import open_engine
from history.dimensions import DIMENSIONS, NODE_DIMENSIONS, dimension_of
from history.errors import BadInputError
from history.queries.core.reader import reading
from history.queries.objects.applications import apps
from history.queries.objects.events import events
from history.queries.objects.nodes import node_lives
from history.queries.objects.pods import pods as list_pods
from tests.api.servers import rows, threaded_server
from tests.support.cli import RECORDINGS, call_cli
from tests.support.script import Script, store
from tests.support.teams import figures

MODEL = """
currency = "EUR"
[[price]]
resource = "vcore"
per_hour = 360
[[team]]
name = "drivers"
match = [{ label = { spark-role = "driver" } }, { namespace = "ml" }]
"""
FILTERS = {
    "partition": "gpu",
    "queue": "root.research",
    "user": "carol",
    "group": "platform",
    "application": "train-hard",
    "node": "ip-10-41-2-69",
    "instance_type": "m5.4xlarge",
    "pool": "m6i.4xlarge",
    "namespace": "spark",
    "kind": "placeholder",
    "team": "drivers",
    "label:spark-role": "executor",
    "pod": "notebook",
    "workload": "sessionize",
    "role": "executor",
    "creator": "intern",
    "priority": "0",
    "node_label:karpenter.sh/capacity-type": "spot",
    "namespace_label:team": "data-eng",
}
MOMENT = "2026-12-25T18:14:10Z"
every_filter = pytest.mark.parametrize("name", FILTERS)


@pytest.fixture(scope="module")
def url(postgres, tmp_path_factory):
    def fill(url):
        for cluster in ("k8s", "fork"):
            call_cli("import", RECORDINGS / f"{cluster}-story", "--cluster", cluster, "--database", url).ok()
        (file := tmp_path_factory.mktemp("model") / "costs.toml").write_text(MODEL)
        call_cli("billing", "apply", file, "--database", url).ok()

    return postgres.filled(__name__, fill)


@pytest.fixture(scope="module")
def past(url):
    with history.connect(url) as past:
        yield past


@pytest.fixture(scope="module")
def api(url):
    engine = open_engine(url)
    with threaded_server(engine) as client:
        yield client
    engine.dispose()


@pytest.fixture(scope="module")
def pods(past):
    """Each pod's row, with its value of each dimension."""
    applications, nodes = ({row["id"]: row for row in each} for each in (past.apps(), past.node_lives()))
    spaces = {(row["cluster"], row["namespace"]): row for row in past.sql("TABLE history.namespace_labels")}
    asked = past.sql("TABLE history.requests").rows + past.sql("TABLE history.allocations").rows
    priorities = {key_of(row): str(row["priority"]) for row in asked}
    # No public view has that of another scheduler's pod.
    foreign = past.pods(kinds="foreign", filters={"priority": "0"})
    priorities |= {key_of(pod): "0" for pod in foreign}
    found = []
    for pod in past.pods():
        application, node = applications.get(pod["application_ulid"], {}), nodes.get(pod["node_ulid"], {})
        labels = {
            "label": pod["labels"],
            "node_label": node.get("labels"),
            "namespace_label": spaces.get((pod["cluster"], pod["namespace"]), {}).get("labels"),
        }
        values = {f"{name}:{key}": each[key] for name, each in labels.items() for key in each or ()}
        is_ours = values.get("label:spark-role") == "driver" or pod["namespace"] == "ml"
        values |= {
            "partition": application.get("partition") or node.get("partition"),
            "queue": ".".join((pod["queue"] or "").split(".")[:2]),
            "user": pod["user_name"],
            "group": (application.get("groups") or [None])[0],
            "application": pod["application_id"],
            "instance_type": node.get("instance_type"),
            "team": "drivers" if is_ours and pod["kind"] != "foreign" else None,
            "pod": pod["pod_name"],
            "pool": node.get("instance_type"),  # no node has a pool's label
            "priority": priorities.get(key_of(pod)),
        }
        found.append(pod | {"values": pod | values})
    return found


def key_of(pod):
    return pod["cluster"], pod["allocation_key"], pod["application_ulid"]


def fitting(pods, name):
    found = [pod for pod in pods if pod["values"].get(name) == FILTERS[name]]
    assert 0 < len(found) < len(pods)
    return found


def ask_everywhere(past, api, url, route, name, column, **more):
    """A column of the answer, which the command line, the API and Python must agree on."""
    family, _, key = name.partition(":")
    text = f"{key}={FILTERS[name]}" if key else FILTERS[name]
    options = [f"--{each.replace('_', '-')}={value}" for each, value in ({family: text} | more).items()]
    by_command = call_cli(route, *options, "--format=json", "--database", url).json()
    by_api = rows(api, route, limit=10_000, **{family: text}, **more)
    by_python = getattr(past, route)(filters={name: FILTERS[name]}, **more)
    found = [[(row["cluster"], row[column]) for row in each] for each in (by_command, by_api, by_python)]
    assert found[0] == found[1] == found[2]
    return set(found[0])


def test_each_dimension_is_tried():
    assert {dimension_of(name) for name in FILTERS} == set(DIMENSIONS)


@every_filter
def test_pods(name, past, api, url, pods):
    expected = fitting(pods, name)
    if name in ("application", "node"):  # as options, these name one life
        found = {(row["cluster"], row["allocation_key"]) for row in past.pods(filters={name: FILTERS[name]})}
    else:
        found = ask_everywhere(past, api, url, "pods", name, "allocation_key")
    assert found == {(pod["cluster"], pod["allocation_key"]) for pod in expected}


@every_filter
def test_an_application_fits_if_one_of_its_pods_does(name, past, api, url, pods):
    expected = {(pod["cluster"], pod["application_ulid"]) for pod in fitting(pods, name)}
    with_pods = {(pod["cluster"], pod["application_ulid"]) for pod in pods if pod["application_ulid"]}
    assert ask_everywhere(past, api, url, "apps", name, "id") & with_pods == expected & with_pods != set()


@pytest.mark.parametrize("name", [name for name in FILTERS if name not in ("partition", "creator")])
def test_a_node_fits_by_itself_or_by_the_pods_that_ran_on_it(name, past, pods):
    expected = {pod["node_ulid"] for pod in fitting(pods, name) if pod["started_at"]} - {None}
    found = {row["id"] for row in past.node_lives(filters={name: FILTERS[name]})}
    if dimension_of(name) in NODE_DIMENSIONS:  # a node may have run nothing
        found &= {pod["node_ulid"] for pod in pods}
    assert found == expected != set()


@pytest.mark.parametrize("name", ["team", "node_label:karpenter.sh/capacity-type"])
def test_nodes_at_a_moment(name, past, api, url, pods):
    running = {key_of(pod) for pod in past.pods(at=MOMENT, states="running")}
    expected = {(pod["cluster"], pod["node_ulid"]) for pod in fitting(pods, name) if key_of(pod) in running}
    assert ask_everywhere(past, api, url, "nodes", name, "id", at=MOMENT) == expected != set()


@pytest.mark.parametrize("name", [name for name in FILTERS if name not in ("partition", "kind")])
def test_an_event_goes_by_its_pod_or_else_its_application(name, past, api, url, pods):
    chosen = [pod for pod in fitting(pods, name) if pod["cluster"] == "k8s"]
    keys, ids = ({pod[column] for pod in chosen} for column in ("allocation_key", "application_ulid"))
    expected, of_queues = set(), set()
    for event in past.events(cluster="k8s"):
        key = event["object_id"] if event["type"] == "REQUEST" else event["reference_id"]
        if event["detail"] == "QUEUE_APP":  # tests/access/test_team_view.py tells these apart
            of_queues.add(("k8s", event["position"]))
        elif key in keys if key else event["type"] == "APP" and event["object_ulid"] in ids:
            expected.add(("k8s", event["position"]))
    if name == "team":
        found = ask_everywhere(past, api, url, "events", name, "position", cluster="k8s")
    else:
        found = {
            ("k8s", row["position"]) for row in past.events(cluster="k8s", filters={name: FILTERS[name]})
        }
    assert found - of_queues == expected != set()


def test_events_as_they_arrived_are_filtered_too(url, past):
    printed = call_cli("events", "--workload=sessionize", "--format=ndjson", "--database", url).ok().stdout
    assert len(printed.splitlines()) == len(past.events(filters={"workload": "sessionize"})) > 0


@pytest.mark.parametrize("method", ["apps", "pods", "nodes", "events"])
def test_a_filter_by_cluster_and_an_unknown_dimension(method, past):
    ask = getattr(past, method)
    assert ask(filters={"cluster": "k8s"}, limit=50).rows == ask(cluster="k8s", limit=50).rows != []
    with pytest.raises(BadInputError, match="unknown dimension 'taem'"):
        ask(filters={"taem": "drivers"})


def test_one_pod_must_fit_all_filters(past):
    driver = {"label:spark-role": "driver", "workload": "sessionize"}
    assert past.apps(filters=driver | {"team": "drivers"})
    assert not past.apps(filters=driver | {"team": "(unassigned)"})


def test_priority_is_a_dimension_of_usage_and_a_column_in_sql(engine, database_url):
    script = Script().start()
    script.submit("job")
    for key, priority, cores in (("low", "-5", 1), ("high", "1000", 2), ("as-high", "1000", 4)):
        script.request("job", key, {"vcore": 1000 * cores})
        script.app("job")["pods"][key]["priority"] = priority
        script.allocate("job", key)
    script.dump()
    script.at(3600).complete("job")
    store(engine, script.facts)
    with history.connect(database_url) as past:
        assert figures(past.usage("priority"), "priority", "amount") == {"-5": 1, "1000": 6}
        assert figures(past.usage("pod", filters={"priority": "-5"}), "pod", "amount") == {"pod-low": 1}
        for view in ("requests", "allocations"):
            found = figures(past.sql(f"TABLE history.{view}"), "allocation_key", "priority")
            assert found == {"low": -5, "high": 1000, "as-high": 1000}


def in_pages(ask, size):
    found, after = [], None
    while True:
        page = ask(limit=size, after=after)
        found += page.rows
        if not (after := page.next):
            return found


@pytest.mark.parametrize("team", [None, "drivers"])
def test_applications_by_cost(team, past, url):
    """With a team, only its pods count: of a Spark job, the driver."""
    filters = {"team": team} if team else {}
    priced = past.sql("SELECT * FROM history.pod_costs() WHERE resource = 'vcore'")
    listed = past.apps(sort="-cost", filters=filters).rows
    assert {row["id"] for row in listed} == {row["id"] for row in past.apps(filters=filters)}
    for row in listed:
        own = [each for each in priced if each["application_ulid"] == row["id"]]
        expected = sum(each["cost"] for each in own if team in (None, each["team"]))
        assert (row["cost"], row["currency"]) == (pytest.approx(expected, abs=Decimal("1e-5")), "EUR")
    costs = [row["cost"] for row in listed]
    assert costs == sorted(costs, reverse=True) and len(set(costs)) > 10
    assert in_pages(lambda **page: past.apps(sort="-cost", filters=filters, **page), 17) == listed
    assert past.apps(sort="cost", filters=filters).rows == listed[::-1]
    options = ["--sort=-cost", "--limit=3", *(["--team", team] if team else []), "--database", url]
    assert [row["id"] for row in call_cli("apps", *options, "--format=json").json()] == [
        row["id"] for row in listed[:3]
    ]
    assert "cost" in call_cli("apps", *options).ok().stdout.partition("\n")[0]


@pytest.fixture
def drivers(url):
    """That team's reader."""
    engine = open_engine(url)
    with reading(engine, teams=frozenset(["drivers"])) as reader:
        yield reader
    engine.dispose()


def test_a_team_pages_by_cost_as_the_operator_does_under_its_filter(past, drivers):
    found = in_pages(lambda **page: apps(drivers, sort="-cost", **page), 7)
    assert found == past.apps(sort="-cost", filters={"team": "drivers"}).rows != []


@pytest.mark.parametrize(
    "filters",
    [{name: FILTERS[name]} for name in ("workload", "application", "node_label:karpenter.sh/capacity-type")]
    + [{"label:spark-exec-id": "1"}, {"namespace_label:team": "research", "user": "bob"}],
    ids=lambda filters: next(iter(filters)),
)
def test_a_teams_filters_reach_only_its_own_pods(filters, past, drivers):
    """The executors, which alone have an id, are not the team's."""
    for question, column in ((events, "position"), (apps, "id")):
        whole = getattr(past, question.__name__)(cluster="k8s", filters=filters | {"team": "drivers"})
        own = question(drivers, cluster="k8s", filters=filters)
        assert [row[column] for row in own] == [row[column] for row in whole]
        assert bool(own) == ("label:spark-exec-id" not in filters)


def test_a_team_cannot_find_the_nodes_of_anothers_pods(past, drivers):
    asked = {"cluster": "k8s", "filters": {"label:spark-role": "executor"}}
    assert past.node_lives(**asked) and not node_lives(drivers, **asked)


def test_by_cost_at_a_moment_has_both_the_cost_and_the_load(past):
    found = past.apps(sort="-cost", at=MOMENT, cluster="k8s")
    assert {"cost", "allocated"} <= set(found.columns) and set(found[0]) == set(found.columns)


def test_by_cost_needs_a_model(story_url):
    said = call_cli("apps", "--sort=cost", "--database", story_url("fork-story")).error()
    assert "no cost model is stored" in said


def test_the_columns_that_spare_an_analyst_a_join(past, pods):
    values = {key_of(pod): pod["values"] for pod in pods}
    for view in ("requests", "allocations"):
        found = past.sql(f"TABLE history.{view}").rows
        expected = [values[key_of(row)] for row in found]
        assert [(row["user_name"], row["team"]) for row in found] == [
            (each["user"], each["team"] or "(unassigned)") for each in expected
        ]
        queues = {key_of(pod): pod["queue"] for pod in pods}
        assert [row["queue"] for row in found] == [queues[key_of(row)] for row in found] != []
    priced = past.sql("SELECT * FROM history.pod_costs()").rows
    assert [row["workload"] for row in priced] == [values[key_of(row)]["workload"] for row in priced] != []


@pytest.mark.parametrize("by", [(), ("instance_type",)])
def test_idle_and_instance_type_of_utilization_in_sql(by, past):
    def by_resource(found, idle):
        return {
            (row["cluster"], row.get("instance_type"), row["resource"]): (
                round(row["capacity"], 5),
                round(idle(row), 5),
            )
            for row in found
        }

    query = "SELECT * FROM history.utilization(step => NULL, by_instance_type => %s)"
    found, report = past.sql(query, [bool(by)]), past.report("utilization", by=["cluster", *by])
    expected = by_resource(report, lambda row: row["idle"] + row["cordoned"] - row["overcommitted"])
    assert by_resource(found, lambda row: row["idle"]) == expected != {}


@pytest.mark.parametrize(
    ("option", "column"),
    [
        *(("kinds", "kind"), ("end_reasons", "end_reason"), ("users", "user_name")),
        *(("namespaces", "namespace"), ("workloads", "workload"), ("phases", "phase")),
        ("outcomes", "outcome"),
    ],
)
def test_a_pods_own_options_keep_the_rows_that_show_that_value(option, column, past, drivers):
    for ask in (past.pods, partial(list_pods, drivers)):
        listed = ask(cluster="k8s").rows
        values = sorted({row[column] for row in listed} - {None})
        assert values
        for value in values[:6]:
            found = ask(cluster="k8s", **{option: [value]})
            assert found.rows == [row for row in listed if row[column] == value]


def test_a_result_keeps_the_applications_that_show_it(past, drivers):
    for ask in (past.apps, partial(apps, drivers)):
        listed = ask().rows
        for results in (["failed"], ["succeeded"], ["failed", "succeeded"]):
            assert ask(results=results).rows == [row for row in listed if row["result"] in results] != []


def test_a_team_is_told_which_workload_or_label_it_lacks(drivers):
    def notes(**asked):
        return " ".join(list_pods(drivers, cluster="k8s", **asked).notes)

    assert "No workload is named 'nope'" in notes(workloads=["nope"])
    assert "Nothing has the label 'spark-exec-id'" in notes(filters={"label:spark-exec-id": ["1"]})


def test_a_label_that_numbers_pods_is_known_with_its_values(past):
    def notes(value):
        return " ".join(past.pods(cluster="k8s", filters={"label:spark-exec-id": ["1", value]}).notes)

    assert "Nothing has" not in notes("2")
    assert "Nothing has the label 'spark-exec-id=999'" in notes("999")
    assert "Did you mean 'spark-exec-id'" in " ".join(past.pods(filters={"label:spark-exec-di": "1"}).notes)
