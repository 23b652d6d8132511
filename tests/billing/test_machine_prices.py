"""Prices of whole machines and of physical GPUs, pools, and the small cases that show them."""

from datetime import UTC
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pyarrow.parquet
import pytest

import history
from history.billing.close import DoubtError, close_month
from history.billing.cloud_bills import import_bills
from history.db.connect import open_engine
from history.errors import BadInputError
from history.pricing.model import Split
from history.pricing.model_file import parse_cost_model
from history.pricing.node_sizes import GPU, NodeSize
from history.pricing.prices import SCALE, Tariff
from history.times import HOUR, format_time
from tests.billing import october
from tests.billing.october import MODEL, WINDOW, sums
from tests.support.script import ADD, NODE, SET, T0, Script, store

CASES = Path(__file__).parents[1] / "cases"
GIB = 2**30


@pytest.fixture
def case(cli, engine, database_url):
    def load(name):
        cli(
            "import",
            *(path for kind in ("ndjson", "k8s.json") if (path := CASES / f"{name}.{kind}").exists()),
        ).ok()
        october.apply(engine, (CASES / f"{name}.costs.toml").read_text())
        return opened

    with history.connect(database_url) as opened:
        yield load


def costs(rows, *keys):
    found = {}
    for row in rows:
        key = tuple(row[name] for name in keys)
        found[key] = found.get(key, 0) + (row["cost"] or 0)
    return {key if keys[1:] else key[0]: f"{cost:.2f}" for key, cost in found.items() if cost}


def test_a_team_pays_for_no_idle_gpus_of_another_model(case):
    past = case("two-gpu-models")
    lines = past.statement("2026-11", team="infer")
    assert costs(lines, "team") == {"infer": "378.72"}
    rates = {(row["resource"], row["mean_rate"]) for row in lines}
    assert rates == {("nvidia.com/gpu", Decimal("0.526")), ("vcore", 0), ("memory", 0)}  # as the model says


def test_a_price_is_for_a_physical_gpu(case):
    past = case("gpu-time-sliced")
    assert costs(past.statement("2026-11"), "charge") == {"usage": "5.00", "idle": "15.00"}
    assert costs(past.sql("SELECT * FROM history.costs()"), "resource") == {GPU: "5.00"}


def test_the_statement_equals_the_invoice(case, cli, engine, tmp_path):
    past, bill = case("invoice"), CASES / "invoice.focus.csv"
    assert costs(past.statement("2026-11"), "team") == {}
    imported = import_bills(engine, [str(bill)])
    assert costs(past.statement("2026-11"), "team", "charge") == {
        **{("a", "usage"): "2.60", ("a", "idle"): "2.60", ("b", "usage"): "5.20", ("b", "idle"): "5.20"}
    }
    assert not any("provisional" in note for note in past.statement("2026-11").notes)
    offered = past.report("utilization", "pool")
    assert costs(offered, "pool") == {"big.16": "15.60"}
    assert round(sum(row["idle_cost"] for row in offered), 2) == Decimal("7.80")
    runs = past.report("workloads", "team", resources="vcore")
    assert [round(row["cost_per_run"], 2) for row in runs] == [Decimal("2.60"), Decimal("5.20")]
    assert costs(past.apps(sort="-cost"), "queue") == {"root.a": "2.60", "root.b": "5.20"}

    cli("export", tmp_path / "lake").ok()
    exported = [
        row
        for path in tmp_path.glob("lake/**/costs/**/*.parquet")
        for row in pyarrow.parquet.ParquetFile(path).read().to_pylist()
    ]
    assert costs(exported, "team") == {"a": "2.60", "b": "5.20"}
    cli("retract", str(imported.id), "--yes").ok()
    assert costs(past.usage("team"), "team") == {}


def test_time_without_a_bill_is_provisional_and_close_asks(case, engine, tmp_path):
    past, path = case("invoice"), tmp_path / "half.csv"
    october.apply(engine, (CASES / "invoice.costs.toml").read_text() + "[[node_price]]\nper_hour = 3\n")
    header, *rows = (CASES / "invoice.focus.csv").read_text().splitlines()
    before = rows[0].replace("T08", "T07").replace("T09", "T08")
    path.write_text("\n".join([header, before, *rows[:5]]))
    import_bills(engine, [str(path)])
    lines = past.statement("2026-11")
    assert costs(lines, "team", "charge") == {
        **{("a", "usage"): "2.60", ("b", "usage"): "7.50", ("(unshared)", "system"): "1.04"},
        **{("a", "idle"): "2.60", ("b", "idle"): "7.50"},
    }
    with pytest.raises(
        DoubtError, match=r"provisional: no bill covers 5(\.0+\d*)? node-hours of cluster default"
    ):
        close_month(engine, "2026-11", ended=["default"])


def test_a_machine_costs_its_price_while_its_size_changes(engine, database_url):
    """Its GPU appears a minute after it joins, and after its first pod has started."""
    script, host = Script().start(nodes=()), {"vcore": 7910, "memory": 29 * GIB, "ephemeral-storage": GIB}
    script.event(NODE, ADD, 0, "n1", resource=host)
    script.at(30).submit("early")
    script.run("early", "early-1", size={"vcore": 7910, "memory": 29 * GIB})
    script.at(60).event(NODE, SET, 304, "n1", resource=host | {GPU: 1})
    script.at(36_000).complete("early")
    store(engine, script.facts, batch=4)
    october.apply(engine, "[[node_price]]\nper_hour = 4\n")
    with history.connect(database_url) as past:
        lines = past.statement("2026-03")
    assert sum(row["cost"] for row in lines) == 40
    assert costs(lines, "charge")["usage"] == "9.99"


def test_a_pool_label_names_the_pools(postgres):
    with history.connect(url := postgres.copy(postgres.loaded(october.load))) as past:
        assert sums(past.usage("pool", **WINDOW), "amount", "pool") == {"plain": 1043, "spare": 200}
        engine = open_engine(url)
        october.apply(engine, 'pool_label = "karpenter.sh/capacity-type"\n' + MODEL)
        engine.dispose()
        assert sums(past.usage("pool", **WINDOW), "amount", "pool") == {"on-demand": 1043, "spot": 200}
        assert sums(past.usage("pod", filters={"pool": ["spot"]}, **WINDOW), "amount", "pod") == {
            "pod-sweep-1": 200
        }
        assert sums(past.report("utilization", "pool", **WINDOW), "cost", "pool") == {
            "on-demand": 538.4,
            "spot": 92.4,
        }
        idle = past.explain("2025-10", "pool", team="research", charge="idle")
        assert sums(idle, "cost", "pool") == {"on-demand": 106.3, "spot": 89.4}
        assert [row["name"] for row in past.nodes(filters={"pool": ["on-demand"]})] == ["std"]


@pytest.mark.parametrize(
    ("resource", "labels", "price"),
    [
        (GPU, {}, 28),
        (GPU, {f"{GPU}.replicas": "4"}, 7),
        (GPU, {f"{GPU}.replicas": "0"}, 28),
        (f"{GPU}.shared", {f"{GPU}.replicas": "4"}, 7),
        (GPU, {"cloud.google.com/gke-max-shared-clients-per-gpu": "2"}, 14),
        (GPU, {f"{GPU}.product": "A100-SXM4-40GB-MIG-1g.5gb"}, 4),
        (GPU, {f"{GPU}.product": "A100-SXM4-40GB-MIG-1g.10gb"}, 7),
        (GPU, {"cloud.google.com/gke-gpu-partition-size": "3g.20gb", f"{GPU}.replicas": "2"}, 7),
        ("nvidia.com/mig-1g.5gb", {"nvidia.com/mig-1g.5gb.replicas": "3"}, 1),
    ],
)
def test_a_unit_costs_its_part_of_the_device(resource, labels, price):
    text = f'[[price]]\nresource = "{GPU}"\nper_hour = 28\n'
    text += '[[price]]\nresource = "nvidia.com/mig-1g.5gb"\nper_hour = 3'
    assert (
        Tariff(parse_cost_model(text), UTC).rate(resource, (), T0, NodeSize.of({resource: 8}, labels).text)
        == price * SCALE
    )


def test_mig_instances_share_the_accelerators_part_by_their_slices():
    size = NodeSize.of(
        {"vcore": 1000, "memory": GIB, GPU: 1, "nvidia.com/mig-1g.5gb": 7, "vpc.amazonaws.com/efa": 4}, {}
    )
    assert size.shares(Split()) == {
        **{GPU: Fraction(3, 8), "nvidia.com/mig-1g.5gb": Fraction(3, 56)},
        **{"vcore": Fraction(9, 40), "memory": Fraction(1, 40)},
    }


def test_a_month_of_hourly_prices_fits_a_model():
    text = "".join(
        f'[[node_price]]\ninstance_type = "type-{kind}"\n'
        f"from = {format_time(T0 + hour * HOUR)}\nper_hour = {kind}.{hour:03}\n"
        for kind in range(10)
        for hour in range(744)
    )
    size = NodeSize.of({"vcore": 1000}, {}).text
    assert (
        Tariff(parse_cost_model(text), UTC).rate("vcore", ["type-7"], T0 + 500 * HOUR + 1, size) * 10
        == 75 * SCALE
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            '[[node_price]]\nresource = "vcore"\nper_hour = 1',
            "line 2, node price 1: unknown field `resource`",
        ),
        ("[[node_price]]\nper_hour = 1\n[[node_price]]\nper_hour = 2", "two prices of a node"),
        ("[split]\naccelerators = 75", "line 2: `accelerators` is a part of the whole"),
        ("[split]\ncore_to_gib = 0", "must be above 0"),
        ('pool_label = "p"\n[[team]]\nname = "a"\nmatch = [{ pool = "x" }]', "name that `node_label`"),
    ],
)
def test_a_mistake_is_named(text, problem):
    with pytest.raises(BadInputError, match=problem):
        parse_cost_model(text)
