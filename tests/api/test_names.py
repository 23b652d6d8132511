"""Users' text stays text in paths, parameters, JSON and CSV."""

from urllib.parse import quote

import pytest

from tests.api.fleet import HOURS, NAMES, ODD, queue_of
from tests.api.servers import body, cells, push, rows, threaded_server

FORMULAS = [name for name in NAMES if name[0] in "=+-@"]


def in_path(name):
    return quote(name, safe="")


@pytest.mark.parametrize("name", NAMES)
def test_a_name_finds_its_object_and_no_other(name, api):
    def found(route, column, **params):
        return [row[column] for row in rows(api, route, cluster=ODD, **params)]

    queue = queue_of(name)
    assert found(f"apps/{in_path(name)}", "user_name") == [name]
    assert found(f"state/{in_path(name)}", "name", kind="node") == [name]
    assert found(f"lineage/{in_path(queue)}", "name") == [queue, "root", "default"]
    assert found(f"lives/{in_path(name)}", "kind") == ["node", "application"]
    assert found("pods", "application_id", node=name) == [name]
    for filter in ({"user": name}, {"group": name}, {"queue": queue}, {"search": name}):
        assert found("apps", "application_id", **filter) == [name]
    for filter in ({"user": name}, {"queue": queue}, {"node": name}, {"namespace": name}):
        assert [round(amount / HOURS) for amount in found("usage", "amount", **filter)] == [
            NAMES.index(name) + 1
        ]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_works_in_the_uhs_routes(name, api):
    path = f"/api/v1/partition/default/queue/{in_path(queue_of(name))}/applications"
    assert [app["user"] for app in body(api.get(path, params={"cluster": ODD, "user": name}))] == [name]
    nodes = body(api.get("/api/v1/partition/default/nodes", params={"cluster": ODD, "nodeId": name}))
    assert [node["nodeID"] for node in nodes] == [name]


@pytest.mark.parametrize("name", NAMES)
def test_the_link_to_the_next_page_keeps_a_name(name, api):
    first = api.get(f"/api/v2/lives/{in_path(name)}", params={"cluster": ODD, "limit": 1})
    (row,) = body(api.get(first.links["next"]["url"]))["rows"]
    assert (row["kind"], row["name"]) == ("application", name)


@pytest.mark.parametrize(
    ("route", "params", "column"),
    [
        ("apps", {}, "application_id"),
        ("pods", {}, "node"),
        ("nodes", {}, "name"),
        ("events", {"type": "NODE"}, "object_id"),
        ("usage", {"by": "user"}, "user"),
        ("reports/waits", {"by": "namespace"}, "namespace"),
    ],
)
def test_a_cell_that_starts_like_a_formula_stays_text(route, params, column, api):
    response = api.get(f"/api/v2/{route}", params={"cluster": ODD, "format": "csv", **params})
    assert {row[column] for row in cells(response)} == {"'" * (name in FORMULAS) + name for name in NAMES}


def test_events_can_be_pushed_to_a_cluster_of_any_name(engine):
    with threaded_server(engine, write_engine=engine) as client:
        assert body(push(client, cluster=in_path(ODD)))["accepted"] == 1
        assert [row["cluster"] for row in rows(client, "events")] == [ODD]
