"""What the simulator says was used is what `usage` reports, after the ordinary import."""

from decimal import Decimal

import pytest

from history.simulator import Scenario, write_recording
from history.times import HOUR

UNITS = {"vcore": 1000, "memory": 2**30}
# This seed gives a short span every way in which a pod can end.
SPAN = {"days": 5, "seed": 8}


@pytest.fixture(scope="module", params=[True, False], ids=["snapshots", "dumps"])
def imported(request, tmp_path_factory, new_database, call_cli):
    folder, url = tmp_path_factory.mktemp("simulated"), new_database()
    truth = write_recording(Scenario(snapshots=request.param, **SPAN), folder)

    def ask(*args):
        return call_cli(*args, "--database", url, "--format", "json").json()

    (summary,) = ask("import", folder)
    assert (summary["dead_letters"], summary["unknowns"]) == (0, {})
    return truth, ask, request.param


def test_usage_equals_the_ground_truth(imported):
    truth, ask, snapshots = imported
    # Without snapshots, what no dump saw has no groups, tags or instance type.
    by = ["queue", "user", "kind"]
    if snapshots:
        by += ["group", "instance_type", "namespace", "label:project"]
    rows = ask("usage", "--by", ",".join(by))
    expected = {
        key: Decimal(amount) / UNITS.get(key[-1], 1) / HOUR
        for key, amount in truth.usage(*(name.removeprefix("label:") for name in by)).items()
    }
    found = {tuple(row[name] for name in (*by, "resource")): float(row["amount"]) for row in rows}
    assert found == pytest.approx({key: float(value) for key, value in expected.items()}, rel=1e-9, abs=1e-6)


def test_every_application_and_pod_is_there_once_with_its_reason(imported):
    truth, ask, _ = imported
    assert len(truth.end_reasons) == 5
    rows = ask("sql", "select end_reason, count(*) from history.allocations group by 1")
    still_running = truth.allocations - truth.end_reasons.total()
    assert {row["end_reason"]: row["count"] for row in rows} == {**truth.end_reasons, None: still_running}
    assert ask("sql", "select count(*) from history.applications") == [{"count": truth.applications}]
    assert ask("sql", "select count(*) from history.gaps") == [{"count": 1}]
