import random
from collections import Counter
from decimal import Decimal

import pytest

import history
from history.billing.cloud_bills import import_bills
from history.billing.reconcile import reconcile
from history.queries.core.reader import NotForTeamsError, reading
from tests.api.servers import threaded_server
from tests.support.bills import load_cluster, row, write_bill
from tests.support.cli import CASES
from tests.web.reading import visit

INVOICE = CASES / "invoice.focus.csv"


@pytest.fixture
def database_url(postgres):
    url = postgres.create()
    yield url
    postgres.drop(url)


def reconciled(url, month="2026-11", **more):
    """The costs by item, cluster and name, once both sides are seen to add up."""
    with history.connect(url) as past:
        rows, lines = past.reconcile(month, **more), past.statement(month)
    sums = Counter()
    for each in rows:
        sums[each["item"]] += each["cost"] or 0
    assert sums["billed"] == sum(
        sums[item] for item in ("not_machines", "no_node", "other_months", "matched")
    )
    assert sums["cluster_total"] == sums["matched"] + sums["no_bill"]
    others = sum(sums[item] for item in ("fixed", "adjustment", "changed_since_closing"))
    assert sums["cluster_total"] + others == sums["statement"] == sum(line["cost"] or 0 for line in lines)
    return {tuple(filter(None, (each["item"], each["cluster"], each["name"]))): each["cost"] for each in rows}


def test_the_statement_equals_the_invoice_and_a_new_export_adjusts_it(cli, database_url, tmp_path):
    assert "Storage 99.00" in cli("billing", "import", INVOICE).ok().stdout
    cli("import", CASES / "invoice.ndjson", CASES / "invoice.k8s.json").ok()
    cli("billing", "apply", CASES / "invoice.costs.toml").ok()
    shown = cli("billing", "statement", "2026-11", "--format", "json")
    costs = Counter()
    for line in shown.json():
        costs[line["team"], line["charge"]] += Decimal(str(line["cost"]))
    low, high, whole = Decimal("2.60"), Decimal("5.20"), Decimal("15.60")
    assert costs == {("a", "usage"): low, ("a", "idle"): low, ("b", "usage"): high, ("b", "idle"): high}
    assert "Storage 99.00" in shown.stderr
    assert "Storage" not in cli("billing", "statement", "2026-11", "--team", "a").ok().stderr
    assert reconciled(database_url) == {
        ("billed",): whole + 99,
        ("not_machines", "Storage"): 99,
        **{("matched", "default"): whole, ("cluster_total", "default"): whole, ("statement",): whole},
    }

    cli("billing", "close", "2026-11", "--ended", "default", "--yes").ok()
    (tmp_path / "again.csv").write_text(INVOICE.read_text().replace("2.08", "1.04"))
    cli("billing", "import", tmp_path / "again.csv").ok()
    assert reconciled(database_url)["changed_since_closing",] == high
    adjusted = cli("billing", "statement", "2026-12", "--format", "json").json()
    assert {(line["team"], line["cause"]) for line in adjusted} == {("b", "cloud bill")}
    assert reconciled(database_url, "2026-12") == {
        ("billed",): None,
        ("adjustment",): -high,
        ("statement",): -high,
    }


def test_the_page_shows_both_sides_and_a_team_is_refused(engine, cli):
    cli("import", CASES / "invoice.ndjson", CASES / "invoice.k8s.json").ok()
    cli("billing", "apply", CASES / "invoice.costs.toml").ok()
    cli("billing", "import", INVOICE).ok()
    with threaded_server(engine) as client:
        page = visit(client, "/billing/reconcile?month=2026-11")
        assert "invoice.focus.csv" in client.get("/status").text
    assert page.one(id="bill").column("Cost, USD") == ["15.60", "99.00", "114.60"]
    assert page.one(id="statement").column("Item") == ["Matched a node", "Cluster's total", "Statement"]
    with pytest.raises(NotForTeamsError), reading(engine, teams=frozenset("a")) as reader:
        reconcile(reader, month="2026-11")


def test_a_cluster_without_a_bill_or_a_price_has_no_total(engine, cli, database_url, tmp_path):
    load_cluster(engine, tmp_path, [("n", "kind://n", 0, None)], "own")
    cli("billing", "apply", CASES / "invoice.costs.toml").ok()
    december = row("i-1", 600, 601, 1, BillingPeriodStart="2026-12-01T00:00:00Z")
    import_bills(engine, [write_bill(tmp_path / "bill.csv", [row("i-1", 0, 1, 1), december])])
    assert reconciled(database_url)["cluster_total", "own"] is None
    load_cluster(engine, tmp_path, [("m", "aws:///z/i-1", 0, 700)], "cloud")
    with history.connect(database_url) as past:
        notes = [" ".join(past.reconcile(month).notes) for month in ("2026-11", "2026-12")]
    assert ["1 node of cluster own" in each for each in notes] == [True, False]


@pytest.mark.parametrize("seed", range(2))
def test_any_bill_adds_up_to_the_cent(seed, engine, cli, database_url, tmp_path):
    chance = random.Random(seed)
    for cluster in "ab":
        lives = [(f"n{n}", f"aws:///z/i-{cluster}{n}", chance.randrange(40) / 4, 12 + n) for n in range(4)]
        load_cluster(engine, tmp_path, lives, cluster)
    model = (CASES / "invoice.costs.toml").read_text().replace("UTC", "Europe/Berlin")
    model += '[[price]]\nresource = "vcore"\nper_hour = 0.0337\n'
    model += '[[charge]]\nname = "fee"\namount = 7\nmonth = "2026-11"\nshare = "even"\n'
    (tmp_path / "costs.toml").write_text(model)
    cli("billing", "apply", tmp_path / "costs.toml").ok()
    machines = ["i-a0", "i-a1", "i-b0", "i-b1", "i-x", "i-y", "i-z", "bucket"]
    rows = [
        row(name, hour, hour + 1, f"{chance.uniform(-0.1, 1):.6f}")
        for name in machines
        for hour in (*range(9), 21 * 24 - 1)  # the last is of December in Berlin
    ]
    import_bills(engine, [write_bill(tmp_path / "bill.csv", rows)])
    found = reconciled(database_url, top=2)

    def billed(start, late=False):
        chosen = (each for each in rows if each["ResourceId"].startswith(start))
        total = sum(
            Decimal(each["EffectiveCost"]) for each in chosen if late == ("-30T" in each["ChargePeriodStart"])
        )
        return pytest.approx(total, abs=Decimal("0.02"))

    assert found["billed",] == round(sum(Decimal(each["EffectiveCost"]) for each in rows), 2)
    assert (found["matched", "a"], found["matched", "b"]) == (billed("i-a"), billed("i-b"))
    assert found["other_months",] == billed(("i-a", "i-b"), late=True)
    assert {("no_node", "(other)"), ("no_bill", "a", "(other)"), ("fixed",)} <= found.keys()
