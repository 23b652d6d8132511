"""From one run of a real scheduler, the replay foretells what it did under four other configurations."""

import json
import lzma
from collections import defaultdict
from statistics import mean

import pytest

import history
from tests.support.cli import RECORDINGS, call_cli

RUNS = RECORDINGS / "contention"
NODES = ["cpu.16=-1", "gpu.8=+1"]


@pytest.fixture(scope="module")
def url(story_url):
    return story_url("contention/base")


@pytest.fixture(scope="module")
def past(url):
    with history.connect(url) as past:
        yield past


def real(run):
    """Each queue's mean turnaround and mean wait, and the number of preemptions."""
    ledger = json.loads(lzma.decompress((RUNS / run / "ledger.json.xz").read_bytes()))
    ends, turnarounds, waits = defaultdict(int), defaultdict(list), defaultdict(list)
    for pod in ledger["pods"]:
        ends[pod["application"]] = max(ends[pod["application"]], pod["end_ns"])
        waits[pod["queue"]].append((pod["start_ns"] - pod["requested_ns"]) / 1e9)
    for each in ledger["applications"]:
        turnarounds[each["queue"]].append((ends[each["id"]] - each["submitted_ns"]) / 1e9)
    means = ({queue: mean(its) for queue, its in figure.items()} for figure in (turnarounds, waits))
    return *means, sum(pod["end_reason"] == "preempted" for pod in ledger["pods"])


def column(rows, name):
    return {row["queue"]: float(row[name]) for row in rows}


def test_the_backtest(past):
    turnarounds, waits, _ = real("base")
    rows = past.what_if()
    assert column(rows, "observed_turnaround_seconds") == pytest.approx(turnarounds, abs=0.02)
    assert column(rows, "observed_wait_seconds") == pytest.approx(waits, abs=0.02)
    assert column(rows, "baseline_turnaround_seconds") == pytest.approx(turnarounds, rel=0.15)
    assert sum(row["applications"] for row in rows) == 490
    assert len(rows.notes) == 1
    assert "in 7 of 7 queues" in rows.notes[0]


@pytest.mark.parametrize(
    ("run", "nodes", "tolerance"),
    [("quotas", [], 0.15), ("nodes", NODES, 0.15), ("binpacking", [], 0.15), ("guarantee", NODES, 0.25)],
)
def test_each_queues_turnaround_is_foretold(past, run, nodes, tolerance):
    turnarounds, _, preemptions = real(run)
    rows = past.what_if(config=RUNS / run / "queues.yaml", nodes=nodes)
    assert column(rows, "predicted_turnaround_seconds") == pytest.approx(turnarounds, rel=tolerance)
    assert preemptions / 3 <= sum(row["predicted_preemptions"] for row in rows) <= preemptions * 3
    assert "The model ignores these settings: submitacl." in rows.notes


def test_single_settings_do_what_the_file_does_and_the_command_says_who_gains_and_who_loses(past, url):
    settings = ["root.prod.etl.max.vcore=72", "root.prod.reports.maxapplications=4"]
    settings += ["root.research.quant.resources.max.vcore = 52000m"]
    assert past.what_if(set=settings).rows == past.what_if(config=RUNS / "quotas" / "queues.yaml").rows
    printed = call_cli("what-if", *(f"--set={each}" for each in settings), "--database", url).ok().stdout
    assert (
        call_cli("what-if", "--config", RUNS / "quotas" / "queues.yaml", "--database", url).ok().stdout
        == printed
    )
    sentence = printed.partition("\n")[0]
    assert sentence.startswith("root.prod.etl gains most: its pods wait ")
    assert "root.prod.reports gains too. root.research.quant loses: " in sentence


def test_a_window_begins_with_what_ran_and_waited(past):
    [status] = past.status()
    start, length = status["first_observed_at"], status["last_observed_at"] - status["first_observed_at"]
    rows = past.what_if(start=start + length * 0.4, end=start + length * 0.8)
    assert 150 < sum(row["applications"] for row in rows) < 300
    observed = column(rows, "observed_turnaround_seconds")
    assert column(rows, "baseline_turnaround_seconds") == pytest.approx(observed, rel=0.15)
