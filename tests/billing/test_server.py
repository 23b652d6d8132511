"""Statements and budgets over HTTP: the API, the pages and the metrics."""

import io
from decimal import Decimal
from unittest import mock

import jsonschema
import openpyxl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import event

from history.billing.budgets import budgets
from history.billing.explanation import explain
from history.billing.statements import statement
from history.dimensions import STORED_DIMENSIONS, plain_names
from history.errors import NotFoundError
from history.formats import to_json
from history.queries.core.reader import reading
from tests.api.servers import body, exact, problem, rows, threaded_server
from tests.api.test_answers import closed
from tests.billing import october
from tests.web.reading import visit

QUESTIONS = {
    "statement/2025-10?team=web": "statement 2025-10 --team web",
    "statement/2025-11?compare=true": "statement 2025-11 --compare",
    "explain/2025-10?by=node&charge=idle&top=1": "explain 2025-10 --by node --charge idle --top 1",
    "explain/2025-10?by=pod&workload=train&application=train": (
        "explain 2025-10 --by pod --workload train --application train"
    ),
    "budgets?month=2025-12": "budgets --month 2025-12",
    "months": "months",
    "reconcile/2025-10?top=1": "reconcile 2025-10 --top 1",
}


@pytest.fixture(scope="module")
def client(shared_engine):
    with threaded_server(shared_engine) as client:
        yield client


def test_each_route_answers_as_its_command_and_its_schema_say(client, call_cli, october_url):
    openapi = client.get("/api/openapi.json").json()
    routes = {
        path.split("/")[4]: item["get"] for path, item in openapi["paths"].items() if "/billing/" in path
    }
    assert routes.keys() == {command.split()[0] for command in QUESTIONS.values()}
    for question, command in QUESTIONS.items():
        response = client.get(f"/api/v2/billing/{question}")
        printed = call_cli("billing", *command.split(), "--format=json", "--database", october_url).ok()
        assert body(response)["rows"] == exact(printed.stdout) != []
        schema = routes[command.split()[0]]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(response.json(), schema | {"components": closed(openapi["components"])})
    assert "as a month" in problem(client.get("/api/v2/billing/statement/march"), 400)


def test_a_statement_opens_with_its_total_and_its_change_and_folds_its_notes(client):
    page = visit(client, "/billing")
    october, november = (
        sum(line["cost"] or 0 for line in rows(client, f"billing/statement/{month}"))
        for month in ("2025-10", "2025-11")
    )
    assert page.facts() == {
        "Total": f"{november} EUR",
        "Change from October 2025": f"\N{MINUS SIGN}{october - november} EUR",
    }
    assert not page.all("p", **{"class": "notice"}) and "is open" in page["caveats"].one("ul").text
    assert "month=2025-11" in page.link("Copy link")
    assert visit(client, page.link("Budgets")).one("h1").text == "Budgets for December 2025"
    running = visit(client, "/billing", month="2025-12")
    assert "Change from November 2025" not in running.facts()
    assert "the history covers" in running["caveats"].one("summary").text


def test_its_files_are_named_by_month_and_team(client):
    page = visit(client, "/billing", month="2025-10")
    book = openpyxl.load_workbook(io.BytesIO(client.get(page.link("Workbook")).content))
    assert book.sheetnames == ["Summary", "research", "web", "(unassigned)"]
    assert client.get(page.link("FOCUS")).text.startswith("BillingAccountId,")
    page = visit(client, page["summary"].link("web"))
    assert [
        client.get(page.link(text)).headers["content-disposition"].split('"')[1]
        for text in ("Workbook", "CSV", "FOCUS")
    ] == [f"statement-2025-10-web{end}" for end in (".xlsx", ".csv", "-focus.csv")]


def test_an_amount_leads_down_through_workloads_and_applications_to_pods_and_back(client):
    statement = visit(client, "/billing", month="2025-10")
    line = visit(client, statement["team-1"].link("14.04"))
    assert [(row["Workload"], row["Cost, EUR"]) for row in line.rows()] == [
        ("train", "8.64"),
        ("sweep", "3.00"),
        ("notebook", "2.40"),
    ]

    page = visit(client, statement["summary"].link("226.56"))
    assert (page.facts()["Total"], page.one("tfoot").all("td")[-2].text) == ("226.56 EUR", "226.56")
    train = page.rows()[0]
    assert (
        visit(client, page.link("train"))["runs"].column("Cost, EUR") == [train["Own usage, EUR"]] == ["8.64"]
    )
    for below, title, name in (
        ("Its applications", "Application", "train"),
        ("Its pods", "Pod", "pod-train-1"),
    ):
        page = visit(client, page.link(below))
        assert page.facts() == {"Subtotal": f"{train['Cost, EUR']} EUR", "Of which own usage": "8.64 EUR"}
        assert page.column(title) == [name]
        assert visit(client, page["figures"].link(name)).facts()["Cost of its usage, EUR"] == "8.64"
    assert visit(client, page.link("Statement"))["summary"].column("Team") == ["research"]


@pytest.mark.parametrize("by", plain_names(STORED_DIMENSIONS))
def test_every_dimension_explains_a_statement_in_plain_names(by, client):
    behind = visit(client, "/billing/explain", month="2025-11", by=by)
    answered = body(client.get(behind.link("JSON")))["rows"]
    shown = [row.all("td")[0].text for row in behind.one("tbody").all("tr")]
    assert shown == [name or mock.ANY for name in dict.fromkeys(row[by] for row in answered)] != []


def test_the_other_pages(client):
    assert "-195.70" in visit(client, "/billing", month="2025-11", compare="true").one(id="team-1").text
    assert "576.60" in visit(client, "/billing/budgets").one(id="budgets").text
    window = {"from": "2025-11", "to": "2025-12", "tz": "Europe/Berlin", "by": "team", "compare": "true"}
    for tab in ({}, {"all_resources": 1}):
        assert "-14.04" in visit(client, "/usage", **window, **tab).one(id="figures").text


def test_a_pods_page_names_the_currency_only_beside_a_cost(client):
    assert "usage, EUR8.64" in visit(client, "/pods/train-1").one("main").text
    [foreign] = body(client.get("/api/v2/pods?kind=foreign"))["rows"]
    assert "EUR" not in visit(client, f"/pods/{foreign['allocation_key']}").one("main").text


def test_a_team_gets_its_own_lines_with_its_share_of_the_whole(shared_engine, billed):
    with reading(shared_engine, teams=frozenset({"research"})) as reader:
        own = statement(reader, month="2025-10")
        assert own.rows == billed.statement("2025-10", team="research").rows
        behind = explain(reader, month="2025-10")
        assert sum(row["cost"] for row in behind) == Decimal("226.56")
        told = to_json(
            [own, behind, statement(reader, month="2025-11", compare=True), budgets(reader, month="2025-10")]
        )
        assert [name for name in (b"web", b"site", b"unassigned") if name in told] == []
        with pytest.raises(NotFoundError, match=r"No team is named 'web'\.$"):
            statement(reader, month="2025-10", team=["web"])


def test_a_scrape_has_each_teams_figures_and_asks_the_database_nothing(shared_engine, monkeypatch, wait_for):
    monkeypatch.setattr("history.billing.months.time_ns", lambda: october.ns("10-31"))
    monkeypatch.setattr("history.billing.metrics._LOOK_SECONDS", 3600)
    # Its own listeners do not hear this module's other server, which keeps looking for a new cost model.
    engine, statements = shared_engine.execution_options(), []
    event.listen(engine, "before_cursor_execute", lambda *details: statements.append(details[2]))
    with threaded_server(engine) as client:
        wait_for(lambda: "ykh_team_cost" in client.get("/metrics").text)
        assert any("usage_" in each for each in statements)
        statements.clear()
        families = text_string_to_metric_families(client.get("/metrics").text)
    assert [each for each in statements if "usage_" in each or "pods" in each] == []
    found = {
        each.name: each.value
        for family in families
        for each in family.samples
        if each.labels.get("team") == "research"
    }
    assert found == pytest.approx(
        {
            "ykh_team_usage_hours": 440,
            "ykh_team_cost": 226.56,
            "ykh_team_projected_cost": 226.56,
            "ykh_team_budget": 150,
        }
    )
