"""The month that tests/billing/october.py works out by hand."""

import csv
import io
from datetime import datetime
from decimal import Decimal

import openpyxl
import pytest

from history.errors import BadInputError, NotFoundError
from tests.billing import october
from tests.billing.october import MODEL, WINDOW, sums

# The idle cost of std, 457.26, goes by 11.04 : 36.05 : 0.40, which is 106.2992, 347.1094 and 3.8514. That of
# spot, 89.40, is research's alone. Each team has 16.825 of the system's. Web's total of 399.9844 has the
# largest remainder, and goes up.
BY_HAND = [
    ("research", "cc-5534", "usage", "14.04"),
    ("research", "cc-5534", "idle", "195.70"),
    ("research", "cc-5534", "system", "16.82"),
    ("web", None, "usage", "36.05"),
    ("web", None, "idle", "347.11"),
    ("web", None, "system", "16.83"),
    ("(unassigned)", None, "usage", "0.40"),
    ("(unassigned)", None, "idle", "3.85"),
]


def total(rows):
    return sum(row["cost"] or 0 for row in rows)


@pytest.fixture
def ask(call_cli, october_url):
    return lambda *words: call_cli("billing", *words, "--database", october_url)


def test_the_lines_are_those_worked_out_by_hand(billed):
    rows = billed.statement("2025-10")
    assert [(row["team"], row["cost_center"], row["charge"], str(row["cost"])) for row in rows] == BY_HAND
    assert total(rows) == Decimal("630.80")
    assert sums(rows, "amount", "charge") == {"usage": 1243, "system": 745, "idle": 18080 - 1243 - 745}
    assert {(row["for_month"], row["unit"], row["currency"]) for row in rows} == {
        ("2025-10", "core-hours", "EUR")
    }
    assert rows.notes[1:] == ["No team's rule fits some usage: (unassigned) has 4.25 EUR."]


def test_the_rounding_of_a_cost_does_not_move_its_rate(billed):
    rates = {str(row["cost"]): str(row["mean_rate"]) for row in billed.statement("2025-10")}
    assert rates["16.82"] == rates["16.83"] == "0.045168"  # the system's 33.65 for 745 core-hours
    assert rates["0.40"] == "0.04"


def test_one_teams_statement_names_no_other(billed):
    rows = billed.statement("2025-10", team="web")
    assert rows.rows == billed.statement("2025-10").rows[3:6]
    assert len(rows.notes) == 1
    with pytest.raises(NotFoundError, match="Did you mean 'web'"):
        billed.statement("2025-10", team="wbe")
    with pytest.raises(BadInputError, match="as a month"):
        billed.statement("2025-13")


def test_it_says_what_was_not_observed(billed):
    assert "observed only from 2025-09-29T22:00:00Z" in " ".join(billed.statement("2025-09").notes)
    assert "nothing is known of this window" in " ".join(billed.statement("2026-02").notes)
    assert [row["spend"] for row in billed.budgets(month="2026-02")] == [None, None]


def test_the_table_has_each_teams_total(ask):
    lines = [" ".join(line.split()) for line in ask("statement", "2025-10").ok().stdout.splitlines()]
    assert "research cc-5534 14.04 195.70 16.82 0.00 226.56 EUR" in lines
    assert lines[-1] == "(total) 50.49 546.66 33.65 0.00 630.80 EUR"


@pytest.mark.parametrize("charge", ["usage", "idle", "system"])
@pytest.mark.parametrize("by", ["application", "queue,node"])
def test_what_explains_a_line_adds_up_to_it(billed, charge, by):
    for line in billed.statement("2025-10"):
        if line["charge"] == charge and line["team"] != "(unassigned)":
            rows = billed.explain("2025-10", by, team=line["team"], charge=charge)
            assert total(rows) == line["cost"]
            assert sum(row["amount"] for row in rows) == pytest.approx(line["amount"], abs=Decimal("1e-9"))


def test_applications_are_ranked_by_cost_and_show_theirs(billed):
    rows = billed.explain("2025-10", team="research", charge="usage", top=2)
    assert list(sums(rows, "cost", "application").items()) == [
        ("train", 8.64),
        ("sweep", 3),
        ("(other)", 2.4),
    ]
    assert list(sums(billed.usage("application", top=2, **WINDOW), "cost", "application")) == [
        "site",
        "train",
        "(other)",
    ]
    story = billed.app("train")
    assert (round(story.application["cost"], 2), story.application["currency"]) == (Decimal("8.64"), "EUR")
    assert sums(story.usage, "cost", "kind") == {"pod": 8.64}
    assert [round(billed.pod(key)[0]["cost"], 2) for key in ("sweep-1", "stray-1")] == [3, Decimal("0.4")]
    assert billed.pod("agent")[0]["cost"] is None


def test_a_statement_beside_the_month_before(billed):
    # November has 720 hours: 576.00 of capacity, 36.00 for site, 36.00 of system and 504.00 of idle.
    rows = billed.statement("2025-11", compare=True)
    assert sums(rows, "cost", "team") == {"research": 18, "web": 558, "(unassigned)": 0}
    assert sums(rows, "previous_cost", "team") == {"research": 226.56, "web": 399.99, "(unassigned)": 4.25}
    assert "most: research's idle of vcore (-195.70 EUR), web's idle of vcore (+156.89 EUR)" in rows.notes[-1]


def test_usage_beside_the_window_before(billed):
    rows = billed.usage("team", start="2025-11", end="2025-12", compare=True)
    assert sums(rows, "previous_amount", "team") == {"web": 793, "research": 440, "(unassigned)": 10}
    assert sums(rows, "cost_change", "team") == {"web": -0.05, "research": -14.04, "(unassigned)": -0.4}
    assert "changed most: research (-14.04 EUR), (unassigned) (-0.40 EUR)" in rows.notes[-1]
    day = billed.usage(start="2025-10-27", end="2025-10-28", compare=True)
    assert sums(day, "previous_amount", "resource") == {"vcore": 9 * 25}
    first = billed.usage(start="2025-09", end="2025-10", compare=True)
    assert {row["previous_amount"] for row in first} == {None}


def test_budgets(billed):
    def outlook(month):
        names = ("spend", "projected", "outlook")
        return {row["team"]: tuple(str(row[name]) for name in names) for row in billed.budgets(month=month)}

    assert outlook("2025-10") == {
        "research": ("226.56", "226.56", "over"),
        "web": ("399.99", "399.99", "within"),
        "(unassigned)": ("4.25", "4.25", "None"),
    }
    # One day of December's 31 was observed.
    assert outlook("2025-12") == {
        "research": ("0.60", "18.60", "within"),
        "web": ("18.60", "576.60", "within"),
    }


def test_focus_has_the_statements_costs(ask):
    rows = list(csv.DictReader(io.StringIO(ask("statement", "2025-10", "--format=focus").ok().stdout)))
    assert [(row["SubAccountId"], row["x_Charge"], row["BilledCost"]) for row in rows] == [
        (team, charge, cost) for team, _, charge, cost in BY_HAND
    ]
    assert {(row["BillingPeriodStart"], row["ChargePeriodEnd"]) for row in rows} == {
        ("2025-09-30T22:00:00Z", "2025-10-31T23:00:00Z")
    }


def test_the_workbook_equals_the_json(past, engine, cli, tmp_path):
    odd = (
        "=SUM(1,1)",
        "History",
        "'a/b[c]:*?\\\\ and a long name that is cut",
        "'A/b[c]:*?\\\\ and a long name too",
        "007",
    )
    teams = "".join(f'[[team]]\nname = "{name}"\ncost_center = "0042"\n' for name in odd)
    october.apply(engine, MODEL.replace("[shared]", f"{teams}[shared]"))
    cli("billing", "statement", "2025-10", "--format=xlsx", "-o", tmp_path / "bill.xlsx").ok()
    expected = cli("billing", "statement", "2025-10", "--format=json").json()

    assert [row["team"] for row in past.statement("2025-10", team=odd[0])] == [odd[0]]

    summary, *sheets = openpyxl.load_workbook(tmp_path / "bill.xlsx")
    found, totals = [], {}
    for sheet in sheets:
        header, *rows, last = sheet.values
        found += [dict(zip(header, row, strict=True)) for row in rows]
        totals[rows[0][0]] = last[header.index("cost")]
        assert not [cell for row in sheet for cell in row if cell.data_type == "f"]
    assert len(sheets) == 8
    assert len(found) == len(expected)
    for row, line in zip(found, expected, strict=True):
        assert row.pop("for_month") == datetime.fromisoformat(f"{line.pop('for_month')}-01")
        assert row == pytest.approx(line, abs=1e-11)
    assert totals == sums(expected, "cost", "team")
    header, *rows = summary.values
    assert {row[0]: row[header.index("total")] for row in rows[:9]} == totals | {"(total)": 630.80}
