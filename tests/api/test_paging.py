"""Pages join up to the whole list."""

import pytest

from tests.api.servers import body, cells, problem, rows, threaded_server
from tests.support.script import Script, store

LISTS = {
    "apps": 25,
    "apps?sort=user": 40,
    "apps?sort=-wait&state=Completed&state=Failed": 40,
    "apps/backtest?cluster=stock&section=pods": 2,
    "pods?sort=-duration": 200,
    "events?type=QUEUE": 100,
    "events?type=QUEUE&sort=-position": 100,
    "nodes": 7,
    "nodes/lives?sort=-added": 7,
    "queues/lives": 11,
    "queues/lives?sort=-created": 11,
    "lives/nightly-report": 1,
}


def url_of(question, **more):
    extra = "&".join(f"{name}={value}" for name, value in more.items())
    return f"/api/v2/{question}{'&' if '?' in question else '?'}{extra}"


@pytest.mark.parametrize(("question", "limit"), LISTS.items())
def test_next_leads_through_the_whole_list(question, limit, api):
    pages = [body(api.get(url_of(question, limit=limit)))]
    while after := pages[-1]["next"]:
        pages.append(body(api.get(url_of(question, limit=limit, after=after))))
    assert {len(page["rows"]) for page in pages[:-1]} == {limit}
    whole = body(api.get(url_of(question, limit=10_000)))["rows"]
    assert [row for page in pages for row in page["rows"]] == whole


def test_csv_is_whole_unless_it_asks_for_pages(api):
    first = body(api.get("/api/v2/apps"))
    assert (len(first["rows"]), bool(first["next"])) == (100, True)
    whole = cells(api.get("/api/v2/apps?format=csv"))
    assert len(whole) > 100

    response, joined = api.get("/api/v2/apps?format=csv&limit=50"), []
    while link := response.links.get("next"):
        joined += cells(response)
        response = api.get(link["url"])
    assert joined + cells(response) == whole


def test_rows_that_arrive_between_pages_shift_nothing(engine):
    script = Script().start()
    for number in range(4):
        script.submit(f"old-{number}")
    store(engine, script.take())
    with threaded_server(engine) as client:
        after = body(client.get("/api/v2/apps?limit=2"))["next"]
        script.submit("new")
        store(engine, script.take())
        assert [row["application_id"] for row in rows(client, "apps", after=after)] == ["old-1", "old-0"]


def test_a_token_of_another_list_is_refused(api):
    after = body(api.get("/api/v2/apps?limit=1"))["next"]
    for question in ("apps?sort=name", "pods", "events"):
        assert "page token" in problem(api.get(url_of(question, after=after)), 400)
    assert "section=pods" in problem(api.get(url_of("apps/backtest?cluster=stock", after=after)), 400)
